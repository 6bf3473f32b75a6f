package diff

import (
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
)

// afterEveryKey sorts after any packed key.
const afterEveryKey = "\xff"

// walker goes through a table's stored and expected rows together, in key order.
type walker struct {
	shape    *data.Shape
	columns  []string // of a stored row
	expected *spill.Cursor
	through  int64
	visit    func(Difference) error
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

// step takes the next stored row, which is packed.
func (w *walker) step(stored, key string) error {
	if w.expected.Valid() && !w.expected.Removed && stored == string(w.expected.Row) {
		return w.next()
	}
	return w.place(data.UnpackAll(strings.Clone(stored)), key)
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
