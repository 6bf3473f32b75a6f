package history

import (
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// A Match finds a record by the row that is stored for it, or by the row that its upcaster gives. The
// database knows only the first. So a query is a union: the records that are found as they are stored,
// which an index can serve, and then every record of each old kind, to be tested once it is upcast.

// upcastMatch is a Match on a capability that an upcaster gives.
type upcastMatch struct {
	Match
	place  int // in the query's Where
	marker int // the column of a result that is NULL if the stored row does not pass
	upcast rowMatch
}

// allFind tests a record that has been decoded from a row of the result.
func allFind(matches []upcastMatch, row []data.Value, current *Current) bool {
	return !slices.ContainsFunc(matches, func(m upcastMatch) bool {
		return row[m.marker].Class == data.ClassNull && !m.upcast.passes(current)
	})
}

func (l *Layout) isUpcastMatch(m Match) bool {
	return slices.ContainsFunc(l.Kinds, func(kind *Kind) bool { return l.upcastsTo(kind, m.Capability) })
}

// upcastsTo reports whether the records of a kind are read with a capability that an upcaster gave them.
func (l *Layout) upcastsTo(kind *Kind, c *Capability) bool {
	return l.kinds[kind.Name].upcaster != nil && l.Latest(kind).Carries(c)
}

// newQuery builds the statement of a query, which selects the wanted capabilities, or all of them if wanted
// is nil. Its records must yet pass the matches that it returns.
func (r Reader) newQuery(q Query, wanted []bool) (*statement, []upcastMatch, error) {
	layout := r.History.Layout()
	var matches []upcastMatch
	for i, m := range q.Where {
		if !layout.isUpcastMatch(m) {
			continue
		}
		upcast, err := layout.newRowMatch(m)
		if err != nil {
			return nil, nil, err
		}
		matches = append(matches, upcastMatch{Match: m, place: i, upcast: upcast})
	}
	var old []string
	s := r.newStatement()
	for _, kind := range layout.Kinds {
		if !slices.ContainsFunc(matches, func(m upcastMatch) bool { return layout.upcastsTo(kind, m.Capability) }) {
			continue
		}
		if err := s.selectBranch(q, wanted, matches, kind); err != nil {
			return nil, nil, err
		}
		s.keep(s.history.kindExpression() + " = " + s.args.Add(data.Text(kind.Name)))
		old = append(old, kind.Name)
		s = s.unionWith(r.newStatement())
	}
	if err := s.selectBranch(q, wanted, matches, nil); err != nil {
		return nil, nil, err
	}
	if condition, needed := leaveOutKinds(s.history, old, &s.args); needed {
		s.keep(condition)
	}
	return s, matches, nil
}

// selectBranch builds the part of the union for an old kind or, if that is nil, for all the others.
func (s *statement) selectBranch(q Query, wanted []bool, matches []upcastMatch, old *Kind) error {
	s.selectCapabilities(wanted)
	q.Where = slices.Clone(q.Where)
	for i, m := range matches {
		matches[i].marker = len(s.columns)
		marker := "1"
		if old != nil && s.layout.upcastsTo(old, m.Capability) {
			var err error
			marker, err = s.marker(m.Match)
			if err != nil {
				return err
			}
			q.Where[m.place] = Match{}
		}
		s.columns = append(s.columns, marker)
	}
	return s.keepQuery(q)
}

// marker renders an expression that is NULL unless a record's stored row passes a match.
func (s *statement) marker(m Match) (string, error) {
	at, err := s.locateMatch(m)
	if err != nil {
		return "", err
	}
	if at.position == "" {
		conditions, err := m.Table.Conditions(s.db, "h", m.Filters, &s.args)
		return "(SELECT 1" + backend.Where(conditions) + ")", err
	}
	conditions, err := m.Table.Conditions(s.db, "m", m.Filters, &s.args)
	conditions = append(conditions, "m."+backend.Quote(at.position)+" = "+s.seq())
	return "(SELECT 1 FROM " + backend.Quote(at.table) + " m" + backend.Where(conditions) + ")", err
}
