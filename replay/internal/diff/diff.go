// Package diff compares a table's stored rows with the rows that a replay expects, and
// gives the differences in key order. What is done with them is its caller's business.
package diff

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/spill"
)

// Difference is one key at which the stored and the expected rows differ. Its rows are
// valid until the next difference.
type Difference struct {
	// Stored is nil if the row is missing. It has the Table's StoredColumns.
	Stored []data.Value
	// Expected is nil if the row is extra.
	Expected []data.Value
	// Repeats is the expected row, if this one is extra because another stored row has its key.
	Repeats []data.Value
	// Changed names the columns that differ, if the row is on both sides.
	Changed []string
	// Origin is the record that last wrote or removed the key. It is zero if none did.
	Origin data.Origin
}

// Table is one table of a replay. Its expected rows wait in a temporary file.
//
// Most tables prove equal, which the sums of the two sides show with no sorting. Otherwise the stored rows
// are read again, into a file of their own. Sums by bucket then narrow the search, and only the rows in
// unequal buckets are sorted and walked.
type Table struct {
	shape   *data.Shape
	actual  *backend.Table
	through int64

	expected, stored side
	storedColumns    []string
	corruption       error
	abandoned        atomic.Bool
	unequal          *buckets // nil until they are needed
}

// side is some rows, and their sum.
type side struct {
	rows spill.Spool
	sum  sum
}

// NewTable returns a table that has no rows yet on either side. It must be closed. actual is the
// real table, or nil.
//
// The rows that records after through wrote are not expected. They are only checked for
// duplicate keys.
func NewTable(shape *data.Shape, actual *backend.Table, through int64) *Table {
	return &Table{shape: shape, actual: actual, through: through}
}

// Close removes the temporary files.
func (t *Table) Close() {
	t.expected.rows.Close()
	t.stored.rows.Close()
}

// Expect takes what a pass drains for the table. It is a data.Sink.
func (t *Table) Expect(change data.Change) error {
	for i := range change.Rows.Len() {
		if err := t.ExpectEntry(spill.EntryOf(change, i)); err != nil {
			return err
		}
	}
	return nil
}

// ExpectEntry takes one row, or one key that was removed.
func (t *Table) ExpectEntry(e spill.Entry) error {
	if !e.Removed {
		t.expected.sum.add(e.Row, e.Origin.Seq > t.through)
	}
	return t.expected.rows.Add(e)
}

// Rows returns how many rows have been expected.
func (t *Table) Rows() int64 { return t.expected.sum.rows }

// Expected gives the rows that have been expected, in any order.
func (t *Table) Expected(yield func([]data.Value, error) bool) {
	var row []data.Value
	wanted := true
	err := t.expected.rows.Each(func(e spill.Entry) error {
		if wanted && !e.Removed && e.Origin.Seq <= t.through {
			row = data.UnpackInto(row[:0], e.Text())
			wanted = yield(row, nil)
		}
		return nil
	})
	if wanted && err != nil {
		yield(nil, err)
	}
}

// Restate has a function alter the expected rows, and the keys of the removed ones, in place. It is given
// some of the one or some of the other at a time.
func (t *Table) Restate(alter func(rows [][]data.Value) error) error {
	earlier := t.expected
	defer earlier.rows.Close()
	t.expected = side{}
	t.unequal = nil
	return earlier.rows.Drain(t.shape, nil, func(change data.Change) error {
		rows := make([][]data.Value, change.Rows.Len())
		for i := range rows {
			rows[i] = data.UnpackAll(change.Rows.Row(i))
		}
		if err := alter(rows); err != nil {
			return err
		}
		altered := spill.Entry{Removed: change.Op == data.Delete}
		for i, row := range rows {
			altered.Pack(row, t.shape.Keys)
			altered.Origin = change.Rows.Origin(i)
			if err := t.ExpectEntry(altered); err != nil {
				return err
			}
		}
		return nil
	})
}

// Scanner reads a table's rows, as a backend.Inspector does.
type Scanner interface {
	Scan(table *backend.Table, columns []string) data.Rows
}

// Reading is a table, and what to read its stored rows from.
type Reading struct {
	Table *Table
	From  Scanner
}

// SumStoredBeside sums some tables' stored rows while a replay gives them their expected ones.
func SumStoredBeside(readings []Reading, replay func() error) error {
	var replayFailed atomic.Bool
	readAll := func() error {
		for _, r := range readings {
			if err := r.Table.SumStored(r.From); err != nil || replayFailed.Load() {
				return err
			}
		}
		return nil
	}
	readErr, replayErr := pipeline.Beside(readAll, func() error {
		err := replay()
		replayFailed.Store(err != nil)
		return err
	})
	return cmp.Or(replayErr, readErr)
}

