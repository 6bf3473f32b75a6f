package typedtable

import (
	"fmt"
	"iter"
	"unsafe"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

// Reader is what a table is read through: a *replay.Snapshot, a *replay.Tx, or what
// Store.Latest returns. In a write transaction, reads see the records appended so far.
type Reader interface{ link.Boxed[link.Reader] }

// Query narrows a [Table.Select]. The zero Query is every row, in key order.
type Query struct {
	// Where keeps the rows that pass every filter.
	Where []Filter
	// OrderBy names the columns to order by. NULL comes first, and the key
	// breaks ties.
	OrderBy []string
	// Descending reverses the whole order.
	Descending bool
	// Limit is the most rows to return. Zero is no limit.
	Limit int
	// After, from [Table.Bookmark], starts the rows after one of them. Give it the last row of
	// a page to get the next. Unlike an offset, it repeats and misses no row when others
	// are added or removed.
	After Bookmark
}

// Bookmark is a row's place in whatever order a [Query] has. The zero Bookmark is the start.
type Bookmark struct {
	table   *table.Table
	valueOf func(column string) (data.Value, error)
}

// Bookmark returns the place of a row, which need not exist. Only its key and the columns that
// the query orders by are used.
func (t *Table[K, R]) Bookmark(row R) Bookmark {
	return Bookmark{table: t.table, valueOf: func(column string) (data.Value, error) {
		f := &t.codec.fields[t.codec.shape.Index(column)]
		v, err := f.get(unsafe.Add(unsafe.Pointer(&row), f.offset))
		if err != nil {
			return v, t.codec.refuse(f, err)
		}
		return v, nil
	}}
}

// Get returns the row with a key, and whether there is one.
func (t *Table[K, R]) Get(from Reader, key K) (row R, found bool, err error) {
	packedKey, err := t.codec.packKey(nil, &key)
	if err != nil {
		return row, false, err
	}
	var packed string
	err = link.Open(from).Read(func(r table.Reader) (err error) {
		packed, err = getPacked(r, t.table, packedKey)
		return err
	})
	if err != nil || packed == "" {
		return row, false, err
	}
	err = t.codec.Unpack(&row, packed)
	return row, err == nil, err
}

func getPacked(from table.Reader, t *table.Table, key []byte) (string, error) {
	t = from.Locate(t)
	if buffer := from.Buffer(t); buffer != nil {
		return buffer.Get(key)
	}
	db, err := from.Flush(t.Shape.Name)
	if err != nil {
		return "", err
	}
	for row, err := range t.ByKey().Rows(db, string(key)) {
		return row, err
	}
	return "", nil
}

// Select returns the rows that q picks. An error ends the sequence, which must be
// read before its transaction ends.
func (t *Table[K, R]) Select(from Reader, q Query) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var row R
		err := link.Open(from).Read(func(r table.Reader) error {
			rows, err := selectRows(r, t.table, q)
			if err != nil {
				return err
			}
			for values, err := range rows {
				if err == nil {
					err = t.codec.Decode(&row, 0, values)
				}
				if err != nil {
					return err
				}
				if !yield(row, nil) {
					break
				}
			}
			return nil
		})
		if err != nil {
			yield(row, err)
		}
	}
}

func selectRows(from table.Reader, t *table.Table, q Query) (data.Rows, error) {
	t = from.Locate(t)
	var filters []table.Filter
	for _, f := range q.Where {
		if filter := link.Open(f); filter.Op != "" {
			filters = append(filters, filter)
		}
	}
	lister, buffered := from.Buffer(t).(table.Lister)
	if prefix, isPrefix := keyPrefix(t.Shape, filters, q); buffered && isPrefix {
		rows, err := lister.List(t.ByPrefix(len(filters)), prefix)
		return unpacked(rows), err
	}

	if q.Limit < 0 {
		return nil, fmt.Errorf("%s: the limit %d is negative; use 0 for none", t.Shape.Name, q.Limit)
	}
	db, err := from.Flush(t.Shape.Name)
	if err != nil {
		return nil, err
	}
	var args backend.Args
	conditions, err := t.Conditions(db, "t", filters, &args)
	if err != nil {
		return nil, err
	}
	order, err := t.Order(db, q.OrderBy, q.Descending, &args)
	if err != nil {
		return nil, err
	}
	if q.After.table != nil {
		later, err := q.After.condition(t, order)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, later)
	}
	return backend.Limited(db, t.Select(conditions)+order.Clause(), args, q.Limit), nil
}

func (b Bookmark) condition(t *table.Table, order table.Order) (string, error) {
	if b.table != t.Declared {
		return "", fmt.Errorf("%s: the query's After is a row of %s", t.Shape.Name, b.table.Shape.Name)
	}
	return order.After(b.valueOf)
}

// keyPrefix recognises a query for the rows that share leading key columns,
// which a write transaction can answer without flushing.
func keyPrefix(shape *data.Shape, filters []table.Filter, q Query) (string, bool) {
	if len(filters) == 0 || len(filters) > shape.Keys || len(q.OrderBy) > 0 || q.Descending || q.Limit != 0 || q.After.table != nil {
		return "", false
	}
	var prefix []byte
	for i, f := range filters {
		key := shape.Columns[i]
		if f.Op != "=" || f.Column != key.Name {
			return "", false
		}
		values, err := f.Values(key)
		if err != nil || values[0].Class != key.Type.Class() {
			return "", false
		}
		prefix = data.Pack(prefix, values[0])
	}
	return string(prefix), true
}

func unpacked(rows []string) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		for _, row := range rows {
			if !yield(data.UnpackAll(row), nil) {
				return
			}
		}
	}
}
