package bus_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "bus")
	check(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	b, err := bus.Open(ctx, filepath.Join(dir, "bus.db"), replay.Options{})
	check(err)
	defer b.Close()

	_, err = b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{"src/a.go"}, TTL: time.Hour})
	check(err)
	_, err = b.Claim(ctx, bus.Claim{Agent: "bob", Resources: []string{"./src/a.go"}})
	if conflict, ok := errors.AsType[*bus.ConflictError](err); ok {
		_, err = b.Send(ctx, bus.Message{From: "bob", To: conflict.Agent, Type: bus.Question, Text: "done with " + conflict.Resource + "?"})
	}
	check(err)
	for message, err := range b.Inbox(ctx, bus.InboxQuery{Agent: "ann"}) {
		check(err)
		fmt.Println(message.From+":", message.Text)
	}
	// Output: bob: done with src/a.go?
}
