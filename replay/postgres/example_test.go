package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/postgres"
)

// With the back end in its options, a program takes a postgres:// URL or, as here, a path.
func Example() {
	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, target := context.Background(), filepath.Join(dir, "bank.db")

	store, err := replay.Open(ctx, target, ledger.Schema, replay.Options{Backend: postgres.Backend()})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	status, err := store.Status(ctx)
	fmt.Println(status.Projections[0].State, err)
	// Output: current <nil>
}
