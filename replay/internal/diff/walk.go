package diff

import (
	"bytes"
	"cmp"
	"context"
	"slices"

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
	// passed is the last expected row that the walk went past.
	passed []byte
}

func (w *walker) next() error {
	if !w.expected.Removed {
		w.passed = append(w.passed[:0], w.expected.Row...)
	}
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

func (w *walker) walk(ctx context.Context, storedRows, expectedRows *spill.File) error {
	stored, err := storedRows.ReadWithRepeats(ctx)
	if err != nil {
		return err
	}
	w.expected, err = expectedRows.Read(ctx)
	if err != nil {
		return err
	}
	err = w.skipLater()
	for err == nil && stored.Valid() {
		if w.expected.Valid() && !w.expected.Removed && bytes.Equal(stored.Row, w.expected.Row) {
			err = w.next()
		} else {
			err = w.place(data.UnpackAll(string(stored.Row)), string(stored.Key))
		}
		err = cmp.Or(err, stored.Next())
	}
	if err != nil {
		return err
	}
	return w.missBefore(afterEveryKey)
}

// place deals with a stored row that is not simply the next expected one.
func (w *walker) place(stored []data.Value, key string) error {
	if err := w.missBefore(key); err != nil {
		return err
	}
	if !w.expected.Valid() || string(w.expected.Key) != key {
		extra := Difference{Stored: stored}
		if bytes.HasPrefix(w.passed, []byte(key)) {
			extra.Repeats = data.UnpackAll(string(w.passed))
		}
		return w.visit(extra)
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
