package typedtable

import (
	"fmt"
	"iter"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

// Reader is what a table is read through: a *replay.Snapshot or a *replay.Tx.
// In a write transaction, reads see the records appended so far.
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
}

// Get returns the row with a key, and whether there is one.
func (t *Table[K, R]) Get(from Reader, key K) (row R, found bool, err error) {
	packedKey, err := t.codec.packKey(nil, &key)
	if err != nil {
		return row, false, err
	}
	packed, err := getPacked(link.Open(from), t.table, packedKey)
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
	for row, err := range table.Stored(db, t.SelectByKey(), string(key)) {
		return row, err
	}
	return "", nil
}

// Select returns the rows that q picks. An error ends the sequence, which must be
// read before its transaction ends.
func (t *Table[K, R]) Select(from Reader, q Query) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var row R
		rows, err := selectRows(link.Open(from), t.table, q)
		if err != nil {
			yield(row, err)
			return
		}
		for values, err := range rows {
			if err == nil {
				err = t.codec.Decode(&row, 0, values)
			}
			if !yield(row, err) || err != nil {
				return
			}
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
		rows, err := lister.List(table.Leading(len(filters)), prefix)
		return unpacked(rows), err
	}

	if q.Limit < 0 {
		return nil, fmt.Errorf("%s: the limit %d is negative; use 0 for none", t.Shape.Name, q.Limit)
	}
	var args backend.Args
	conditions, err := t.Conditions("t", filters, &args)
	if err != nil {
		return nil, err
	}
	order, err := orderBy(t, q)
	if err != nil {
		return nil, err
	}
	db, err := from.Flush(t.Shape.Name)
	if err != nil {
		return nil, err
	}
	return backend.Limited(db, t.Select(conditions)+order, args, q.Limit), nil
}

// keyPrefix recognises a query for the rows that share leading key columns,
// which a write transaction can answer without flushing.
func keyPrefix(shape *data.Shape, filters []table.Filter, q Query) (string, bool) {
	if len(filters) == 0 || len(filters) > shape.Keys || len(q.OrderBy) > 0 || q.Descending || q.Limit != 0 {
		return "", false
	}
	var prefix []byte
	for i, f := range filters {
		key := shape.Columns[i]
		if f.Op != "=" || f.Err != nil || f.Column != key.Name || f.Type != key.Type {
			return "", false
		}
		prefix = data.Pack(prefix, f.Values[0])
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

// orderBy renders the query's order, with the key to break ties.
func orderBy(t *table.Table, q Query) (string, error) {
	names := t.Shape.EndingWithKey(q.OrderBy)
	direction, nulls := "", " NULLS FIRST"
	if q.Descending {
		direction, nulls = " DESC", " NULLS LAST"
	}
	var terms []string
	for _, name := range names {
		column, err := t.Column(name)
		if err != nil {
			return "", err
		}
		if column.Unordered {
			return "", &data.ValueError{Table: t.Shape.Name, Column: name, Err: table.ErrUnordered}
		}
		term := "t." + backend.Quote(name) + direction
		if column.Nullable {
			term += nulls
		}
		terms = append(terms, term)
	}
	return " ORDER BY " + strings.Join(terms, ", "), nil
}
