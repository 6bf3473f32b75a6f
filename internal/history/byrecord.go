package history

import (
	"cmp"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// A join of every table costs a lookup in each for each record, and far more than that to plan. So in a
// history of many tables, a query for a few records selects only their headers. Each record is then read by
// the same statement as ever, narrowed to its seq and to the tables of its kind.

// mostJoined is how many tables are as quick to join as to read by record.
const mostJoined = 12

// readsByRecord leaves to the join a query that scans history, since that plans once for many records.
func (l *Layout) readsByRecord(q Query) bool {
	return len(l.Sources) > mostJoined && (q.isFiltered() || q.Seqs != nil || q.Limit > 0)
}

// decodeByRecord decodes the record of each header, and calls visit with that header and the record's size.
func (r Reader) decodeByRecord(headers data.Rows, into *Current, visit func(header []data.Value, bytes int) error) error {
	reader := recordReader{Reader: r, into: into, visit: visit, statements: map[string]*recordStatement{}, room: 32}
	for header, err := range headers {
		if err != nil {
			return err
		}
		reader.headers = append(reader.headers, slices.Clone(header))
		if len(reader.headers) < reader.room {
			continue
		}
		if err := reader.readHeld(); err != nil {
			return err
		}
	}
	return reader.readHeld()
}

// recordReader reads the records of some headers in one round trip.
type recordReader struct {
	Reader
	into  *Current
	visit func(header []data.Value, bytes int) error

	statements map[string]*recordStatement // by kind
	headers    [][]data.Value
	room       int // for headers, which grows while records are small
}

// recordStatement reads one record of some kind. Its only parameter is the seq.
type recordStatement struct {
	*statement
	text string
}

func (r *recordReader) statementFor(kind string) *recordStatement {
	if known := r.statements[kind]; known != nil {
		return known
	}
	s := r.newStatement()
	wanted := make([]bool, len(s.layout.Capabilities))
	if placed := cmp.Or(s.layout.kinds[kind], s.layout.catchAll); placed != nil { // If not, decoding refuses the record.
		for _, slot := range placed.slots {
			wanted[slot] = true
		}
	}
	s.selectCapabilities(wanted)
	s.keep(s.seq() + " = " + s.history.seqParameter(0, &s.args) + " + 0") // With a bare parameter, SQLite would compile it each time.
	r.statements[kind] = &recordStatement{statement: s, text: s.unordered()}
	return r.statements[kind]
}

func (r *recordReader) readHeld() error {
	const mostHeaders, manyBytes = 512, 2 << 20
	queries := make([]backend.Query, len(r.headers))
	for i, header := range r.headers {
		queries[i] = backend.Query{SQL: r.statementFor(header[kindColumn].Text).text, Args: header[seqColumn : seqColumn+1]}
	}
	records := make([][][]data.Value, len(queries))
	size := 0
	err := backend.QueryAll(r.DB, queries, func(i int, rows data.Rows) error {
		for row, err := range rows {
			if err != nil {
				return err
			}
			records[i] = append(records[i], slices.Clone(row))
			size += data.TextBytes(row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, header := range r.headers {
		visit := func(row []data.Value) error { return r.visit(header, data.TextBytes(row)) }
		if err := r.statementFor(header[kindColumn].Text).decodeAll(data.RowsOf(records[i]), r.into, visit); err != nil {
			return err
		}
	}
	r.headers = r.headers[:0]
	r.room = max(1, min(2*r.room, mostHeaders, r.room*manyBytes/max(1, size)))
	return nil
}
