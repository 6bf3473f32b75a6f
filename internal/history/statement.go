package history

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// statement builds every SELECT of history: the header, under the alias h, LEFT JOINed
// to the wanted capability tables, in seq order.
type statement struct {
	db      backend.Dialect
	history History
	layout  *Layout
	stored  *Stored

	columns, joins, conditions []string
	joinedSeqs                 []string // the position in each of the joins
	args                       backend.Args
	selections                 []selection // one for each of the layout's capabilities
	// driver is the filtered table that the read starts from. Starting from the
	// header instead would scan it, or sort.
	driver, driverSeq string
	descending        bool
	skipsJoins        bool   // see seqOfCarriers
	union             string // the SELECTs that come before this one, if any do
	timeFormat        TimeFormat
}

// The header's columns come first in every row of a result.
const (
	seqColumn = iota
	kindColumn
	timeColumn
	headerColumns
)

// selection is where a capability is in a row of the result.
type selection struct {
	wanted     bool
	first, end int
	means      []data.Type // for each of those columns
	// marker is a column that is NULL if the record has no such row, or else one of
	// alwaysThere and neverThere.
	marker int
}

const (
	alwaysThere = -1
	neverThere  = -2
)

func (s selection) presentIn(row []data.Value) bool {
	if s.marker < 0 {
		return s.marker == alwaysThere
	}
	return row[s.marker].Class != data.ClassNull
}

// newStatement starts a statement that selects only the header.
func (r Reader) newStatement() *statement {
	layout := r.History.Layout()
	s := &statement{db: r.DB, history: r.History, layout: layout, stored: r.Stored}
	s.selections = make([]selection, len(layout.Capabilities))
	table := r.Stored.Tables[layout.Header.Name]
	s.columns = []string{r.History.selectColumn(table, "h", layout.Header.Position), r.History.kindExpression(), "NULL"}
	if layout.Header.Time != "" {
		s.columns[timeColumn] = r.History.selectColumn(table, "h", layout.Header.Time)
		s.timeFormat = layout.Header.TimeFormat
		if column, _ := table.Column(layout.Header.Time); column.Means == data.TypeTimestamp {
			s.timeFormat = UnixMicros
		}
	}
	return s
}

// selectCapabilities selects the wanted capabilities, or all of them if wanted is nil.
func (s *statement) selectCapabilities(wanted []bool) {
	for slot := range s.selections {
		if wanted == nil || wanted[slot] {
			s.selections[slot] = s.selectCapability(slot)
		}
	}
}

// selectCapability adds a capability's columns. A table or a column that a newer build
// declares, and has not created yet, reads as absent or as its default.
func (s *statement) selectCapability(slot int) selection {
	at := s.layout.locations[slot]
	table := s.stored.Tables[at.table]
	if table == nil {
		return selection{wanted: true, marker: neverThere}
	}
	if s.layout.Capabilities[slot].Source == Payload {
		return s.selectPayload(table, at.columns[0].Name)
	}

	alias, joined := "h", at.position != ""
	if joined {
		alias = "c" + strconv.Itoa(slot)
		seq := alias + "." + backend.Quote(at.position)
		s.joins = append(s.joins, " LEFT JOIN "+backend.Quote(at.table)+" "+alias+" ON "+seq+" = "+s.seqOfCarriers(slot))
		s.joinedSeqs = append(s.joinedSeqs, seq)
	}
	selected := selection{wanted: true, first: len(s.columns), end: len(s.columns) + len(at.columns), marker: alwaysThere}
	for _, column := range at.columns {
		stored, exists := table.Column(column.Name)
		selected.means = append(selected.means, stored.Means)
		if !exists {
			s.columns = append(s.columns, "CAST("+backend.Literal(column)+" AS "+table.TypeName(column.Type)+")")
			continue
		}
		// A column that cannot be NULL shows for free whether the join found a row.
		if joined && !stored.Nullable && selected.marker == alwaysThere {
			selected.marker = len(s.columns)
		}
		s.columns = append(s.columns, s.history.selectColumn(table, alias, column.Name))
	}
	if joined && selected.marker == alwaysThere {
		selected.marker = len(s.columns)
		s.columns = append(s.columns, s.history.selectColumn(table, alias, at.position))
	}
	return selected
}

