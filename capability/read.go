package capability

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/pipeline"
)

// Replay decodes each record of a span into one Record, calling visit after each.
// If ahead, the cursor runs on a goroutine of its own.
func (h *history) Replay(q backend.Querier, stored *link.Stored, span link.Span, ahead bool, into *link.Record, visit func() error) error {
	s := h.selecting(stored, span.Capabilities)
	s.within(span)
	rows := q.Stream(s.sql(), s.args...)
	if ahead {
		rows = pipeline.ReadAhead(rows)
	}
	into.Seq = link.Start
	for row, err := range rows {
		if err == nil {
			err = s.assemble(row, into)
		}
		if err == nil {
			err = visit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Records returns the records of a span that a query picks. It adds to size the
// bytes of text that each holds.
func (h *history) Records(from link.Reader, stored *link.Stored, span link.Span, q Query, size *int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		s := h.selecting(stored, nil)
		rows, err := s.run(from, span, q)
		if err != nil {
			yield(Record{}, err)
			return
		}
		current := h.layout.NewRecord()
		current.Seq = link.Start
		for row, err := range rows {
			if err == nil {
				err = s.assemble(row, current)
			}
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, v := range row {
				*size += len(v.Text)
			}
			if !yield(h.take(current), nil) {
				return
			}
		}
	}
}

func (s *statement) run(from link.Reader, span link.Span, q Query) (data.Rows, error) {
	if err := s.narrow(q); err != nil {
		return nil, err
	}
	s.within(link.Span{After: max(span.After, cmp.Or(q.After, link.Start)), Through: min(span.Through, cmp.Or(q.Through, span.Through))})
	db, err := from.Flushed(s.log.Table)
	for _, table := range s.Listings(q) {
		if err == nil {
			_, err = from.Flushed(table)
		}
	}
	if err != nil {
		return nil, err
	}
	return backend.Limited(db, s.sql(), s.args, q.Limit), nil
}

// take moves the record in flight into a Record of its own.
func (h *history) take(current *link.Record) Record {
	r := Record{Header{current.Seq, current.KindName, current.At}, make([]Part, 0, len(h.layout.Kinds[current.Kind].Uses))}
	for c, present := range current.Present {
		if present {
			r.parts = append(r.parts, Part{h.layout.Capabilities[c], current.Slots[c]})
			current.Slots[c] = h.layout.Capabilities[c].New()
		}
	}
	return r
}

var errMissing = errors.New("its kind requires a row here, and there is none")

// assemble decodes one row of the result. Every read of history goes through it.
func (s *statement) assemble(row []data.Value, into *link.Record) error {
	seq, name := row[seqColumn].Int, row[kindColumn].Text
	refuse := func(column string, err error) error {
		return &RecordError{Seq: seq, Kind: name, Table: s.log.Table, Column: column, Err: err}
	}
	k, known := s.kinds[name]
	switch {
	case row[seqColumn].Class != data.ClassInt:
		return refuse(s.log.Position, fmt.Errorf("found %s where a position belongs", row[seqColumn].Describe()))
	case seq == into.Seq:
		return refuse(s.log.Position, errors.New("the log, or one of its side tables, has two rows at this position"))
	case !known && s.layout.Adopted:
		return refuse(s.log.Kind, errors.New("the schema does not list this kind; declare it, or set Log.IgnoreUndeclared"))
	case !known:
		return refuse(s.log.Kind, errors.New("neither the schema nor the database's catalog lists this kind"))
	}
	into.Origin, into.KindName = data.Origin{Seq: seq, Kind: k.index}, k.Name
	if s.log.Time != "" {
		var err error
		if into.At, err = s.log.TimeFormat.parse(row[timeColumn]); err != nil {
			return refuse(s.log.Time, err)
		}
	}
	clear(into.Present)
	for i, c := range k.slots {
		p := &s.places[c]
		switch {
		case !p.wanted:
		case p.marker == alwaysThere || p.marker != neverThere && row[p.marker].Class != data.ClassNull:
			if err := k.Uses[i].Table.Decode(into.Slots[c].Whole, 1, row[p.first:p.end]); err != nil {
				return s.blame(seq, name, c, err)
			}
			into.Present[c] = true
		case !k.Uses[i].Optional:
			return s.blame(seq, name, c, errMissing)
		}
	}
	return nil
}

// LastBy returns the seq to stop at, at most through, so as to stop before the
// first record that is later than t. Another program's kinds count too.
func (h *history) LastBy(q backend.Querier, stored *link.Stored, t time.Time, through int64) (int64, error) {
	s := h.selecting(&link.Stored{Skipped: stored.Skipped}, make([]bool, len(h.sources)))
	s.within(link.Span{After: link.Start, Through: through})
	for row, err := range q.Stream(s.sql(), s.args...) {
		if err != nil {
			return 0, err
		}
		at, err := h.log.TimeFormat.parse(row[timeColumn])
		if err != nil {
			return 0, &RecordError{Seq: row[seqColumn].Int, Kind: row[kindColumn].Text, Table: h.log.Table, Column: h.log.Time, Err: err}
		}
		if at.After(t) {
			return row[seqColumn].Int - 1, nil
		}
	}
	return through, nil
}
