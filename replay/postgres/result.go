package postgres

import (
	"cmp"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
)

// maxResultBytes bounds the memory of one result. The server counts a fetch in rows, so a
// run of large ones after many small ones can be any size.
const maxResultBytes = 4 << 20

// result is the rows of a statement.
type result struct {
	rows, bytes int
	// values has the first rows, end to end, and overflow has any that did not fit.
	values   []data.Value
	width    int
	overflow *spill.Spool
}

// readResult reads and closes some rows. If their query failed, they hold its error.
func readResult(types *pgtype.Map, rows pgx.Rows) (_ result, err error) {
	defer rows.Close()
	var r result
	for err == nil && rows.Next() {
		err = r.add(types, rows)
	}
	if err := cmp.Or(err, rows.Err()); err != nil {
		r.close()
		return result{}, err
	}
	return r, nil
}

func (r *result) add(types *pgtype.Map, from pgx.Rows) error {
	if r.overflow == nil && r.bytes > maxResultBytes {
		r.overflow = new(spill.Spool)
	}
	start := len(r.values)
	columns := from.FieldDescriptions()
	if start+len(columns) > cap(r.values) { // append would add only a quarter, and so copy them five times over.
		r.values = slices.Grow(r.values, start+len(columns))
	}
	for i, raw := range from.RawValues() {
		value, err := decode(types, &columns[i], raw)
		if err != nil {
			return err
		}
		r.values = append(r.values, value)
	}
	row := r.values[start:]
	r.rows++
	r.bytes += data.TextBytes(row)
	r.width = len(row)
	if r.overflow == nil {
		return nil
	}
	r.values = r.values[:start]
	return r.overflow.Add(spill.Entry{Row: data.PackAll(nil, row)})
}

// yieldAndClose yields each row, and reports whether the reader wants more.
func (r result) yieldAndClose(yield func([]data.Value, error) bool) bool {
	defer r.close()
	return r.yieldAll(yield)
}

// giveAndClose gives the rows to a reader, who need not read them.
func (r result) giveAndClose(read func(data.Rows) error) error {
	defer r.close()
	return read(func(yield func([]data.Value, error) bool) { r.yieldAll(yield) })
}

func (r result) yieldAll(yield func([]data.Value, error) bool) bool {
	for i := 0; i < len(r.values); i += r.width {
		if !yield(r.values[i:i+r.width], nil) {
			return false
		}
	}
	if r.overflow == nil {
		return true
	}
	err := r.overflow.Each(func(e spill.Entry) error {
		if !yield(data.UnpackAll(string(e.Row)), nil) {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		yield(nil, err)
	}
	return err == nil
}

var errEnough = errors.New("the reader wants no more rows")

func (r result) close() {
	if r.overflow != nil {
		r.overflow.Close()
	}
}
