// Command shop is a small HTTP service on PostgreSQL, which takes orders and sends invoices.
// docs/guides/service.md walks through it.
//
//	shop 'postgres://localhost/shop?pool_max_conns=4' 127.0.0.1:8080
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replayotel"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: shop POSTGRES_URL ADDRESS")
	}
	if err := run(os.Args[1], os.Args[2]); !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(url, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := replay.Open(ctx, "", schema, replay.Options{
		Backend:    postgres.Pool(pool),
		Observer:   replayotel.Observer(replayotel.Options{}),
		OnStale:    replay.RebuildStaleOnline,
		SideBySide: true,
	})
	if err != nil {
		return err
	}
	defer store.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return store.KeepUp(ctx) })
	group.Go(func() error { return store.Subscribe(ctx, invoices) })
	group.Go(func() error { return serve(ctx, address, routes(store)) })
	return group.Wait()
}

var invoices = replay.Subscription{
	Name:  "invoices",
	Query: capability.Query{Kinds: []*capability.Kind{ordered}},
	Handle: func(_ context.Context, r capability.Record) error {
		bought, _ := purchaseOf.Of(r)
		// A real shop would send mail here, with the order's id to make a repeat harmless.
		_, err := fmt.Println("invoice", bought.ID, bought.Total.StringFixed(2))
		return err
	},
}

// serve answers requests until ctx ends.
func serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return errors.Join(ctx.Err(), server.Shutdown(context.WithoutCancel(ctx)))
	}
}
