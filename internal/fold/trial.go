package fold

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// FindBadRecords lists the records, up to a number of them, that must be skipped for a rebuild
// of some shares to succeed. It undoes all that a bad record wrote, so each later record meets
// the rows that it would meet if the bad ones had been skipped.
func FindBadRecords(ctx context.Context, from history.Reader, head int64, shares []Share, budget int64, most int) ([]*history.RecordError, error) {
	t := &trial{owners: map[*table.Table]string{}, keys: map[keyHash]struct{}{}}
	t.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	pass, err := NewPass(Config{Layout: from.History.Layout(), Shares: t.silence(shares), Ground: Nothing{}, MemoryBudget: budget, Watcher: t})
	if err != nil {
		return nil, err
	}
	defer pass.Close()
	span := NewReplay(pass).span
	span.Through = head
	var found []*history.RecordError
	try := func() error {
		err := pass.Apply(nil)
		bad, isBad := err.(*history.RecordError) //nolint:errorlint // The core never wraps one.
		if err != nil && !isBad {
			return err
		}
		bad = cmp.Or(bad, t.duplicate)
		if bad != nil {
			found = append(found, bad)
			t.undoRecord()
		}
		t.undo = t.undo[:0]
		if len(found) == most {
			return errEnough
		}
		return ctx.Err()
	}
	// A record that cannot be read ends the cursor, so another starts after it.
	for len(found) < most {
		_, err := from.Scan(span, pass.record, try)
		unreadable, isBad := err.(*history.RecordError) //nolint:errorlint // The core never wraps one.
		if err == nil || errors.Is(err, errEnough) {
			break
		}
		if !isBad {
			return nil, err
		}
		found = append(found, unreadable)
		span.After = unreadable.Seq
		span.ReadAhead = false // What it read ahead would be wasted again.
	}
	return found, nil
}

// trial is a Watcher that can undo the writes of the record in flight, and that finds a
// repeated key of an insert-only table as it is added.
type trial struct {
	owners map[*table.Table]string // the projection of each table whose keys must not repeat
	keys   map[keyHash]struct{}
	seeds  [2]maphash.Seed

	// These are of the record in flight.
	undo      []func()
	duplicate *history.RecordError
}

// keyHash stands for a key of a table, in less memory.
type keyHash [2]uint64

// silence returns the shares with no rows going to a sink, and notes the tables that would have had rows.
func (t *trial) silence(shares []Share) []Share {
	shares = slices.Clone(shares)
	for i, share := range shares {
		for _, written := range share.Projection.Tables {
			if !share.Silent {
				t.owners[written] = share.Projection.Name
			}
		}
		shares[i].Silent = true
	}
	return shares
}

func (t *trial) inserted(into *buffer, key, _ []byte) {
	owner, checked := t.owners[into.table]
	if !checked || t.duplicate != nil {
		return
	}
	named := [2]string{into.table.Shape.Name, string(key)}
	hash := keyHash{maphash.Comparable(t.seeds[0], named), maphash.Comparable(t.seeds[1], named)}
	if _, taken := t.keys[hash]; taken {
		t.duplicate = history.BlameDuplicate(into.record.Header, owner, &data.DuplicateError{Table: into.table.Shape, Key: string(key)})
		return
	}
	t.keys[hash] = struct{}{}
	t.undo = append(t.undo, func() { delete(t.keys, hash) })
}

func (t *trial) changed(in *carried, packedKey []byte, before string, _ []byte) {
	key := slices.Clone(packedKey)
	if before == "" {
		t.undo = append(t.undo, func() { in.Delete(key) })
		return
	}
	row := []byte(before)
	t.undo = append(t.undo, func() { in.Put(row, len(key)) })
}

func (t *trial) undoRecord() {
	// The steps are writes too, and what would undo those is dropped afterwards.
	for _, step := range slices.Backward(slices.Clone(t.undo)) {
		step()
	}
	t.duplicate = nil
}
