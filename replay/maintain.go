package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// skip edits the list of records that replays pass over. Doing so twice is harmless.
func (t *session) skip(add, remove []int64) error {
	if len(add)+len(remove) == 0 {
		return nil
	}
	if err := t.evolve(); err != nil {
		return err
	}
	for _, seq := range slices.Concat(add, remove) {
		sql := "SELECT 1 FROM " + backend.Quote(t.layout.Header) + " h WHERE h." + backend.Quote(t.layout.Position) + " = $1"
		if row, err := backend.First(t.tx.Query(sql, data.Int(seq))); err != nil {
			return err
		} else if row == nil && !slices.Contains(t.catalog.Skipped, seq) {
			return fmt.Errorf("there is no record %d; the head is %d", seq, t.head)
		}
	}
	c := t.catalog.clone()
	c.Skipped = append(slices.DeleteFunc(c.Skipped, func(seq int64) bool { return slices.Contains(remove, seq) }), add...)
	slices.Sort(c.Skipped)
	c.Skipped = slices.Compact(c.Skipped)
	return t.save(c)
}

// Drop removes [Retired] projections and their tables, in one transaction. History
// is untouched, so a build that declares one again rebuilds it.
func (s *Store) Drop(ctx context.Context, projections ...string) error {
	release, err := s.lockRebuild(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.transact(ctx, backend.Bulk, func(t *session) error {
		c := t.catalog.clone()
		for _, name := range projections {
			entry, exists := t.catalog.Projections[name]
			if s.named(name) != nil {
				return fmt.Errorf("projection %s is not retired: this build declares it; take it out of the schema first", name)
			} else if !exists {
				return fmt.Errorf("there is no projection %q to drop; the status lists the retired ones", name)
			}
			for _, table := range entry.Tables {
				if err := t.tx.Drop(table); err != nil {
					return err
				}
			}
			if err := t.tx.Exec("DELETE FROM refold_positions WHERE history = $1 AND projection = $2", data.Text(s.schema.Name), data.Text(name)); err != nil {
				return err
			}
			delete(c.Projections, name)
		}
		if len(projections) == 0 {
			return nil
		}
		return t.save(c)
	})
}
