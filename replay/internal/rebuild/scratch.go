package rebuild

import (
	"context"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay/internal/catalog"
)

// ClearScratch drops what an online rebuild left, a table to a transaction. Its caller
// holds the rebuild lock.
func ClearScratch(ctx context.Context, db *catalog.Database) error {
	var scratch []string
	err := db.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error {
		scratch = s.Scratch()
		return nil
	})
	if err != nil || len(scratch) == 0 {
		return err
	}
	for _, table := range scratch {
		if err := db.WriteThenYield(ctx, backend.Unordered, func(tx backend.Tx) error { return tx.Drop(table) }); err != nil {
			return err
		}
	}
	return db.Transact(ctx, backend.Write, func(s *catalog.Session) error { return s.SetScratch(nil) })
}
