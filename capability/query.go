package capability

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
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
type Match struct {
	capability *link.Capability // nil for a listing
	table      link.Table
	filters    []link.Filter
}

// ListedIn matches the records whose seq is in the seq column of a row of table
// that passes every filter. With a projection keyed by (agent, seq), a page of one
// agent's records is then one statement.
func ListedIn[K, R any](table *typedtable.Table[K, R], filters ...typedtable.Filter) Match {
	return match(nil, link.Open(table), filters)
}

func match(c *link.Capability, table link.Table, filters []typedtable.Filter) Match {
	m := Match{capability: c, table: table}
	for _, f := range filters {
		if f := link.Open(f); f.Op != "" {
			m.filters = append(m.filters, f)
		}
	}
	if c != nil && len(m.filters) == 0 {
		return Match{}
	}
	return m
}

// Listings names the tables that a query reads beside history's.
func (*history) Listings(q Query) (tables []string) {
	for _, m := range q.Where {
		if m.table != nil && m.capability == nil {
			tables = append(tables, m.table.Shape().Name)
		}
	}
	return tables
}

// unique reports whether the match finds each seq at most once.
func (m Match) unique() bool {
	return m.capability != nil || !slices.ContainsFunc(m.table.Shape().KeyNames(), func(key string) bool {
		return key != "seq" && !slices.ContainsFunc(m.filters, func(f link.Filter) bool { return f.Column == key && f.Op == "=" })
	})
}

// narrow adds a query's conditions to a statement.
func (s *statement) narrow(q Query) error {
	for i, m := range q.Where {
		if m.table == nil {
			continue
		}
		if err := s.match(m, "m"+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	if q.Seqs != nil {
		seqs := make([]data.Value, len(q.Seqs))
		for i, seq := range q.Seqs {
			seqs[i] = data.Int(seq)
		}
		s.in(s.seq(), "IN", seqs)
	}
	var names []string
	for _, k := range q.Kinds {
		if declared := s.kinds[k.Name()]; declared == nil || declared.Kind != link.Open(k) {
			return fmt.Errorf("the schema does not list kind %s", k.Name())
		}
		names = append(names, k.Name())
	}
	if len(names) == 1 && s.driver == "" && q.Seqs == nil {
		s.where = append(s.where, s.kind()+" = "+s.args.Add(data.Text(names[0])))
	} else if len(names) > 0 {
		s.in(s.kind()+" || ''", "IN", backend.Texts(names)) // not by the index, which would need a sort
	}
	if q.Limit < 0 {
		return fmt.Errorf("the limit %d is negative; use 0 for none", q.Limit)
	}
	s.descending = q.Descending
	return nil
}

func (s *statement) match(m Match, alias string) error {
	table, position := m.table.Shape().Name, "seq"
	if m.capability != nil {
		c := slices.Index(s.layout.Capabilities, m.capability)
		switch {
		case c < 0:
			return fmt.Errorf("no kind in the schema carries capability %s", m.capability.Name)
		case m.capability.Source == link.Payload:
			return errors.New("a payload cannot be filtered; declare the column with Columns, or project it")
		case m.capability.Source == link.HeaderColumns:
			alias = "h"
		}
		table, position = s.sources[c].table, s.sources[c].position
	} else if m.table.Shape().Index(position) < 0 {
		return fmt.Errorf("%s has no seq column, so it lists no records", table)
	}
	conditions, err := m.table.Conditions(alias, m.filters, &s.args)
	from, seq := backend.Quote(table)+" "+alias, alias+"."+backend.Quote(position)
	switch {
	case alias == "h":
		s.where = append(s.where, conditions...)
	case !m.unique():
		s.where = append(s.where, s.seq()+" IN (SELECT "+seq+" FROM "+from+where(conditions)+")")
	case s.driver == "":
		s.driver, s.driverSeq = from, seq
		s.where = append(append(s.where, conditions...), s.seq()+" = "+seq)
	default:
		s.where = append(s.where, "(SELECT 1 FROM "+from+where(append(conditions, seq+" = "+s.seq()))+") = 1")
	}
	return err
}
