package link

import (
	"iter"
	"reflect"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Table is a typed table with its types erased. A row passed as any is a
// pointer to the table's row type.
type Table interface {
	Shape() *data.Shape
	// Pack checks and normalises a row, and appends it to dst. Its key is the
	// first keyLen bytes appended.
	Pack(dst []byte, row any) (packed []byte, keyLen int, err error)
	Unpack(row any, packed string) error
	// Decode sets a row's columns, from first on, to values.
	Decode(row any, first int, values []data.Value) error
	// Check reports whether values, one for each column, would decode.
	Check(values []data.Value) error
	// Mutable reports whether a row refers to memory that can be altered.
	Mutable() bool
	// Detach makes a row share no mutable memory with the one it was copied from.
	Detach(row any)
	// Key packs a pointer to the table's key type.
	Key(dst []byte, key any) ([]byte, error)
	// Prefix plans a type that stands for the first n key columns.
	Prefix(reflect.Type) (pack func(dst []byte, prefix any) ([]byte, error), n int, err error)
	// Stored reads the packed rows whose keys start with a packed prefix, in any order.
	Stored(q backend.Querier, prefix string) iter.Seq2[string, error]
	// Conditions renders filters against the table under an alias.
	Conditions(alias string, filters []Filter, args *backend.Args) ([]string, error)
}

// Filter is one condition on a column. The zero Filter is no condition.
type Filter struct {
	Column, Op string
	Type       data.Type
	Values     []data.Value
	Err        error
}

// Reader is a transaction as typed reads see it.
type Reader interface {
	// Buffered returns the table's overlay, if the transaction keeps one.
	Buffered(Table) Overlay
	// Flushed writes what is buffered, so that SQL sees it, and fails if the
	// table cannot be trusted.
	Flushed(table string) (backend.Querier, error)
}

// Overlay is a table's rows in memory, lying over a base.
type Overlay interface {
	// Get returns the packed row with a packed key, or "".
	Get(key string) (string, error)
	// List returns in key order the rows whose first n columns are prefix. It
	// reports false if the overlay cannot list.
	List(prefix string, n int) (rows []string, ok bool, err error)
	// Drain sends rows that the sink does not have yet: all of them, or else
	// only if the overlay is full.
	Drain(sink data.Sink, all bool) error
}
