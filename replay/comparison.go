package replay

import (
	"fmt"
	"strings"
	"time"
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
	// Warnings is whatever else a person should know, such as a handled kind that never occurs.
	Warnings []string `json:"warnings"`
	// Start is the seq of the first record that was read, or 0.
	Start int64 `json:"start"`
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
	// External says that another program maintains the table, so that no rebuild writes it.
	External bool `json:"external,omitempty"`
	// Damage is the shape of all the differences. It is nil if no row differs.
	Damage *Damage `json:"damage,omitempty"`
}

// Damage says where in history a table's differences fall, and in which columns.
type Damage struct {
	// First and Last are the earliest and the latest of the records that wrote or removed a key
	// which differs. They are nil if no record did.
	First *Moment `json:"first"`
	Last  *Moment `json:"last"`
	// Columns counts, for each column, the changed rows in which it differs.
	Columns map[string]int64 `json:"columns"`
	// Spread divides the seqs from the comparison's Start to its Head into at most 100 equal parts,
	// and counts the differences whose record is in each.
	Spread []int64 `json:"spread"`
}

// Moment is a record's place in history, and its time if the log has times.
type Moment struct {
	Seq int64     `json:"seq"`
	At  time.Time `json:"ts,omitzero"`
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
	// TimeColumns names the columns whose cells count microseconds since 1970.
	TimeColumns []string `json:"-"`
}

// String renders the difference as one printable line.
func (d Diff) String() string {
	times := d.TimeColumns
	switch {
	case d.Stored == nil:
		return fmt.Sprintf("missing  %s  (expected from record %d)", d.Expected.Describe(times), d.Seq)
	case d.Expected == nil && d.Seq == 0:
		return fmt.Sprintf("extra    %s  (no record wrote it)", d.Stored.Describe(times))
	case d.Expected == nil:
		return fmt.Sprintf("extra    %s  (removed by record %d)", d.Stored.Describe(times), d.Seq)
	}
	var changes []string
	for _, name := range d.Columns {
		changes = append(changes, name+" is "+d.Stored.Show(name, times)+", should be "+d.Expected.Show(name, times))
	}
	return fmt.Sprintf("changed  %s: %s  (expected from record %d)", d.Key.Describe(times), strings.Join(changes, "; "), d.Seq)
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
	// BadPosition means that the table's projection has no position, or one that history does not have.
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
