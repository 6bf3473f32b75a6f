// Package table is a table as the untyped core knows it: a shape, and a codec between
// its packed rows and whatever form its author's code gives them.
package table

import (
	"reflect"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Table is a declared table. It is identified by its address, and never altered.
type Table struct {
	Shape *data.Shape
	Codec Codec
	// Declared is the table that an author's code holds. That is this one, unless this
	// one came from Named.
	Declared *Table
	// External is nil unless another program maintains the table.
	External *External
	// byPrefix holds the lookup by each number of leading key columns.
	byPrefix []*Lookup
}

// Codec moves rows between their packed form and their author's. A row passed as any
// is in the author's form: for a Go table, a pointer to its struct.
type Codec interface {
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
	// Detach makes a row share no mutable memory with the one it was copied from. values
	// are those that it was decoded from, for its columns from first on.
	Detach(row any, first int, values []data.Value) error
}

// Foreign marks a row type, as its first field, as one whose rows another program writes.
// Its JSON is then read as encoding/json reads it, and never written.
type Foreign struct{}

// CensusTaker is the Codec of a payload.
type CensusTaker interface{ NewCensus() Census }

// Census finds the declared members that no payload has, which usually means a misspelling.
type Census interface {
	// Add looks at one payload, and reports whether every member has now been met.
	Add(payload string) (complete bool)
	Absent() []AbsentMember
}

// AbsentMember is a declared member that no payload has.
type AbsentMember struct {
	Parent string // the path to it, with a dot after each step
	Name   string
	Others []string // the undeclared names that were met beside it
}

// Typed is a table that was declared as a Go struct, with what its typed handles need.
type Typed struct {
	Table *Table
	// PackKey packs a pointer to the table's key type.
	PackKey KeyPacker
	// PlanPrefix plans a type that stands for the first n key columns.
	PlanPrefix func(reflect.Type) (pack KeyPacker, n int, err error)
	// PlanColumns plans a type that stands for the columns at some places.
	PlanColumns func(t reflect.Type, places []int) (KeyPacker, error)
}

// KeyPacker appends to dst the key columns that a pointer's value stands for.
type KeyPacker func(dst []byte, key any) ([]byte, error)

// New declares a table.
func New(shape *data.Shape, codec Codec) *Table {
	t := &Table{Shape: shape, Codec: codec}
	t.Declared = t
	var places []int
	t.byPrefix = []*Lookup{t.By(nil)}
	for i := range shape.Keys {
		places = append(slices.Clip(places), i)
		t.byPrefix = append(t.byPrefix, t.By(places))
	}
	return t
}

// Named returns the table as it is stored under another name.
func (t *Table) Named(name string) *Table {
	named := New(t.Shape.Named(name), t.Codec)
	named.Declared = t.Declared
	return named
}

// Select renders a SELECT of every column, from the table under the alias t.
func (t *Table) Select(conditions []string) string {
	return "SELECT " + backend.List("t.", t.Shape.Names()) + " FROM " + backend.Quote(t.Shape.Name) + " t" + backend.Where(conditions)
}

// Source is what a table is read through.
type Source interface {
	// Read runs fn, which makes one read. If that fails before it has given a row, fn may be run again.
	Read(fn func(Reader) error) error
}

// Reader is a transaction as reads of tables and of history see it.
type Reader interface {
	// Locate returns a declared table under the name that holds this build's rows. The
	// other methods take what it returns.
	Locate(*Table) *Table
	// Buffer returns the table's rows in memory, or nil if the transaction keeps none.
	Buffer(*Table) Buffer
	// Flush writes what is buffered, so that SQL sees it. It fails if one of the
	// tables that are about to be read cannot be trusted.
	Flush(tables ...string) (backend.Querier, error)
}

// Buffer answers reads of a table in a write transaction, without a flush.
type Buffer interface {
	// Get returns the packed row with a packed key, or "".
	Get(key []byte) (string, error)
}

// Lister is a Buffer that can also list rows.
type Lister interface {
	Buffer
	// List returns in key order the rows that have some packed values in a lookup's columns.
	List(by *Lookup, values string) ([]string, error)
}
