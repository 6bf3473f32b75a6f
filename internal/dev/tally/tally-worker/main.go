// Command tally-worker is a process of the tally service.
//
//	tally-worker time DB     print the seconds that 1,000 appends take, one after another
//	tally-worker serve DB    append, subscribe and keep up until interrupted, and print each thing that is done
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/dev/tally"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

func main() {
	serves := os.Args[1] == "serve"
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := replay.Open(ctx, os.Args[2], tally.Schema(serves), replay.Options{Backend: postgres.Backend()})
	check(err)
	defer store.Close()
	if serves {
		serve(ctx, store)
		return
	}
	start := time.Now()
	for i := range 1000 {
		_, err := store.Append(ctx, tally.Record(fmt.Sprint("entity-", i%500), "a note"))
		check(err)
	}
	fmt.Print(time.Since(start).Seconds())
}

func serve(ctx context.Context, store *replay.Store) {
	var running sync.WaitGroup
	running.Go(func() { check(store.KeepUp(ctx)) })
	running.Go(func() {
		check(store.Subscribe(ctx, replay.Subscription{Name: "outbox", Handle: func(_ context.Context, r capability.Record) error {
			_, err := fmt.Println("delivered", r.Seq)
			return err
		}}))
	})
	for writer := range 4 {
		running.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				seq, err := store.Append(context.WithoutCancel(ctx), tally.Record(fmt.Sprint("entity-", (writer+i)%7), "a note"))
				check(err)
				fmt.Println("appended", seq)
				time.Sleep(10 * time.Millisecond) // This leaves the other processes their turns.
			}
		})
	}
	running.Wait()
}

func check(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Panic(err)
	}
}
