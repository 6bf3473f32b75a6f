package capability

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/typedtable"
)

// Query picks records. Its conditions all apply, and the zero Query is the whole
// history, in seq order.
type Query struct {
	// After keeps records with a greater seq.
	After int64
	// Through, unless zero, keeps records up to and including that seq.
	Through int64
	// Seqs, unless nil, keeps just these records, of which there may be 30,000.
	Seqs []int64
	// Kinds, unless empty, keeps records of these kinds.
	Kinds []*Kind
	// Where keeps the records that every Match finds. The first drives the read,
	// so it should be on an indexed column; the rest are checked row by row.
	Where []Match
	// Descending puts the latest record first.
	Descending bool
	// Limit is the most records to return. Zero is no limit.
	Limit int
}

// Match is a condition on records, from [Capability.Where] or [ListedIn]. The
// zero Match is no condition.
type Match struct{ matchBox }

type matchBox = link.Box[history.Match]

// ListedIn matches the records whose seq is in the seq column of a row of table
// that passes every filter. With a projection keyed by (agent, seq), a page of one
// agent's records is then one statement.
func ListedIn[K, R any](table *typedtable.Table[K, R], filters ...typedtable.Filter) Match {
	return Match{link.Hide(history.Match{Table: link.Open(table).Table, Filters: openFilters(filters)})}
}

// openFilters returns the filters that are conditions.
func openFilters(filters []typedtable.Filter) []table.Filter {
	var opened []table.Filter
	for _, f := range filters {
		if filter := link.Open(f); filter.Op != "" {
			opened = append(opened, filter)
		}
	}
	return opened
}
