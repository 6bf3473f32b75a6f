package history

import (
	"slices"
	"strconv"

	"github.com/refold/refold/internal/data"
)

// maxPageBytes bounds the text that a page holds.
const maxPageBytes = 8 << 20

// Page is the first records of a span, held so that they can be gone through more than once.
type Page struct {
	// Through is the last seq that was examined.
	Through int64
	// Room is how many records it had room for.
	Room int

	statement *statement
	rows      [][]data.Value
}

// ReadPage reads, in one round trip, at most as many records as the span's Limit, which must not be zero.
func (r Reader) ReadPage(span Span) (*Page, error) {
	s := r.selectSpan(span, func(s *statement) {
		s.keepAfter(span.After)
		// PostgreSQL guesses that a range with two ends has few rows, and would sort all of it for each page.
		s.keep(s.seq() + " + 0 <= " + s.history.seqParameter(span.Through, &s.args))
	})
	page := &Page{Through: span.Through, Room: span.Limit, statement: s}
	rows := r.DB.Query(s.sql()+" LIMIT "+strconv.Itoa(span.Limit), s.args...)
	size := 0
	for row, err := range r.withoutSkipped(noteNthSeq(rows, span.Limit, &page.Through)) {
		if err != nil {
			return nil, err
		}
		if size >= maxPageBytes {
			page.endAtLastRow()
			return page, nil
		}
		page.rows = append(page.rows, slices.Clone(row))
		size += data.TextBytes(row)
	}
	return page, nil
}

// Len returns how many records the page has.
func (p *Page) Len() int { return len(p.rows) }

// Cut keeps the first n records, which must be at least one.
func (p *Page) Cut(n int) {
	if n < len(p.rows) {
		p.rows = p.rows[:n]
		p.endAtLastRow()
	}
}

func (p *Page) endAtLastRow() {
	p.Through = p.rows[len(p.rows)-1][seqColumn].Int
	p.Room = len(p.rows)
}

// Each decodes each record into current, and calls visit after each.
func (p *Page) Each(current *Current, visit func() error) error {
	return p.statement.decodeAll(data.RowsOf(p.rows), current, func([]data.Value) error { return visit() })
}
