package replay

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/refold/refold/internal/data"
)

// Comparison is how stored rows differ from a replay of history.
type Comparison struct {
	// Equal is set if no table differs, there is no problem, and history has no strays.
	// A projection that is behind, or has another stamp, may still be equal.
	Equal bool `json:"equal"`
	// Records is how many records were read, and Head the last seq.
	Records int64 `json:"records"`
	Head    int64 `json:"head"`
	// Projections is the state of those compared. Each was compared at its own
	// position, so lag is not drift.
	Projections []ProjectionStatus `json:"projections"`
	Tables      []TableComparison  `json:"tables"`
	// Strays shows that history itself is inconsistent, which no rebuild repairs.
	Strays []Stray `json:"strays"`
	// Skipped is the records that the replay passed over.
	Skipped []int64 `json:"skipped"`
	// UnknownKinds is those that it passed over because this build lacks their kinds.
	UnknownKinds []KindCount `json:"unknown_kinds"`
	// Problems is what is wrong with history's tables. Any rebuild repairs it.
	Problems []Problem `json:"problems"`
	// Warnings names what projections expect of an adopted log, and it never has.
	Warnings []string `json:"warnings"`
}

// TableComparison is how one table differs from the Rows that it should have.
type TableComparison struct {
	TableReport
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Diffs is the first differences, in key order.
	Diffs    []Diff    `json:"diffs"`
	Problems []Problem `json:"problems"`
}

// Equal reports whether the table is as it should be.
func (t TableComparison) Equal() bool {
	return t.Missing+t.Extra+t.Changed == 0 && len(t.Problems) == 0
}

// Diff is one row that differs.
type Diff struct {
	Key Row `json:"key"`
	// Stored is nil if the row is missing, and Expected is nil if it is extra.
	Stored   Row `json:"stored"`
	Expected Row `json:"expected"`
	// Columns names those that differ in a changed row.
	Columns []string `json:"columns"`
	// Seq is the record that last wrote or removed the key in the replay, or 0 if
	// none did.
	Seq int64 `json:"seq"`
}

// String renders the difference as one printable line.
func (d Diff) String() string {
	switch {
	case d.Stored == nil:
		return fmt.Sprintf("missing  %s  (expected from record %d)", d.Expected, d.Seq)
	case d.Expected == nil && d.Seq == 0:
		return fmt.Sprintf("extra    %s  (no record wrote it)", d.Stored)
	case d.Expected == nil:
		return fmt.Sprintf("extra    %s  (removed by record %d)", d.Stored, d.Seq)
	}
	var changes []string
	for _, name := range d.Columns {
		changes = append(changes, name+" is "+d.Stored.value(name)+", should be "+d.Expected.value(name))
	}
	return fmt.Sprintf("changed  %s: %s  (expected from record %d)", d.Key, strings.Join(changes, "; "), d.Seq)
}

// Row is a row's columns, in order. Its JSON form is an object.
type Row []Cell

// Cell is one column of a row.
type Cell struct {
	Column string
	// Value is as the database holds it: nil, an int64, a float64, a string or a []byte.
	// A native time is RFC 3339 text.
	Value any
}

func (r Row) value(column string) string {
	for _, c := range r {
		if c.Column == column {
			return data.FromDriver(c.Value).String()
		}
	}
	return "absent"
}

// String renders the row as name=value pairs, printable and with long values cut.
func (r Row) String() string {
	pairs := make([]string, len(r))
	for i, c := range r {
		pairs[i] = c.Column + "=" + data.FromDriver(c.Value).String()
	}
	return strings.Join(pairs, " ")
}

// MarshalJSON writes an object, or null for a nil Row. Bytes are base64, and a
// number that JSON lacks is a string such as "+Inf".
func (r Row) MarshalJSON() ([]byte, error) {
	if r == nil {
		return []byte("null"), nil
	}
	members := make([]string, len(r))
	for i, c := range r {
		if x, ok := c.Value.(float64); ok && (math.IsInf(x, 0) || math.IsNaN(x)) {
			c.Value = data.Real(x).String()
		}
		name, err := json.Marshal(c.Column)
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(c.Value)
		if err != nil {
			return nil, err
		}
		members[i] = string(name) + ":" + string(value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// Problem is something wrong with a table, beyond its rows.
type Problem struct {
	Code   ProblemCode `json:"code"`
	Detail string      `json:"detail"`
}

// ProblemCode is the kind of a [Problem].
type ProblemCode string

// The kinds of problem. A rebuild repairs all but CorruptTable, where even DROP may
// fail and [Store.Copy] is the repair.
const (
	MissingTable ProblemCode = "missing_table"
	ChangedShape ProblemCode = "changed_shape"
	MissingIndex ProblemCode = "missing_index"
	CorruptIndex ProblemCode = "corrupt_index"
	WrongType    ProblemCode = "wrong_type"
	CorruptTable ProblemCode = "corrupt_table"
	// BadPosition means that the table's projection has no position, or one that history does not.
	BadPosition ProblemCode = "bad_position"
	// UnguardedHistory means that a table of history no longer refuses updates and deletes.
	UnguardedHistory ProblemCode = "unguarded_history"
)

// Stray is a row of a capability's Table that belongs to no record or, if Kind is
// set, to a record of a kind that does not carry that capability.
type Stray struct {
	Table string `json:"table"`
	Seq   int64  `json:"seq"`
	Kind  string `json:"kind"`
}