// SumStored reads the real table for its sum alone, in place of any earlier reading.
func (t *Table) SumStored(db Scanner) error {
	return t.readStored(db, func(spill.Entry) error { return nil })
}

// ReadStored is SumStored that also keeps the rows. Estimate and Walk need those, unless the table matches.
func (t *Table) ReadStored(db Scanner) error { return t.readStored(db, t.stored.rows.Add) }

func (t *Table) readStored(db Scanner, keep func(spill.Entry) error) error {
	t.stored.rows.Close()
	t.stored.sum = sum{}
	t.unequal = nil
	if t.actual == nil || !t.actual.Has(t.shape.KeyNames()) {
		return nil
	}
	t.storedColumns = slices.DeleteFunc(t.shape.Names(), func(name string) bool { return !t.actual.Has([]string{name}) })
	var e spill.Entry
	for row, err := range db.Scan(t.actual, t.storedColumns) {
		if errors.Is(err, backend.ErrCorrupt) {
			t.corruption = err
			return nil
		}
		if err != nil || t.abandoned.Load() {
			return err
		}
		e.Pack(row, t.shape.Keys)
		t.stored.sum.add(e.Row, false)
		if err := keep(e); err != nil {
			return err
		}
	}
	return nil
}

// StoredColumns returns the declared columns that the real table has. A column that it
// lacks differs in every row, and one that is no longer declared is left out.
func (t *Table) StoredColumns() []string { return t.storedColumns }

// Corruption returns what stopped the reading of the stored rows, or nil. The rest count as missing.
func (t *Table) Corruption() error { return t.corruption }

// Matches reports whether the stored rows are the expected ones. Two expected rows with one key
// pass only if the stored table has both, which one of the engine's own cannot.
func (t *Table) Matches() bool { return t.stored.sum == t.expected.sum }

// Estimate returns roughly how many keys differ.
func (t *Table) Estimate() (float64, error) {
	if t.Matches() {
		return 0, nil
	}
	if err := t.findUnequal(); err != nil {
		return 0, err
	}
	return min(t.unequal.estimate(), float64(t.expected.sum.rows+t.stored.sum.rows)), nil
}

// findUnequal sums each side by bucket, unless that has been done.
func (t *Table) findUnequal() error {
	if t.unequal != nil {
		return nil
	}
	rows := max(t.expected.sum.rows, t.stored.sum.rows)
	expected, stored := newBuckets(rows), newBuckets(rows)
	storedErr, expectedErr := pipeline.Beside(
		func() error { return stored.addAll(&t.stored.rows, math.MaxInt64) },
		func() error { return expected.addAll(&t.expected.rows, t.through) })
	t.unequal = expected.less(stored)
	return cmp.Or(expectedErr, storedErr)
}

// sort returns a side's rows for which keep, unless it is nil, returns true. The file must be
// closed, even after an error.
func (t *Table) sort(from *side, keep func(key []byte) bool) (*spill.File, error) {
	sorted := spill.New(t.shape)
	return sorted, pipeline.WriteBehind(sorted.Add, func(behind data.Sink) error {
		return from.rows.Drain(t.shape, keep, func(change data.Change) error {
			change.Rows.Sort()
			return behind(change)
		})
	})
}

// Abandon gives up the diff, and stops any reading of the stored rows. It returns the rows
// expected so far, sorted. The file must be closed, even after an error.
func (t *Table) Abandon() (*spill.File, error) {
	t.abandoned.Store(true)
	defer t.expected.rows.Close()
	return t.sort(&t.expected, nil)
}

// Walk calls visit with each difference between the stored and the expected rows. Two expected
// rows with one key are a *data.DuplicateError.
func (t *Table) Walk(ctx context.Context, visit func(Difference) error) error {
	if t.Matches() {
		return nil
	}
	if err := t.findUnequal(); err != nil {
		return err
	}
	var stored, expected *spill.File
	storedErr, expectedErr := pipeline.Beside(func() (err error) {
		stored, err = t.sort(&t.stored, t.unequal.has)
		return err
	}, func() (err error) {
		expected, err = t.sort(&t.expected, t.unequal.has)
		return err
	})
	defer stored.Close()
	defer expected.Close()
	if err := cmp.Or(expectedErr, storedErr); err != nil {
		return err
	}
	w := &walker{shape: t.shape, columns: t.storedColumns, through: t.through, visit: visit}
	return w.walk(ctx, stored, expected)
}
