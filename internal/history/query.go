package history

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// Query picks whole records. capability.Query documents its fields, except that here
// After and Through always apply.
type Query struct {
	After, Through int64
	Seqs           []int64
	Kinds          []*Kind
	Where          []Match
	Descending     bool
	Limit          int
}

// Match finds the records whose row in a table passes some filters. The table is a
// capability's, or else a listing: any table with a seq column. The zero Match is no
// condition.
type Match struct {
	Capability *Capability // nil for a listing
	Table      *table.Table
	Filters    []table.Filter
}

// Listings names the tables that a query reads beside history's.
func (q Query) Listings() []string {
	var tables []string
	for _, m := range q.Where {
		if m.isListing() {
			tables = append(tables, m.Table.Shape.Name)
		}
	}
	return tables
}

// Located returns the query with each of its listings as locate gives it.
func (q Query) Located(locate func(*table.Table) *table.Table) Query {
	q.Where = slices.Clone(q.Where)
	for i, m := range q.Where {
		if m.isListing() {
			q.Where[i].Table = locate(m.Table)
		}
	}
	return q
}

func (q Query) isFiltered() bool {
	return slices.ContainsFunc(q.Where, func(m Match) bool { return m.Table != nil })
}

func (m Match) isListing() bool { return m.Table != nil && m.Capability == nil }

var errEnough = errors.New("the caller wants no more records")

// Select calls yield with each record that a query picks, and with the bytes of text
// that it holds, until yield returns false.
func (r Reader) Select(q Query, yield func(record Record, bytes int) bool) error {
	if q.Limit != 0 || !q.isFiltered() {
		return r.selectAtOnce(q, yield)
	}
	// Most filters find few records. A statement for one page of them is planned once, and a cursor each time.
	page := q
	page.Limit = backend.PageRows
	found, wantsMore := 0, false
	err := r.selectAtOnce(page, func(record Record, bytes int) bool {
		found++
		if q.Descending {
			q.Through = record.Header.Seq - 1
		} else {
			q.After = record.Header.Seq
		}
		wantsMore = yield(record, bytes)
		return wantsMore
	})
	if err != nil || found < page.Limit || !wantsMore {
		return err
	}
	return r.selectAtOnce(q, yield)
}

func (r Reader) selectAtOnce(q Query, yield func(record Record, bytes int) bool) error {
	layout := r.History.Layout()
	var wanted []bool
	byRecord := layout.readsByRecord(q)
	if byRecord {
		wanted = make([]bool, len(layout.Capabilities))
	}
	s, upcast, err := r.newQuery(q, wanted)
	if err != nil {
		return err
	}
	rows := backend.Limited(r.DB, s.sql(), s.args, q.Limit)
	if len(r.Stored.Skipped) > 0 || len(upcast) > 0 {
		rows = r.withoutSkipped(r.DB.Stream(s.sql(), s.args...)) // The database would count toward a limit what is left out here.
	}
	current := layout.NewCurrent()
	yielded := 0
	visit := func(row []data.Value, bytes int) error {
		if !allFind(upcast, row, current) {
			return nil
		}
		yielded++
		if !yield(layout.take(current), bytes) || yielded == q.Limit {
			return errEnough
		}
		return nil
	}
	if byRecord {
		err = r.decodeByRecord(rows, current, visit)
	} else {
		err = s.decodeAll(rows, current, func(row []data.Value) error { return visit(row, data.TextBytes(row)) })
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// take moves the record in flight into a Record of its own.
func (l *Layout) take(current *Current) Record {
	record := Record{Header: current.Header, Parts: make([]Part, 0, len(l.Kinds[current.Kind].Uses))}
	for slot, c := range l.Capabilities {
		if current.Present[slot] {
			record.Parts = append(record.Parts, Part{Capability: c, Slot: current.Slots[slot]})
			current.Slots[slot] = c.NewSlot()
		}
	}
	return record
}

func (s *statement) keepQuery(q Query) error {
	for i, m := range q.Where {
		if m.Table == nil {
			continue
		}
		if err := s.keepMatch(m, "m"+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	if q.Seqs != nil {
		s.keep(s.args.In(s.seq(), backend.Ints(q.Seqs)))
	}
	if err := s.keepNamedKinds(q); err != nil {
		return err
	}
	if q.Limit < 0 {
		return fmt.Errorf("the limit %d is negative; use 0 for none", q.Limit)
	}
	s.keepSeqs(q.After, q.Through)
	s.keepKinds(nil)
	s.descending = q.Descending
	return nil
}

func (s *statement) keepNamedKinds(q Query) error {
	var names []data.Value
	for _, kind := range q.Kinds {
		if !slices.Contains(s.layout.Kinds, kind) {
			return fmt.Errorf("the schema does not list kind %s", kind.Name)
		}
		names = append(names, data.Text(kind.Name))
		for _, u := range s.layout.UpcastersTo(kind) {
			names = append(names, data.Text(u.From.Name))
		}
	}
	kind := s.history.kindExpression()
	switch {
	case len(names) == 1 && s.driver == "" && q.Seqs == nil:
		s.keep(kind + " = " + s.args.Add(names[0]))
	case len(names) > 0:
		// The expression keeps the database off the index of kinds, which would need a sort.
		s.keep(s.args.In(kind+" || ''", names))
	}
	return nil
}

func (s *statement) keepMatch(m Match, alias string) error {
	at, err := s.locateMatch(m)
	if err != nil {
		return err
	}
	inHeader := at.position == ""
	if inHeader {
		alias = "h"
	}
	conditions, err := m.Table.Conditions(s.db, alias, m.Filters, &s.args)
	if err != nil {
		return err
	}
	from := backend.Quote(at.table) + " " + alias
	seq := alias + "." + backend.Quote(at.position)
	switch {
	case inHeader:
		s.keep(conditions...)
	case !m.findsEachSeqOnce():
		s.keep(s.seq() + " IN (SELECT " + seq + " FROM " + from + backend.Where(conditions) + ")")
	case s.driver == "":
		s.driver, s.driverSeq = from, seq
		s.keep(conditions...)
		s.keep(s.seq() + " = " + seq)
	default:
		conditions = append(conditions, seq+" = "+s.seq())
		s.keep("(SELECT 1 FROM " + from + backend.Where(conditions) + ") = 1")
	}
	return nil
}

func (s *statement) locateMatch(m Match) (location, error) {
	if m.Capability == nil {
		shape := m.Table.Shape
		if shape.Index("seq") < 0 {
			return location{}, fmt.Errorf("%s has no seq column, so it lists no records", shape.Name)
		}
		return location{table: shape.Name, position: "seq"}, nil
	}
	slot := s.layout.Slot(m.Capability)
	if slot < 0 {
		return location{}, fmt.Errorf("no kind in the schema carries capability %s", m.Capability.Name)
	}
	if m.Capability.Source == Payload {
		return location{}, errors.New("a payload cannot be filtered; declare the column with Columns, or project it")
	}
	return s.layout.locations[slot], nil
}

// findsEachSeqOnce holds if the filters fix every key column but the seq.
func (m Match) findsEachSeqOnce() bool {
	if m.Capability != nil {
		return true
	}
	for _, key := range m.Table.Shape.KeyNames() {
		fixed := slices.ContainsFunc(m.Filters, func(f table.Filter) bool { return f.Column == key && f.Op == "=" })
		if key != "seq" && !fixed {
			return false
		}
	}
	return true
}
