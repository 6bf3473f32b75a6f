// Command embedder is work for the benchmark. It uses only the first release's API, so that it
// can be built on that release too.
//
//	embedder send DB        print the seconds that 1,000 live appends take
//	embedder keep DB ROWS   rebuild and compare a table of so many carried rows
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

var ctx = context.Background()

func main() {
	if os.Args[1] == "send" {
		send(os.Args[2])
	} else {
		keep(os.Args[2], must(strconv.Atoi(os.Args[3])))
	}
}

func send(path string) {
	b := must(bus.Open(ctx, path, replay.Options{}))
	defer b.Close()
	for i := range 6 {
		must(b.Join(ctx, fmt.Sprint("agent-", i), "#build"))
	}
	message := bus.Message{From: "agent-0", To: "#build", Text: strings.Repeat("a message ", 60)}
	start := time.Now()
	for range 1000 {
		must(b.Send(ctx, message))
	}
	fmt.Print(time.Since(start).Seconds())
}

type account struct {
	ID      string `db:"id,key"`
	Balance int64  `db:"balance"`
	Seq     int64  `db:"seq"`
}

func keep(path string, rows int) {
	opened := capability.NewKind("opened")
	accounts := typedtable.New[string, account]("accounts")
	opening := projection.New("accounts", projection.Stamp{Version: 1}, func(p *projection.Plan) {
		state := projection.Keep(p, accounts)
		p.On(opened, func(h capability.Header) error {
			state.Put(account{ID: "account-" + strconv.FormatInt(h.Seq*7919%10_000_019, 10), Seq: h.Seq})
			return nil
		})
	})
	schema := replay.Schema{Name: "bank", Kinds: []*capability.Kind{opened}}
	store := must(replay.Open(ctx, path, schema, replay.Options{}))
	must(0, store.Write(ctx, func(tx *replay.Tx) error {
		for range rows {
			must(tx.Append(opened.New()))
		}
		return nil
	}))
	must(0, store.Close())

	schema.Projections = []*projection.Projection{opening}
	store = must(replay.Open(ctx, path, schema, replay.Options{}))
	defer store.Close()
	if result := must(store.Compare(ctx, replay.CompareOptions{})); !result.Equal || result.Tables[0].Rows != int64(rows) {
		log.Panicf("the table is wrong: %+v", result)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
