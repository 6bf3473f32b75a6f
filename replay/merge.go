package replay

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/spill"
)

// merge walks a table's stored and expected rows together, in key order.
type merge struct {
	TableComparison
	table    link.Table
	shape    *data.Shape
	maxDiffs int
	names    []string // the declared columns that the stored table has
}

// scan reads the stored rows. A column that the table lacks differs in every
// row, and one that is no longer declared is left out.
func (m *merge) scan(actual *backend.Table, tx backend.Tx) data.Rows {
	for _, c := range m.shape.Columns {
		if _, found := actual.Column(c.Name); found {
			m.names = append(m.names, c.Name)
		}
	}
	return tx.Scan(actual, m.names, m.shape.Keys)
}

func (m *merge) run(ctx context.Context, stored data.Rows, file *spill.File) error {
	want, err := file.Read(ctx)
	if err != nil {
		return err
	}
	var packed []byte
	for row, err := range stored {
		if errors.Is(err, ErrCorrupt) {
			m.note(CorruptTable, err.Error())
			break
		} else if err != nil {
			return err
		}
		packed = data.PackAll(packed[:0], row[:m.shape.Keys])
		keyLen := len(packed)
		packed = data.PackAll(packed, row[m.shape.Keys:])
		if want.Valid() && !want.Removed && string(packed) == string(want.Row) {
			m.Rows++
			err = want.Next()
		} else {
			err = m.differ(row, string(packed[:keyLen]), want)
		}
		if err != nil {
			return err
		}
	}
	return m.missBefore("\xff", want)
}

// missBefore counts as missing the expected rows whose keys come before key.
func (m *merge) missBefore(key string, want *spill.Cursor) error {
	for want.Valid() && string(want.Key) < key {
		if !want.Removed {
			m.Rows++
			m.Missing++
			m.keep(nil, data.UnpackAll(string(want.Row)), nil, want.Origin.Seq)
		}
		if err := want.Next(); err != nil {
			return err
		}
	}
	return nil
}

// differ places a stored row that is not simply the next expected one.
func (m *merge) differ(stored []data.Value, key string, want *spill.Cursor) error {
	if len(stored) == len(m.shape.Columns) {
		if err := m.table.Check(stored); err != nil {
			m.note(WrongType, "at "+m.shape.Describe(key)+", "+err.Error())
		}
	}
	// A key of the wrong type has no place in the order, and matches nothing.
	ordered := true
	for i, c := range m.shape.Columns[:m.shape.Keys] {
		ordered = ordered && stored[i].Class == c.Type.Class() && (c.Type != data.TypeText || !strings.Contains(stored[i].Text, "\x00"))
	}
	if ordered {
		if err := m.missBefore(key, want); err != nil {
			return err
		}
	}
	if !want.Valid() || string(want.Key) != key {
		m.Extra++
		m.keep(stored, nil, nil, 0)
		return nil
	}
	if want.Removed {
		m.Extra++
		m.keep(stored, nil, nil, want.Origin.Seq)
		return want.Next()
	}
	expected := data.UnpackAll(string(want.Row))
	var changed []string
	for i, c := range m.shape.Columns {
		if at := slices.Index(m.names, c.Name); at < 0 || stored[at] != expected[i] {
			changed = append(changed, c.Name)
		}
	}
	if m.Rows++; changed != nil {
		m.Changed++
		m.keep(stored, expected, changed, want.Origin.Seq)
	}
	return want.Next()
}

func (m *merge) keep(stored, expected []data.Value, changed []string, seq int64) {
	if len(m.Diffs) < m.maxDiffs {
		key := slices.Concat(stored, expected)[:m.shape.Keys]
		names := m.shape.Names()
		m.Diffs = append(m.Diffs, Diff{rowOf(names, key), rowOf(m.names, stored), rowOf(names, expected), append([]string{}, changed...), seq})
	}
}
