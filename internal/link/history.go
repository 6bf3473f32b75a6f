package link

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// History reads and writes the records R of a history, which queries Q pick. Package
// capability implements it, and documents its methods.
type History[R, Q any] interface {
	Layout() *Layout
	Encode(r R, wanted []bool, into *Record, rows []data.Batch, scratch *[]byte) error
	Replay(q backend.Querier, stored *Stored, span Span, ahead bool, into *Record, visit func() error) error
	Records(from Reader, stored *Stored, span Span, q Q, size *int) iter.Seq2[R, error]
	Listings(q Q) []string
	Count(q backend.Querier, stored *Stored, span Span) (int64, error)
	Strays(q backend.Querier, stored *Stored, carriers map[string][]string, limit int) ([]Stray, error)
	LastBy(q backend.Querier, stored *Stored, t time.Time, through int64) (int64, error)
	Check(tables map[string]*backend.Table) error
	Fingerprint(q backend.Querier, stored *Stored, inputs []*Capability, seq int64) (string, error)
}

// Source says where a capability's rows are.
type Source string

// The sources of a capability. All but OwnTable belong to an adopted log.
const (
	OwnTable      Source = "table"
	SideTable     Source = "side table"
	HeaderColumns Source = "columns"
	Payload       Source = "payload"
)

// Capability is a capability with its row type erased.
type Capability struct {
	// Name is the capability's, or that of its side table or payload column.
	Name     string
	Source   Source
	Position string // the column that keys a side table
	// Table has the seq as its first column, and then the row's.
	Table Table
	// New makes a row of Table, and returns it with a pointer to the
	// capability's own row inside it.
	New func() Slot
}

// Slot holds one capability's row.
type Slot struct {
	Whole any // for Table
	Row   any // all but its seq, as the capability's row type
}

// Kind is a kind of record.
type Kind struct {
	Name string
	Uses []Use
}

// Carries reports whether the kind's records may have a capability.
func (k *Kind) Carries(c *Capability) bool {
	return slices.ContainsFunc(k.Uses, func(u Use) bool { return u.Capability == c })
}

// Use is a capability as one kind carries it.
type Use struct {
	*Capability
	Optional bool
}

// Record is the one record in flight. Reading or appending the next overwrites it.
type Record struct {
	data.Origin
	KindName string
	At       time.Time
	// Slots and Present have an entry for each of a Layout's capabilities.
	Slots   []Slot
	Present []bool
}

// Layout is the declared form of a history.
type Layout struct {
	Adopted      bool
	Header       string // the header table
	Position     string // its seq column
	Kinds        []*Kind
	Capabilities []*Capability
	// Tables is the header and then each capability's table, unless Adopted.
	Tables []*data.Shape
	// Sources names every table that is read, with its position column.
	Sources map[string]string
	Columns int // selected when every capability is read
	// Signature is what else decides how records are read, for stamps.
	Signature string
}

// NewRecord makes a Record with a place for each capability.
func (l *Layout) NewRecord() *Record {
	r := &Record{Slots: make([]Slot, len(l.Capabilities)), Present: make([]bool, len(l.Capabilities))}
	for i, c := range l.Capabilities {
		r.Slots[i] = c.New()
	}
	return r
}

// Stored is what a database holds of a history.
type Stored struct {
	// Tables lacks a declared table that has not been created yet.
	Tables     map[string]*backend.Table
	OtherKinds []string // catalogued, but not declared here
	Skipped    []int64
}

// Start is the position before every record.
const Start = math.MinInt64

// Span picks the records of a replay, and what to decode of them.
type Span struct {
	After, Through int64
	// Kinds and Capabilities say which of a Layout's are wanted. Nil wants all.
	Kinds, Capabilities []bool
}

// Stray is a capability row that belongs to no record, or to one whose kind
// does not carry that capability.
type Stray struct {
	Table string
	Seq   int64
	Kind  string // empty if there is no such record
}
