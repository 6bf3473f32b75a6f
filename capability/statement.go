package capability

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// statement builds every SELECT of history: the header, LEFT JOINed to the wanted
// capability tables, in seq order.
type statement struct {
	*history
	stored *link.Stored

	columns, joins, where []string
	args                  backend.Args
	places                []place // one for each of the layout's capabilities
	// driver is the filtered table that the read starts from. Starting from the
	// header instead would scan it, or sort.
	driver, driverSeq string
	descending        bool
}

// place is where a capability is in a row of the result.
type place struct {
	wanted     bool
	first, end int
	marker     int // a column that is NULL if the record has no such row
}

const (
	seqColumn = iota
	kindColumn
	timeColumn

	alwaysThere = -1 // as a marker
	neverThere  = -2
)

// selecting starts a statement for the wanted capabilities, or for all if nil.
func (h *history) selecting(stored *link.Stored, wanted []bool) *statement {
	s := &statement{history: h, stored: stored, places: make([]place, len(h.sources))}
	s.columns = []string{h.column("h", h.log.Position), h.kind(), "NULL"}
	if h.log.Time != "" {
		s.columns[timeColumn] = h.column("h", h.log.Time)
	}
	for c := range h.sources {
		if wanted == nil || wanted[c] {
			s.places[c] = s.add(c)
		}
	}
	return s
}

// add selects a capability. A table or a column that a newer build declares, and
// has not created yet, reads as absent or as its default.
func (s *statement) add(c int) place {
	src, alias := s.sources[c], "h"
	table := s.stored.Tables[src.table]
	p := place{wanted: true, first: len(s.columns), marker: alwaysThere}
	if table == nil {
		p.marker = neverThere
		return p
	}
	if src.position != "" {
		alias = "c" + strconv.Itoa(c)
		s.joins = append(s.joins, " LEFT JOIN "+backend.Quote(src.table)+" "+alias+" ON "+alias+"."+backend.Quote(src.position)+" = "+s.seq())
	}
	if s.layout.Capabilities[c].Source == link.Payload { // many kinds share one column
		column := s.column(alias, src.columns[0].Name)
		if !slices.Contains(s.columns, column) {
			s.columns = append(s.columns, column)
		}
		p.first = slices.Index(s.columns, column)
		p.end, p.marker = p.first+1, p.first
		return p
	}
	for _, column := range src.columns {
		stored, exists := table.Column(column.Name)
		if !exists {
			s.columns = append(s.columns, backend.Literal(column))
			continue
		}
		if src.position != "" && !stored.Nullable && p.marker == alwaysThere {
			p.marker = len(s.columns)
		}
		s.columns = append(s.columns, s.column(alias, column.Name))
	}
	if p.end = len(s.columns); src.position != "" && p.marker == alwaysThere {
		p.marker, s.columns = p.end, append(s.columns, s.column(alias, src.position))
	}
	return p
}

// within keeps the records of a span, less those that every read passes over.
func (s *statement) within(span link.Span) {
	seq := cmp.Or(s.driverSeq, s.seq())
	if span.After != link.Start {
		s.where = append(s.where, seq+" > "+s.args.Add(data.Int(span.After)))
	}
	s.where = append(s.where, seq+" <= "+s.args.Add(data.Int(span.Through)))
	if len(s.stored.Skipped) > 0 {
		var skipped []string
		for _, n := range s.stored.Skipped {
			skipped = append(skipped, strconv.FormatInt(n, 10))
		}
		s.where = append(s.where, seq+" NOT IN ("+strings.Join(skipped, ", ")+")")
	}
	// Naming the kinds to leave out lets an unknown one through, to be refused.
	var wanted []string
	unwanted := slices.Clone(s.stored.OtherKinds)
	for i, k := range s.layout.Kinds {
		if span.Kinds == nil || span.Kinds[i] {
			wanted = append(wanted, k.Name)
		} else {
			unwanted = append(unwanted, k.Name)
		}
	}
	if s.log.IgnoreUndeclared {
		s.in(s.kind(), "IN", backend.Texts(wanted))
	} else if len(unwanted) > 0 {
		s.in(s.kind(), "NOT IN", backend.Texts(unwanted))
	}
}

func (s *statement) in(column, op string, values []data.Value) {
	if len(values) == 0 {
		s.where = append(s.where, "FALSE")
		return
	}
	s.where = append(s.where, column+" "+op+" ("+s.args.Add(values...)+")")
}

func where(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

func (s *statement) from() string {
	header := backend.Quote(s.log.Table) + " h"
	if s.driver != "" {
		header = s.driver + " CROSS JOIN " + header
	}
	return " FROM " + header + strings.Join(s.joins, "") + where(s.where)
}

func (s *statement) sql() string {
	sql := "SELECT " + strings.Join(s.columns, ", ") + s.from() + " ORDER BY " + cmp.Or(s.driverSeq, s.seq())
	if s.descending {
		return sql + " DESC"
	}
	return sql
}

// Count returns how many records a span holds.
func (h *history) Count(q backend.Querier, stored *link.Stored, span link.Span) (int64, error) {
	s := statement{history: h, stored: stored}
	s.within(span)
	row, err := backend.First(q.Stream("SELECT count(*)"+s.from(), s.args...))
	if err != nil {
		return 0, err
	}
	return row[0].Int, nil
}

// Strays lists up to limit rows of each capability table that belong to no
// record, or to one whose kind does not carry that capability. carriers gives, for
// each table, the catalogued kinds that carry it.
func (h *history) Strays(q backend.Querier, stored *link.Stored, carriers map[string][]string, limit int) ([]link.Stray, error) {
	var strays []link.Stray
	for _, table := range slices.Sorted(maps.Keys(carriers)) {
		s := statement{history: h, stored: stored}
		s.in("coalesce(h.kind, '')", "NOT IN", backend.Texts(carriers[table]))
		sql := "SELECT c.seq, h.kind FROM " + backend.Quote(table) + " c LEFT JOIN " + backend.Quote(h.log.Table) + " h ON h.seq = c.seq" +
			where(s.where) + " ORDER BY c.seq LIMIT " + strconv.Itoa(limit+len(stored.Skipped))
		found := 0
		for row, err := range q.Stream(sql, s.args...) {
			if err != nil {
				return nil, err
			}
			if found < limit && !slices.Contains(stored.Skipped, row[0].Int) {
				strays, found = append(strays, link.Stray{Table: table, Seq: row[0].Int, Kind: row[1].Text}), found+1
			}
		}
	}
	return strays, nil
}
