package history

import (
	"errors"
	"slices"
	"strconv"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// This file asks whether a query picks any record at all, as the condition of an append does.

// Probe is a query that is ready to be run for its first record.
type Probe struct {
	statement *statement
	upcast    []upcastMatch
}

// NewProbe checks a query, and readies it. It selects only the capabilities that an upcaster needs.
func (r Reader) NewProbe(q Query) (*Probe, error) {
	layout := r.History.Layout()
	wanted := make([]bool, len(layout.Capabilities))
	if slices.ContainsFunc(q.Where, layout.isUpcastMatch) {
		wanted = layout.withOldKinds(Span{Capabilities: wanted}).Capabilities
	}
	s, upcast, err := r.newQuery(q, wanted)
	return &Probe{statement: s, upcast: upcast}, err
}

// QueueProbes queues some probes of an own history. Once they are sent, it calls picked for each one that
// picks a record, or that meets one which cannot be upcast.
func (r Reader) QueueProbes(probes []*Probe, picked func(i int, record Header, unreadable error)) error {
	queries := make([]backend.Query, len(probes))
	for i, p := range probes {
		queries[i] = backend.Query{SQL: p.statement.sql(), Args: p.statement.args}
		if len(p.upcast) == 0 {
			queries[i].SQL += " LIMIT " + strconv.Itoa(len(r.Stored.Skipped)+1)
		}
	}
	return r.DB.Queue(queries, func(i int, rows data.Rows) error {
		record, found, err := probes[i].first(r.withoutSkipped(rows))
		if _, isBad := errors.AsType[*RecordError](err); found || isBad {
			picked(i, record, err)
			return nil
		}
		return err
	})
}

func (p *Probe) first(rows data.Rows) (_ Header, found bool, err error) {
	if len(p.upcast) == 0 {
		row, err := backend.First(rows)
		if row == nil {
			return Header{}, false, err
		}
		return Header{Seq: row[seqColumn].Int, Kind: row[kindColumn].Text}, true, nil
	}
	current := p.statement.layout.NewCurrent()
	err = p.statement.decodeAll(rows, current, func(row []data.Value) error {
		if allFind(p.upcast, row, current) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return current.Header, true, nil
	}
	return Header{}, false, err
}

// Condition is a query as far as it can be judged in memory.
type Condition struct {
	query   Query
	layout  *Layout
	matches []rowMatch
}

// NewCondition checks a query's filters on capabilities. It passes over its listings.
func (l *Layout) NewCondition(q Query) (*Condition, error) {
	c := &Condition{query: q, layout: l}
	for _, m := range q.Where {
		if l.Slot(m.Capability) < 0 {
			continue
		}
		match, err := l.newRowMatch(m)
		if err != nil {
			return nil, err
		}
		c.matches = append(c.matches, match)
	}
	return c, nil
}

// MayPick is false only if the query cannot pick the record in flight, which has all its capabilities.
func (c *Condition) MayPick(stored Header, current *Current) bool {
	q := &c.query
	switch {
	case stored.Seq <= q.After || stored.Seq > q.Through || q.Seqs != nil && !slices.Contains(q.Seqs, stored.Seq):
		return false
	case stored.Kind != current.Header.Kind:
		return true // It has been upcast, so its stored rows are no longer at hand.
	case len(q.Kinds) > 0 && !slices.Contains(q.Kinds, c.layout.Kinds[current.Kind]):
		return false
	}
	return !slices.ContainsFunc(c.matches, func(m rowMatch) bool { return !m.passes(current) })
}

// rowMatch is a Match on a capability, as it is applied in memory.
type rowMatch struct {
	slot    int
	matcher func(row []data.Value) bool
	row     []data.Value // is used again for each record
}

func (l *Layout) newRowMatch(m Match) (rowMatch, error) {
	matcher, err := m.Table.Matcher(m.Filters)
	return rowMatch{slot: l.Slot(m.Capability), matcher: matcher, row: make([]data.Value, 1, len(m.Table.Shape.Columns))}, err
}

func (m rowMatch) passes(current *Current) bool {
	m.row[0] = data.Int(current.Header.Seq)
	return current.Present[m.slot] && m.matcher(append(m.row, current.Values[m.slot]...))
}
