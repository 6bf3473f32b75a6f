package capability

import (
	"time"

	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
)

// Header is what every record has.
type Header struct {
	// Seq is the record's place in history. It rises, and may have gaps. Leave it
	// zero in a new record to take the next.
	Seq int64
	// Kind is the name of its kind.
	Kind string
	// At is its time, in UTC and to the microsecond. Leave it zero in a new record
	// for the time of the append. It is zero in an adopted log with no times.
	At time.Time
}

// Record is one entry of a history. [Capability.Of] reads its parts.
type Record struct {
	Header
	partsBox
}

type partsBox = link.Box[[]history.Part]

// Part is one capability's share of a record. The zero Part is nothing, for an
// optional capability that a record lacks.
type Part struct{ partBox }

type partBox = link.Box[history.Part]

// RecordError reports a record that could not be read, stored or folded. Fields
// that do not apply are empty.
type RecordError struct {
	Seq        int64
	Kind       string
	Projection string
	Table      string
	Column     string
	Err        error
}

// Error names the record, the place and the cause.
func (e *RecordError) Error() string { return (*history.RecordError)(e).Error() }

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }
