package replay_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/examples/ledger"
)

// A row that was altered behind the store's back is found, explained and repaired.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "bank")
	check(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	store, err := replay.Open(ctx, filepath.Join(dir, "bank.db"), ledger.Schema, replay.Options{})
	check(err)
	defer store.Close()

	check(store.Write(ctx, func(tx *replay.Tx) error {
		if err := ledger.Deposit(tx, "ann", 500); err != nil {
			return err
		}
		_, err := tx.SQL().ExecContext(ctx, "UPDATE balances SET cents = 9000")
		return err
	}))
	comparison, err := store.Compare(ctx, replay.CompareOptions{})
	check(err)
	fmt.Println(comparison.Tables[0].Diffs[0])

	_, err = store.Rebuild(ctx, replay.RebuildOptions{})
	check(err)
	comparison, err = store.Compare(ctx, replay.CompareOptions{})
	fmt.Println(comparison.Equal, err)
	// Output:
	// changed  account="ann": cents is 9000, should be 500  (expected from record 1)
	// true <nil>
}
