package replay

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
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
	// Source is where an external table's expected rows came from. It is empty for handlers.
	Source Source `json:"source,omitempty"`
	// Damage is the shape of all the differences. It is nil if no row differs.
	Damage *Damage `json:"damage,omitempty"`
	// Checkpoint is nil unless the table is external.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// PerhapsAhead is how many of the keys that differ have [Diff].PerhapsAhead.
	PerhapsAhead int64 `json:"perhaps_ahead,omitempty"`
	// Patch is nil unless a patch was written and the table is external.
	Patch *TablePatch `json:"patch,omitempty"`
}

// Source is something other than handlers that says which rows a table should have.
type Source string

// The sources. A table that a query supplies, or only a copy, is of no projection.
const (
	SourceWorker Source = "worker"
	SourceQuery  Source = "query"
	SourceCopy   Source = "copy"
)

// Checkpoint is how far another program says that it has folded the log into a table.
type Checkpoint struct {
	State CheckpointState `json:"state"`
	// Seq is the last record that it has folded, or 0 if the checkpoint is missing.
	Seq int64 `json:"seq"`
	// Lag is how many records come after that.
	Lag int64 `json:"lag"`
}

// CheckpointState says what became of the query for a [Checkpoint].
type CheckpointState string

// The states of a checkpoint. If it is missing or past the head, the comparison has a warning and
// a patch leaves the table alone.
const (
	CheckpointFound CheckpointState = "found"
	// CheckpointUndeclared means that the table has no such query, and so was compared at the head.
	CheckpointUndeclared CheckpointState = "undeclared"
	CheckpointMissing    CheckpointState = "missing"
	CheckpointPastHead   CheckpointState = "past_head"
)

// TablePatch is what a patch does to one table.
type TablePatch struct {
	// Mended is how many keys it puts right, and Left is how many it has no safe statement for.
	Mended int64 `json:"mended"`
	Left   int64 `json:"left"`
	// Reasons is the first of those that it leaves, in key order. The patch itself names them all.
	Reasons []LeftRow `json:"reasons"`
	// Triggers names those that it fires.
	Triggers []string `json:"triggers"`
}

// LeftRow is a key that a patch leaves alone, and why.
type LeftRow struct {
	Key    Row    `json:"key"`
	Reason string `json:"reason"`
}

// Damage says where in history a table's differences fall, and in which columns.
type Damage struct {
	// First and Last are the earliest and the latest of the records that wrote or removed a key
	// which differs. They are nil if no record did.
	First *Moment `json:"first"`
	Last  *Moment `json:"last"`
	// Columns counts, for each column, the changed rows in which it differs.
	Columns map[string]int64 `json:"columns"`
	// Paths does so for the first 1,000 places at which JSON documents differ, with [*] for any index.
	Paths map[string]int64 `json:"paths,omitempty"`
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
	// Untraced says that the table's source does not tell which record that was, so Seq is 0.
	Untraced bool `json:"untraced,omitempty"`
	// Paths has the places inside those columns' JSON documents at which they differ.
	Paths []PathDiff `json:"paths,omitempty"`
	// Blame gives, for each of those columns and paths, the record that last changed it.
	Blame map[string]int64 `json:"blame,omitempty"`
	// PerhapsAhead says that a record after an external table's checkpoint writes the key, or that its
	// query gives another row at the head. The row may then be right, if its program saves the checkpoint only now and then.
	PerhapsAhead bool `json:"perhaps_ahead,omitempty"`
	// TimeColumns names the columns whose cells count microseconds since 1970.
	TimeColumns []string `json:"-"`
}

// PathDiff is a place in a JSON document, such as data.lines[2].sku, with the value that each side
// has there. A side that has none is nil.
type PathDiff struct {
	Path     string          `json:"path"`
	Stored   json.RawMessage `json:"stored,omitempty"`
	Expected json.RawMessage `json:"expected,omitempty"`
}

// String renders the difference as one printable line.
func (d Diff) String() string {
	times := d.TimeColumns
	switch {
	case d.Stored == nil:
		return "missing  " + d.Expected.Describe(times) + d.describeOrigin()
	case d.Expected == nil:
		return "extra    " + d.Stored.Describe(times) + d.describeOrigin()
	}
	const most = 10
	changes := d.describeChanges()
	if more := len(changes) - most; more > 0 {
		changes = append(changes[:most], fmt.Sprintf("and %d more", more))
	}
	return "changed  " + d.Key.Describe(times) + ": " + strings.Join(changes, "; ") + d.describeOrigin()
}

// describeOrigin returns the remarks that end the line, if there are any.
func (d Diff) describeOrigin() string {
	var remarks []string
	switch {
	case d.Untraced:
	case d.Expected != nil:
		remarks = append(remarks, fmt.Sprint("expected from record ", d.Seq))
	case d.Seq == 0:
		remarks = append(remarks, "no record wrote it")
	default:
		remarks = append(remarks, fmt.Sprint("removed by record ", d.Seq))
	}
	if d.PerhapsAhead {
		remarks = append(remarks, "perhaps ahead of the checkpoint")
	}
	if remarks == nil {
		return ""
	}
	return "  (" + strings.Join(remarks, "; ") + ")"
}

// describeChanges gives a document's paths in place of its column.
func (d Diff) describeChanges() (changes []string) {
	add := func(place, stored, expected string) {
		change := place + " is " + stored + ", should be " + expected
		if seq, isKnown := d.Blame[place]; isKnown && seq != d.Seq {
			change += fmt.Sprintf(" since record %d", seq)
		}
		changes = append(changes, change)
	}
	for _, name := range d.Columns {
		paths := slices.DeleteFunc(slices.Clone(d.Paths), func(p PathDiff) bool { return !document.IsInside(p.Path, name) })
		if len(paths) == 0 {
			add(name, d.showUnlike(d.Stored, name), d.showUnlike(d.Expected, name))
		}
		for _, p := range paths {
			stored, expected := document.ShowBoth(string(p.Stored), string(p.Expected))
			add(p.Path, stored, expected)
		}
	}
	return changes
}

// showUnlike shows one side's value. It gives a real its point if the other side has the same number as an integer.
func (d Diff) showUnlike(side Row, column string) string {
	shown := side.Show(column, d.TimeColumns)
	isReal := func(c Cell) bool { return c.Column == column && data.FromDriver(c.Value).Class == data.ClassReal }
	if d.Stored.Show(column, nil) == d.Expected.Show(column, nil) && slices.ContainsFunc(side, isReal) {
		return shown + ".0"
	}
	return shown
}

// Problem is something wrong with a table, beyond its rows.
type Problem struct {
	Code   ProblemCode `json:"code"`
	Detail string      `json:"detail"`
}

// ProblemCode is the kind of a [Problem].
type ProblemCode string

// The kinds of problem. In refold's own tables a rebuild repairs all but CorruptTable, where even DROP may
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
	// Lagging means that the table is not known to be within [CompareOptions].MaxLag of the head.
	Lagging ProblemCode = "lagging"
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
