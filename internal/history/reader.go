package history

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/pipeline"
)

// Reader is a history as one transaction sees it.
type Reader struct {
	History History
	Stored  *Stored
	DB      backend.Querier
}

// Span picks the records of a replay, and what to decode of them.
type Span struct {
	After, Through int64
	// Kinds and Capabilities say which of the Layout's are wanted. Nil wants all.
	Kinds, Capabilities []bool
	// ReadAhead steps the cursor on a goroutine of its own. That pays unless the
	// visitor needs the same connection.
	ReadAhead bool
	// Limit, unless zero, is the most records to examine.
	Limit int
}

// Scan decodes each record of a span into current, and calls visit after each. It returns
// the last seq that it examined, which is the span's Through unless the limit stopped it.
func (r Reader) Scan(span Span, current *Current, visit func() error) (through int64, err error) {
	s := r.selectSpan(span, func(s *statement) { s.keepSeqs(span.After, span.Through) })
	through = span.Through
	rows := r.DB.Sweep(s.sql(), s.args...)
	if span.Limit > 0 {
		rows = noteNthSeq(r.DB.Sweep(s.sql()+" LIMIT "+strconv.Itoa(span.Limit), s.args...), span.Limit, &through)
	}
	if span.ReadAhead {
		rows = pipeline.ReadAhead(rows)
	}
	err = s.decodeAll(r.withoutSkipped(rows), current, func([]data.Value) error { return visit() })
	return through, err
}

// selectSpan leaves it to bound to keep the span's seqs.
func (r Reader) selectSpan(span Span, bound func(*statement)) *statement {
	span = r.History.Layout().withOldKinds(span)
	s := r.newStatement()
	s.skipsJoins = span.ReadAhead && r.History.IsOwn() && !r.DB.MergesJoins()
	s.selectCapabilities(span.Capabilities)
	bound(s)
	s.keepKinds(span.Kinds)
	return s
}

