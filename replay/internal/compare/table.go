package compare

import (
	"context"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/audit"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
	"github.com/refold/refold/replay/internal/patch"
)

// Table is one table of a comparison.
type Table struct {
	*table.Table
	Owner *catalog.Projection
	// Stop is the seq at which its rows are compared.
	Stop int64
	Diff *diff.Table
	// Audited is nil if the table is the store's own.
	Audited *audit.Table
	// Supplier is where its expected rows come from in this comparison.
	Supplier table.Supplier

	// The rest is whole only when the comparison has ended.

	// Shown has the first differences.
	Shown []*Difference
	// Ahead has the wrong keys that a record after an external table's checkpoint writes.
	Ahead map[string]bool
	// Faults is the damage to its pages and indexes.
	Faults []backend.Fault
	// Patched is nil unless a patch was written for it.
	Patched *patch.Outcome

	maxShown int
	// wrong has the expected row, or "", of each key that differs. It is nil unless that will be needed.
	wrong map[string]string
	// later has the keys that a worker wrote after the stop, as it gave them.
	later map[string]bool
	doubt string
}

// Difference is a difference that the table's leniency does not let pass.
type Difference struct {
	diff.Difference
	Key string // packed
	// Inside has the places at which its documents differ.
	Inside []document.Change
	// Blame has the record that last changed each of its wrong columns and places.
	Blame map[string]int64
}

// IsTraced reports whether the difference's Origin is known, even if that is no record.
func (d *Difference) IsTraced() bool { return d.Origin != untraced }

// IsExternal reports whether another program maintains the table.
func (t *Table) IsExternal() bool { return t.Audited != nil }

// storedIn returns what reads the table's stored rows, as a session sees them.
func (t *Table) storedIn(s *catalog.Session) diff.Scanner {
	if t.IsExternal() {
		return t.Audited
	}
	return s.Tx
}

// IsTraced reports whether the table's source can say which record wrote a row.
func (t *Table) IsTraced() bool { return t.Supplier == table.Handlers || t.Supplier == table.Worker }

// noteLaterWrite takes a key that a record after the stop writes.
func (t *Table) noteLaterWrite(key string) {
	if _, isWrong := t.wrong[key]; isWrong {
		t.Ahead[key] = true
	}
}

// Walk calls visit with each difference.
func (t *Table) Walk(ctx context.Context, visit func(*Difference)) error {
	columns := t.Diff.StoredColumns()
	// A difference is held back until the next, which may be a row with the same key that is right.
	var held []*Difference
	release := func() {
		for _, d := range held {
			t.keep(d)
			visit(d)
		}
		held = held[:0]
	}
	err := t.Diff.Walk(ctx, func(found diff.Difference) error {
		if !t.IsTraced() {
			found.Origin = untraced
		}
		if found.Repeats == nil || len(held) > 0 && !slices.Equal(held[0].Expected, found.Repeats) {
			release()
		}
		asTheOne := diff.Difference{Stored: found.Stored, Expected: found.Repeats, Changed: t.Shape.Names()}
		if len(held) > 0 && judge(t.Table, columns, asTheOne) == nil {
			held[0] = &Difference{Key: held[0].Key, Difference: diff.Difference{Stored: held[0].Stored, Repeats: found.Repeats, Origin: found.Origin}}
		} else if d := judge(t.Table, columns, found); d != nil {
			held = append(held, d)
		}
		return nil
	})
	release()
	return err
}

// keep keeps as much of a difference as will be needed.
func (t *Table) keep(d *Difference) {
	if len(t.Shown) < t.maxShown {
		t.Shown = append(t.Shown, d)
	}
	if t.wrong != nil && t.wrong[d.Key] == "" {
		t.wrong[d.Key] = string(data.PackAll(data.PackAll(nil, d.Expected), d.Repeats)) // It has at most one of them.
	}
}

// judge looks inside a difference, and returns nil if all of it may pass.
func judge(t *table.Table, storedColumns []string, found diff.Difference) *Difference {
	either := found.Stored
	if either == nil {
		either = found.Expected
	}
	d := &Difference{Difference: found, Key: string(data.PackAll(nil, either[:t.Shape.Keys]))}
	if found.Stored == nil || found.Expected == nil {
		return d
	}
	var leniency document.Leniency
	if t.External != nil {
		leniency = t.External.Leniency
	}
	d.Changed = nil
	for _, name := range found.Changed {
		differs := true
		if at, i := slices.Index(storedColumns, name), t.Shape.Index(name); at >= 0 {
			var inside []document.Change
			differs, inside = leniency.Compare(&t.Shape.Columns[i], found.Stored[at], found.Expected[i])
			d.Inside = append(d.Inside, inside...)
		}
		if differs {
			d.Changed = append(d.Changed, name)
		}
	}
	if d.Changed == nil {
		return nil
	}
	return d
}

// restate returns some packed rows, or keys, as the table would hold them.
func (t *Table) restate(packed []string) ([]string, error) {
	if !t.IsExternal() {
		return packed, nil
	}
	rows := make([][]data.Value, len(packed))
	for i, row := range packed {
		rows[i] = data.UnpackAll(row)
	}
	err := t.Audited.Restate(rows)
	restated := make([]string, len(rows))
	for i, row := range rows {
		restated[i] = string(data.PackAll(nil, row))
	}
	return restated, err
}
