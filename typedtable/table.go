package typedtable

import (
	"fmt"
	"reflect"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

type tableBox = link.Box[*table.Typed]

// Table is a table whose rows are R and whose key is K. It holds no data and no
// connection, and is safe for concurrent use.
type Table[K, R any] struct {
	tableBox
	table *table.Table
	codec *codec
}

// Index names the columns of a secondary index, in order.
type Index []string

// New declares a table. K is the type of R's key field or, for a composite key,
// a struct with fields of the same names and types, in the same order.
//
// New panics on a bad declaration, naming the field. It is meant for a
// package-level variable, so that the mistake stops the program as it starts.
func New[K, R any](name string, indexes ...Index) *Table[K, R] {
	c, err := declare(name, reflect.TypeFor[K](), reflect.TypeFor[R](), indexes)
	if err != nil {
		panic(fmt.Errorf("typedtable: table %q: %w", name, err))
	}
	typed := &table.Typed{Table: table.New(c.shape, c), PackKey: c.packKey, PlanPrefix: c.planPrefixPacker, PlanColumns: c.planColumnsPacker}
	return &Table[K, R]{tableBox: link.Hide(typed), table: typed.Table, codec: c}
}

// Name returns the table's name.
func (t *Table[K, R]) Name() string { return t.codec.shape.Name }

// Columns returns the table's columns, key first, each qualified by alias, for
// the select list of a statement of your own. [Table.Decode] reads them back.
func (t *Table[K, R]) Columns(alias string) string {
	return backend.List(backend.Quote(alias)+".", t.codec.shape.Names())
}

// Decode reads a row from values, as sqlx's SliceScan returns them, starting at
// offset. It also returns the offset of whatever follows the row, so one select
// can join tables that share column names.
func (t *Table[K, R]) Decode(values []any, offset int) (row R, next int, err error) {
	next = offset + len(t.codec.fields)
	if offset < 0 || next > len(values) {
		return row, 0, fmt.Errorf("%s: columns %d to %d are not among the %d selected", t.Name(), offset, next-1, len(values))
	}
	converted := make([]data.Value, 0, next-offset)
	for _, v := range values[offset:next] {
		converted = append(converted, data.FromDriver(v))
	}
	err = t.codec.Decode(&row, 0, converted)
	return row, next, err
}