// noteNthSeq sets seq to that of row n, if there are as many.
func noteNthSeq(rows data.Rows, n int, seq *int64) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		for row, err := range rows {
			n--
			if n == 0 && err == nil {
				*seq = row[seqColumn].Int
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// Count returns how many records a span holds, with the skipped ones.
func (r Reader) Count(span Span) (int64, error) {
	s := r.newStatement()
	s.keepSeqs(span.After, span.Through)
	s.keepKinds(s.layout.withOldKinds(span).Kinds)
	return backend.Integer(r.DB.Stream("SELECT count(*)"+s.from(), s.args...))
}

// CountAll returns how many records there are after one seq and through another, of whatever kind.
func (r Reader) CountAll(after, through int64) (int64, error) {
	s := r.newStatement()
	s.keepSeqs(after, through)
	return backend.Integer(r.DB.Stream("SELECT count(*)"+s.from(), s.args...))
}

// Seqs returns the seqs of the records from first through last, skipped or not, up to a limit.
func (r Reader) Seqs(first, last int64, limit int) ([]int64, error) {
	s := r.newStatement()
	s.keepSeqs(max(first, Start+1)-1, last)
	var seqs []int64
	for row, err := range backend.Limited(r.DB, s.sql(), s.args, limit) {
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, row[seqColumn].Int)
	}
	return seqs, nil
}

// HasAnyRow reports whether there is a record at seq, skipped or not, or a stray row.
func (r Reader) HasAnyRow(seq int64) (bool, error) {
	positions := maps.Clone(r.History.Layout().Sources)
	for _, shape := range r.Stored.Catalogued {
		positions[shape.Name] = "seq"
	}
	for table, position := range positions {
		if r.Stored.Tables[table] == nil {
			continue
		}
		if found, err := r.hasRow(table, position, data.Int(seq)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// HasKind reports whether an own history has a record of a kind.
func (r Reader) HasKind(kind string) (bool, error) {
	return r.hasRow(r.History.Layout().Header.Name, "kind", data.Text(kind))
}

func (r Reader) hasRow(table, column string, value data.Value) (bool, error) {
	sql := "SELECT 1 FROM " + r.History.Layout().from(table) + " t WHERE t." + backend.Quote(column) + " = $1 LIMIT 1"
	row, err := backend.First(r.DB.Query(sql, value))
	return row != nil, err
}

// CountKind counts an own history's records of a kind.
func (r Reader) CountKind(kind string) (int64, error) {
	header := backend.Quote(r.History.Layout().Header.Name)
	return backend.Integer(r.DB.Query("SELECT count(*) FROM "+header+" WHERE kind = $1", data.Text(kind)))
}

// Fingerprint tells the record at seq, as far as these capabilities go, from any other
// that could take its place. It is empty where none can.
func (r Reader) Fingerprint(inputs []*Capability, seq int64) (string, error) {
	return r.History.fingerprint(r, inputs, seq)
}

// LastBy returns the seq to stop at, at most through, so as to stop before the
// first record that is later than t. Another program's kinds count too.
func (r Reader) LastBy(t time.Time, through int64) (int64, error) {
	layout := r.History.Layout()
	if layout.Header.Time == "" {
		return 0, errors.New("the log declares no time column; stop at a seq instead")
	}
	r.Stored = &Stored{Tables: r.Stored.Tables, Skipped: r.Stored.Skipped, Likenesses: r.Stored.Likenesses}
	s := r.newStatement()
	s.keepSeqs(Start, through)
	s.keepKinds(nil)
	for row, err := range r.withoutSkipped(r.DB.Stream(s.sql(), s.args...)) {
		if err != nil {
			return 0, err
		}
		header := Header{Seq: row[seqColumn].Int, Kind: row[kindColumn].Text}
		at, err := s.timeFormat.parse(row[timeColumn])
		if err != nil {
			return 0, layout.blameHeader(header, layout.Header.Time, err)
		}
		if at.After(t) {
			return header.Seq - 1, nil
		}
	}
	return through, nil
}

// Stray is a capability row that belongs to no record, or to one whose kind
// does not carry that capability.
type Stray struct {
	Table string
	Seq   int64
	Kind  string // empty if there is no such record
}

// Strays lists up to limit strays of each capability table of an own history. carriers
// gives, for each table, the catalogued kinds that carry it. A table is not searched if a replay of this
// snapshot has decoded every one of its rows into read, which may be nil.
func (r Reader) Strays(carriers map[string][]string, read *Current, limit int) ([]Stray, error) {
	if len(carriers) == 0 {
		return nil, nil
	}
	header := backend.Quote(r.History.Layout().Header.Name)
	var strays []Stray
	for _, table := range slices.Sorted(maps.Keys(carriers)) {
		rows, err := backend.Integer(r.DB.Stream("SELECT count(*) FROM " + backend.Quote(table)))
		if err != nil {
			return nil, err
		}
		if rows == r.History.Layout().decodedFrom(table, read) {
			continue
		}
		var args backend.Args
		sql := "SELECT c.seq, h.kind FROM " + backend.Quote(table) + " c LEFT JOIN " + header + " h ON h.seq = c.seq" +
			" WHERE coalesce(h.kind, '') NOT IN (" + args.Add(backend.Texts(carriers[table])...) + ")" +
			" ORDER BY c.seq LIMIT " + strconv.Itoa(limit+len(r.Stored.Skipped))
		most := len(strays) + limit
		for row, err := range r.DB.Stream(sql, args...) {
			if err != nil {
				return nil, err
			}
			_, skipped := slices.BinarySearch(r.Stored.Skipped, row[0].Int)
			if len(strays) < most && !skipped {
				strays = append(strays, Stray{Table: table, Seq: row[0].Int, Kind: row[1].Text})
			}
		}
	}
	return strays, nil
}

// decodedFrom returns how many of a table's rows have been decoded into a record, which may be nil.
func (l *Layout) decodedFrom(table string, into *Current) (rows int64) {
	for slot, at := range l.locations {
		if at.table == table && into != nil {
			rows = max(rows, into.Decoded[slot])
		}
	}
	return rows
}

// CopyTo copies history's tables, up to a seq, into an empty database.
func (r Reader) CopyTo(to backend.Tx, through int64) error { return r.History.copyTo(r, to, through) }

// copyRows copies the rows of a table whose seq, which is an expression, is at most through.
func (r Reader) copyRows(to backend.Tx, from *backend.Table, shape *data.Shape, seq string, through int64) error {
	table := backend.Quote(shape.Name)
	var columns []string
	for _, name := range shape.Names() {
		columns = append(columns, r.History.selectColumn(from, table, name))
	}
	sql := "SELECT " + strings.Join(columns, ", ") + " FROM " + table + " WHERE (" + seq + "\n) <= $1" +
		" ORDER BY " + backend.Quote(shape.Columns[0].Name)

	var rows data.Batch
	var packed []byte
	for row, err := range pipeline.ReadAhead(r.DB.Sweep(sql, data.Int(through))) {
		if err != nil {
			return err
		}
		packed = data.PackAll(packed[:0], row)
		rows.Add(packed, 0, data.Origin{Seq: row[0].Int})
		if rows.Size() < maxBufferedBytes {
			continue
		}
		if err := to.Write(data.Change{Table: shape, Rows: rows.TakeAndRefill()}); err != nil {
			return err
		}
	}
	return to.Write(data.Change{Table: shape, Rows: &rows})
}

// NextOfKind returns the seq of an own history's first record of a kind after a seq, or 0 if there
// is none. It passes over skipped ones.
func (r Reader) NextOfKind(kind string, after int64) (int64, error) {
	sql := "SELECT seq FROM " + backend.Quote(r.History.Layout().Header.Name) + " WHERE kind = $1 AND seq > $2 ORDER BY seq"
	rows := backend.Limited(r.DB, sql, backend.Args{data.Text(kind), data.Int(after)}, len(r.Stored.Skipped)+1)
	return backend.Integer(r.withoutSkipped(rows))
}
