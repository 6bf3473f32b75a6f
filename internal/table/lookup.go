package table

import (
	"iter"
	"slices"
	"strconv"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Lookup finds a table's rows by their values in some columns.
type Lookup struct {
	Table   *Table
	Columns []int // by their places
	sql     string
}

// By plans a lookup by the columns at these places.
func (t *Table) By(columns []int) *Lookup {
	if n := len(columns); n < len(t.byPrefix) && slices.Equal(t.ByPrefix(n).Columns, columns) {
		return t.ByPrefix(n)
	}
	l := &Lookup{Table: t, Columns: columns}
	l.sql = l.render(func(int) bool { return false })
	return l
}

// ByPrefix returns the lookup by the first n columns of the key.
func (t *Table) ByPrefix(n int) *Lookup { return t.byPrefix[n] }

// ByKey returns the lookup by the whole key.
func (t *Table) ByKey() *Lookup { return t.ByPrefix(t.Shape.Keys) }

// render has no ORDER BY, with which SQLite would compile the statement again for each new argument.
func (l *Lookup) render(isNull func(i int) bool) string {
	var conditions []string
	parameters := 0
	for i, place := range l.Columns {
		column := "t." + backend.Quote(l.Table.Shape.Columns[place].Name)
		if isNull(i) {
			conditions = append(conditions, column+" IS NULL")
			continue
		}
		parameters++
		conditions = append(conditions, column+" = $"+strconv.Itoa(parameters))
	}
	return l.Table.Select(conditions)
}

// Rows reads the packed rows that have some packed values, in any order.
func (l *Lookup) Rows(q backend.Querier, values string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		sql, args := l.sql, data.UnpackAll(values)
		for i, place := range l.Columns {
			args[i] = l.Table.Shape.Columns[place].Parameter(args[i])
		}
		if slices.Contains(args, data.Value{}) {
			sql = l.render(func(i int) bool { return args[i].Class == data.ClassNull })
			args = slices.DeleteFunc(args, func(v data.Value) bool { return v.Class == data.ClassNull })
		}
		scratch := make([]byte, 0, 128)
		for row, err := range q.Query(sql, args...) {
			if !yield(string(data.PackAll(scratch, row)), err) {
				return
			}
		}
	}
}