// seqOfCarriers renders the position to look for in a capability's table. If only a kind or two carry it, that is
// NULL for the others, which spares a nested loop its search. A longer list would cost as much as the search.
func (s *statement) seqOfCarriers(slot int) string {
	var carriers []string
	for name, kind := range s.layout.kinds {
		if slices.Contains(kind.slots, slot) {
			carriers = append(carriers, backend.Literal(data.Column{Type: data.TypeText, Default: &name}))
		}
	}
	if !s.skipsJoins || len(carriers) > 2 || len(carriers) == len(s.layout.kinds) {
		return s.seq()
	}
	slices.Sort(carriers)
	return "CASE WHEN " + s.history.kindExpression() + " IN (" + strings.Join(carriers, ", ") + ") THEN " + s.seq() + " END"
}

// selectPayload selects a payload column once, however many kinds decode it.
func (s *statement) selectPayload(table *backend.Table, name string) selection {
	column := s.history.selectColumn(table, "h", name)
	if !slices.Contains(s.columns, column) {
		s.columns = append(s.columns, column)
	}
	i := slices.Index(s.columns, column)
	return selection{wanted: true, first: i, end: i + 1, marker: i}
}

func (s *statement) keep(conditions ...string) { s.conditions = append(s.conditions, conditions...) }

// keepSeqs keeps the records after one seq and through another.
func (s *statement) keepSeqs(after, through int64) {
	s.keepAfter(after)
	s.keepBound(" <= " + s.history.seqParameter(through, &s.args))
}

func (s *statement) keepAfter(after int64) {
	if after != Start {
		s.keepBound(" > " + s.history.seqParameter(after, &s.args))
	}
}

// keepBound gives the joined tables a bound too, if they need it. Each page of history would otherwise cost as much as all before it.
func (s *statement) keepBound(bound string) {
	s.keep(s.orderingSeq() + bound)
	if s.driver != "" || !s.db.MergesJoins() {
		return
	}
	for i, seq := range s.joinedSeqs {
		s.joins[i] += " AND " + seq + bound
	}
}

// keepKinds keeps the wanted kinds, or all declared ones if wanted is nil.
func (s *statement) keepKinds(wanted []bool) {
	var kept []string
	left := slices.Clone(s.stored.OtherKinds)
	for i, kind := range s.layout.Kinds {
		if wanted == nil || wanted[i] {
			kept = append(kept, kind.Name)
		} else {
			left = append(left, kind.Name)
		}
	}
	if condition, needed := s.history.kindCondition(kept, left, &s.args); needed {
		s.keep(condition)
	}
}

func leaveOutKinds(h History, kinds []string, args *backend.Args) (condition string, needed bool) {
	if len(kinds) == 0 {
		return "", false
	}
	return h.kindExpression() + " NOT IN (" + args.Add(backend.Texts(kinds)...) + ")", true
}

// seq renders the header's position.
func (s *statement) seq() string { return "h." + backend.Quote(s.layout.Header.Position) }

// orderingSeq renders the position in the table that the read starts from.
func (s *statement) orderingSeq() string { return cmp.Or(s.driverSeq, s.seq()) }

func (s *statement) from() string {
	tables := s.layout.from(s.layout.Header.Name) + " h"
	if s.driver != "" {
		tables = s.driver + " CROSS JOIN " + tables
	}
	return " FROM " + tables + strings.Join(s.joins, "") + backend.Where(s.conditions)
}

// unionWith returns a new statement, whose result also has this one's rows.
func (s *statement) unionWith(next *statement) *statement {
	next.union = s.unordered() + " UNION ALL "
	next.args = s.args
	return next
}

func (s *statement) unordered() string {
	return s.union + "SELECT " + strings.Join(s.columns, ", ") + s.from()
}

func (s *statement) sql() string {
	order := s.orderingSeq()
	if s.union != "" {
		order = "1"
	}
	if s.descending {
		order += " DESC"
	}
	return s.unordered() + " ORDER BY " + order
}
