package capability_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

func Example() {
	type Money struct {
		Cents int64 `db:"cents"`
	}
	type Memo struct {
		Text string `db:"text"`
	}
	money, memo := capability.New[Money]("money"), capability.New[Memo]("memo")
	deposited := capability.NewKind("deposited", money, memo.Optional())

	record := deposited.New(money.With(Money{500}))
	fmt.Println(record.Kind)
	fmt.Println(money.Of(record))
	fmt.Println(memo.Of(record))
	// Output:
	// deposited
	// {500} true
	// {} false
}

func ExampleSide() {
	type Authored struct {
		Sender string `db:"sender"`
	}
	authored := capability.Side[Authored]("bus_authored", "seq")
	schema := replay.Schema{
		Name:  "comms",
		Log:   capability.Log{Table: "bus_row", Position: "seq", Kind: "kind", Time: "ts", TimeFormat: capability.UnixSeconds},
		Kinds: []*capability.Kind{capability.NewKind("message", authored)},
	}
	show(schema, authored, `CREATE TABLE bus_row (seq INTEGER PRIMARY KEY, kind TEXT, ts REAL); INSERT INTO bus_row VALUES (1, 'message', 86400.5);
		CREATE TABLE bus_authored (seq INTEGER PRIMARY KEY, sender TEXT); INSERT INTO bus_authored VALUES (1, 'ann')`)
	// Output: {1 message 1970-01-02 00:00:00.5 +0000 UTC} {ann}
}

func ExampleColumns() {
	type Visit struct {
		Page string `db:"page"`
	}
	visit := capability.Columns[Visit]()
	schema := replay.Schema{
		Name:  "site",
		Log:   capability.Log{Table: "events", Kind: "type", IgnoreUndeclared: true}, // by rowid, with no times
		Kinds: []*capability.Kind{capability.NewKind("viewed", visit)},
	}
	show(schema, visit, `CREATE TABLE events (type TEXT, page TEXT); INSERT INTO events VALUES ('crawled', '/'), ('viewed', '/about')`)
	// Output: {2 viewed 0001-01-01 00:00:00 +0000 UTC} {/about}
}

func ExamplePayload() {
	type Item struct {
		Quantity int64 `json:"quantity"`
	}
	item := capability.Payload[Item]("message_data")
	schema := replay.Schema{
		Name:  "carts",
		Log:   capability.Log{Table: "emt_messages", Position: "global_position", Kind: "message_type", Time: "created", TimeFormat: capability.TimeText},
		Kinds: []*capability.Kind{capability.NewKind("ItemAdded", item), capability.NewKind("CouponViewed")},
	}
	show(schema, item, `CREATE TABLE emt_messages (global_position INTEGER PRIMARY KEY, message_type TEXT, created DATETIME, message_data JSONB);
		INSERT INTO emt_messages VALUES (1, 'ItemAdded', '2026-01-01 10:00:00', '{"quantity":2,"colour":"red"}')`)
	// Output: {1 ItemAdded 2026-01-01 10:00:00 +0000 UTC} {2}
}

// show writes a log as another program would, and prints its records.
func show[R any](schema replay.Schema, c *capability.Capability[R], statements string) {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "log")
	check(err)
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "log.db")
	db, err := sql.Open("sqlite3", path)
	check(err)
	_, err = db.ExecContext(ctx, statements)
	check(errors.Join(err, db.Close()))
	store, err := replay.Open(ctx, path, schema, replay.Options{ReadOnly: true})
	check(err)
	defer store.Close()
	check(store.Read(ctx, func(s *replay.Snapshot) error {
		for record, err := range s.Records(capability.Query{}) {
			check(err)
			row, _ := c.Of(record)
			fmt.Println(record.Header, row)
		}
		return nil
	}))
}
