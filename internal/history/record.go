package history

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
)

// Start is the position before every record.
const Start = math.MinInt64

// Header is what every record has.
type Header struct {
	Seq  int64
	Kind string
	At   time.Time
}

// Record is a record that its holder owns: one to append, or one that a query returned.
type Record struct {
	Header Header
	Parts  []Part
}

// Part is one capability's share of a Record. The zero Part is nothing.
type Part struct {
	Capability *Capability
	Slot       Slot
}

// Current is the one record in flight through a pass. Reading or appending the next
// record overwrites it, so a replay allocates nothing for each.
type Current struct {
	Header Header
	Kind   uint16 // its place among the Layout's kinds
	// These have an entry for each of the Layout's capabilities. Values is what each slot
	// was decoded from.
	Slots   []Slot
	Values  [][]data.Value
	Present []bool
	// Means has what each of a slot's values stands for, where the database says more than its class.
	Means [][]data.Type
	// Decoded counts the rows that have been read into each slot.
	Decoded []int64
}

// Origin names the record as the writer of a row.
func (c *Current) Origin() data.Origin { return data.Origin{Seq: c.Header.Seq, Kind: c.Kind} }

// unpack sets the slot of a capability from its packed row.
func (c *Current) unpack(capability *Capability, slot int, packed []byte) error {
	c.Values[slot] = data.UnpackInto(c.Values[slot][:0], string(packed[seqBytes:]))
	return capability.Table.Codec.Decode(c.Slots[slot].Whole, 1, c.Values[slot])
}

// RecordError reports a record that could not be read, stored or folded. Callers see
// it as a capability.RecordError, which has the same fields.
type RecordError struct {
	Seq        int64
	Kind       string
	Projection string
	Table      string
	Column     string
	Err        error
}

// Blame makes a RecordError, which takes its table and column from a data.ValueError.
func Blame(record Header, err error) *RecordError {
	e := &RecordError{Seq: record.Seq, Kind: record.Kind, Err: err}
	if bad, ok := errors.AsType[*data.ValueError](err); ok {
		e.Table, e.Column, e.Err = bad.Table, bad.Column, bad.Err
	}
	return e
}

// BlameDuplicate blames a record for a key that a projection's table has already.
func BlameDuplicate(record Header, projection string, duplicate *data.DuplicateError) *RecordError {
	e := &RecordError{Seq: record.Seq, Kind: record.Kind, Projection: projection, Err: duplicate}
	e.Table = duplicate.Table.Name
	e.Column = strings.Join(duplicate.Table.KeyNames(), ", ")
	return e
}

func (e *RecordError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "record %d", e.Seq)
	if e.Kind != "" {
		fmt.Fprintf(&b, " (%s)", e.Kind)
	}
	if e.Projection != "" {
		b.WriteString(", projection " + e.Projection)
	}
	if e.Table != "" {
		b.WriteString(", table " + e.Table)
	}
	if e.Column != "" {
		b.WriteString(", column " + e.Column)
	}
	return b.String() + ": " + e.Err.Error()
}

func (e *RecordError) Unwrap() error { return e.Err }
