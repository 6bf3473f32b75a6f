// Package diff compares a table's stored rows with the rows that a replay expects, and
// gives the differences in key order. What is done with them is its caller's business.
package diff

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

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
	// Changed names the columns that differ, if the row is on both sides.
	Changed []string
	// Origin is the record that last wrote or removed the key. It is zero if none did.
	Origin data.Origin
}

// Table is one table of a replay. Its expected rows wait in a temporary file.
type Table struct {
	shape    *data.Shape
	expected *spill.File
	through  int64

	expectedSum sum
	storedSum   *sum // nil unless SumStored has run
}

// NewTable returns a table that expects no rows yet. It must be closed.
func NewTable(shape *data.Shape) *Table {
	return &Table{shape: shape, expected: spill.New(shape), through: math.MaxInt64}
}

// Expect takes what a pass drains for the table. It is a data.Sink.
func (t *Table) Expect(change data.Change) error {
	if change.Op != data.Delete {
		for i := range change.Rows.Len() {
			t.expectedSum.add(change.Rows.Row(i))
		}
	}
	return t.expected.Add(change)
}

// Rows returns how many rows have been expected.
func (t *Table) Rows() int64 { return t.expectedSum.rows }

// Drain gives sink the expected rows in key order, as inserts.
func (t *Table) Drain(ctx context.Context, sink data.Sink) error {
	return t.expected.Drain(ctx, data.Insert, func(e spill.Entry) bool { return !e.Removed }, sink)
}

// StopAt leaves out of the expected rows those that records after a seq wrote. They are
// still checked for duplicate keys.
func (t *Table) StopAt(seq int64) { t.through = seq }

// Close removes the temporary file.
func (t *Table) Close() { t.expected.Close() }

// StoredColumns returns the declared columns that the real table has. A column that it
// lacks differs in every row, and one that is no longer declared is left out.
func (t *Table) StoredColumns(actual *backend.Table) []string {
	if actual == nil {
		return nil
	}
	return slices.DeleteFunc(t.shape.Names(), func(name string) bool { return !actual.Has([]string{name}) })
}

// Summary is what a walk found, beside its differences.
type Summary struct {
	// Rows is how many rows are expected.
	Rows int64
	// Damage is what stopped the reading of the stored rows. The rest count as missing.
	Damage error
}

// Walk calls visit with each difference between the real table, which may be nil, and
// the expected rows. Two expected rows with one key are a *data.DuplicateError.
func (t *Table) Walk(ctx context.Context, db backend.Inspector, actual *backend.Table, visit func(Difference) error) (Summary, error) {
	if t.matches() {
		return Summary{Rows: t.Rows()}, nil
	}
	expected, err := t.expected.Read(ctx)
	if err != nil {
		return Summary{}, err
	}
	w := &walker{shape: t.shape, columns: t.StoredColumns(actual), expected: expected, through: t.through, visit: visit}
	if err := w.skipLater(); err != nil {
		return Summary{}, err
	}
	if actual != nil && actual.Has(t.shape.KeyNames()) {
		if err := w.walkStored(pipeline.ReadAhead(db.Scan(actual, w.columns, t.shape.Keys))); err != nil {
			return Summary{}, err
		}
	}
	err = w.missBefore(afterEveryKey)
	return w.summary, err
}

// afterEveryKey sorts after any packed key.
const afterEveryKey = "\xff"

// walker goes through a table's stored and expected rows together, in key order.
type walker struct {
	shape    *data.Shape
	columns  []string // of a stored row
	expected *spill.Cursor
	through  int64
	visit    func(Difference) error
	summary  Summary
}

func (w *walker) next() error {
	if err := w.expected.Next(); err != nil {
		return err
	}
	return w.skipLater()
}

func (w *walker) skipLater() error {
	for w.expected.Valid() && w.expected.Origin.Seq > w.through {
		if err := w.expected.Next(); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) walkStored(stored data.Rows) error {
	var packed []byte
	for row, err := range stored {
		if errors.Is(err, backend.ErrCorrupt) {
			w.summary.Damage = err
			return nil
		}
		if err != nil {
			return err
		}
		packed = data.PackAll(packed[:0], row[:w.shape.Keys])
		keyLen := len(packed)
		packed = data.PackAll(packed, row[w.shape.Keys:])
		if w.expected.Valid() && !w.expected.Removed && string(packed) == string(w.expected.Row) {
			w.summary.Rows++
			err = w.next()
		} else {
			err = w.place(row, string(packed[:keyLen]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// place deals with a stored row that is not simply the next expected one.
func (w *walker) place(stored []data.Value, key string) error {
	if w.hasOrderedKey(stored) {
		if err := w.missBefore(key); err != nil {
			return err
		}
	}
	if !w.expected.Valid() || string(w.expected.Key) != key {
		return w.visit(Difference{Stored: stored})
	}
	d := Difference{Stored: stored, Origin: w.expected.Origin}
	if !w.expected.Removed {
		w.summary.Rows++
		d.Expected = data.UnpackAll(string(w.expected.Row))
		d.Changed = w.changedColumns(stored, d.Expected)
	}
	if d.Expected == nil || d.Changed != nil {
		if err := w.visit(d); err != nil {
			return err
		}
	}
	return w.next()
}

// hasOrderedKey is false for a key of the wrong type, which has no place in the order
// and matches nothing.
func (w *walker) hasOrderedKey(stored []data.Value) bool {
	for i, column := range w.shape.Columns[:w.shape.Keys] {
		if stored[i].Class != column.Type.Class() {
			return false
		}
		if column.Type == data.TypeText && strings.Contains(stored[i].Text, "\x00") {
			return false
		}
	}
	return true
}

// missBefore reports as missing the expected rows whose keys come before key.
func (w *walker) missBefore(key string) error {
	for w.expected.Valid() && string(w.expected.Key) < key {
		if !w.expected.Removed {
			w.summary.Rows++
			missing := Difference{Expected: data.UnpackAll(string(w.expected.Row)), Origin: w.expected.Origin}
			if err := w.visit(missing); err != nil {
				return err
			}
		}
		if err := w.next(); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) changedColumns(stored, expected []data.Value) []string {
	var changed []string
	for i, column := range w.shape.Columns {
		at := slices.Index(w.columns, column.Name)
		if at < 0 || stored[at] != expected[i] {
			changed = append(changed, column.Name)
		}
	}
	return changed
}
