package typedtable

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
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
	packedKey, err := t.codec.Key(nil, &key)
	if err != nil {
		return row, false, err
	}
	packed, err := t.codec.get(link.Open(from), string(packedKey))
	if err != nil || packed == "" {
		return row, false, err
	}
	err = t.codec.Unpack(&row, packed)
	return row, err == nil, err
}

func (c *codec) get(from link.Reader, key string) (string, error) {
	if overlay := from.Buffered(c); overlay != nil {
		return overlay.Get(key)
	}
	q, err := from.Flushed(c.shape.Name)
	if err != nil {
		return "", err
	}
	for row, err := range c.Stored(q, key) {
		return row, err
	}
	return "", nil
}

// Select returns the rows that q picks. An error ends the sequence, which must be
// read before its transaction ends.
func (t *Table[K, R]) Select(from Reader, q Query) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var row R
		for values, err := range t.codec.rows(link.Open(from), q) {
			if err == nil {
				err = t.codec.Decode(&row, 0, values)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

func (c *codec) rows(from link.Reader, q Query) data.Rows {
	filters := make([]link.Filter, 0, len(q.Where))
	for _, f := range q.Where {
		if f := link.Open(f); f.Op != "" {
			filters = append(filters, f)
		}
	}
	if prefix, ok := c.keyPrefix(filters, q); ok {
		if overlay := from.Buffered(c); overlay != nil {
			if rows, ok, err := overlay.List(prefix, len(filters)); err != nil {
				return data.Failed[[]data.Value](err)
			} else if ok {
				return unpacked(rows)
			}
		}
	}
	sql, args, err := c.statement(filters, q)
	if err != nil {
		return data.Failed[[]data.Value](err)
	}
	db, err := from.Flushed(c.shape.Name)
	if err != nil {
		return data.Failed[[]data.Value](err)
	}
	return backend.Limited(db, sql, args, q.Limit)
}

// keyPrefix recognises a query for the rows that share leading key columns,
// which a write transaction can answer without flushing.
func (c *codec) keyPrefix(filters []link.Filter, q Query) (string, bool) {
	if len(filters) == 0 || len(filters) > c.shape.Keys || len(q.OrderBy) > 0 || q.Descending || q.Limit != 0 {
		return "", false
	}
	var prefix []byte
	for i, f := range filters {
		if f.Op != "=" || f.Err != nil || f.Column != c.fields[i].Name || f.Type != c.fields[i].Type {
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

func (c *codec) Stored(q backend.Querier, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		values, packed := data.UnpackAll(prefix), make([]byte, 0, 128)
		for row, err := range q.Query(c.byPrefix[len(values)-1], values...) {
			if !yield(string(data.PackAll(packed, row)), err) {
				return
			}
		}
	}
}

// planStored builds the statements that every append runs.
func (c *codec) planStored() error {
	var filters []link.Filter
	for _, key := range c.fields[:c.shape.Keys] {
		filters = append(filters, link.Filter{Column: key.Name, Op: "=", Type: key.Type, Values: []data.Value{{Class: key.Type.Class()}}})
		sql, _, err := c.statement(filters, Query{})
		if err != nil {
			return err
		}
		// With an ORDER BY, SQLite would compile it again for each new argument.
		sql, _, _ = strings.Cut(sql, " ORDER BY ")
		c.byPrefix = append(c.byPrefix, sql)
	}
	return nil
}

// statement builds the one form of SELECT that typed reads use.
func (c *codec) statement(filters []link.Filter, q Query) (sql string, args backend.Args, err error) {
	if q.Limit < 0 {
		return "", nil, fmt.Errorf("%s: the limit %d is negative; use 0 for none", c.shape.Name, q.Limit)
	}
	conditions, err := c.Conditions("t", filters, &args)
	if err != nil {
		return "", nil, err
	}
	sql = "SELECT " + backend.List("t.", c.shape.Names()) + " FROM " + backend.Quote(c.shape.Name) + " t"
	if len(conditions) > 0 {
		sql += " WHERE " + strings.Join(conditions, " AND ")
	}
	order, err := c.order(q)
	return sql + " ORDER BY " + order, args, err
}

func (c *codec) order(q Query) (string, error) {
	names := slices.Clone(q.OrderBy)
	for _, key := range c.fields[:c.shape.Keys] {
		if !slices.Contains(names, key.Name) {
			names = append(names, key.Name)
		}
	}
	direction, nulls := "", " NULLS FIRST"
	if q.Descending {
		direction, nulls = " DESC", " NULLS LAST"
	}
	for i, name := range names {
		column, err := c.column(name)
		if err != nil {
			return "", err
		}
		if names[i] = "t." + backend.Quote(name) + direction; column.Nullable {
			names[i] += nulls
		}
	}
	return strings.Join(names, ", "), nil
}
