package catalog

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// Position is how far a projection has read.
type Position struct {
	Seq         int64
	Revision    int64  // changes when its tables may have
	Fingerprint string // of the record at Seq, in an adopted log
	// Records is how many were at or below Seq when they were read, where that is kept. It is
	// stored after the fingerprint.
	Records int64
}

const recordsMark = "/records="

func (p Position) storedFingerprint() string {
	if p.Records == 0 {
		return p.Fingerprint
	}
	return p.Fingerprint + recordsMark + strconv.FormatInt(p.Records, 10)
}

func readPosition(row []data.Value) Position {
	fingerprint, count, _ := strings.Cut(row[2].Text, recordsMark)
	records, _ := strconv.ParseInt(count, 10, 64)
	return Position{Seq: row[0].Int, Revision: row[1].Int, Fingerprint: fingerprint, Records: records}
}

// After returns the seq to go on from. An adopted log may have a record 0, which only
// its fingerprint tells from no record at all.
func (p Position) After() int64 {
	if p.Seq == 0 && p.Fingerprint == "" {
		return history.Start
	}
	return p.Seq
}

// generationRow is the row of refold_positions whose revision changes with the
// document. Every transaction reads the positions anyway, and so learns for free
// whether a cached schema state still holds.
const generationRow = ""

// Generation changes with the catalog, and so with each erasure and each change to the skip list.
func (s *Session) Generation() int64 { return s.positions[generationRow].Revision }

// Position returns a projection's position as the transaction found it, and whether it has one.
func (s *Session) Position(p *Projection) (Position, bool) {
	position, found := s.positions[p.entry]
	return position, found
}

// PositionOfTable returns the position of the projection that the catalog gives a table
// to, whichever program declares that.
func (s *Session) PositionOfTable(table string) (Position, bool) {
	owner, owned := s.state.owners[s.TableName(table)]
	return s.positions[owner], owned
}

// PositionAt returns the position that a projection has once it has read through seq.
func (s *Session) PositionAt(p *Projection, seq int64) (Position, error) {
	if seq == history.Start {
		return Position{}, nil
	}
	fingerprint, err := s.History().Fingerprint(p.Fold.Inputs, seq)
	return Position{Seq: seq, Fingerprint: fingerprint}, err
}

// readPositions reads the head and the positions. If the positions' pages are damaged the
// session goes on without them, since a copy needs only history.
func (s *Session) readPositions() error {
	withPositions := s.state.catalogued && s.state.hasPositions
	err := s.readHead(withPositions)
	if withPositions && errors.Is(err, backend.ErrCorrupt) {
		s.positionsErr = err
		err = s.readHead(false)
	}
	return backend.LostIfCorrupt(err)
}

// readHead needs only one statement, with the positions or without, unless the log is elsewhere.
func (s *Session) readHead(withPositions bool) error {
	s.positions = make(map[string]Position, len(s.Schema.Projections)+1)
	if s.state.stored.Tables[s.Schema.Layout.Header.Name] == nil {
		return nil
	}
	var args backend.Args
	head := s.Schema.History.SelectHead(&s.state.stored, s.seen, &args)
	var headRow []data.Value
	if s.Log != s.Tx {
		var err error
		headRow, err = backend.First(s.Log.Query("SELECT " + head))
		if err != nil {
			return err
		}
		head = "NULL" + strings.Repeat(", NULL", history.HeadColumns-1)
	}
	sql := "SELECT " + head
	if withPositions {
		// With a bare parameter in this ON clause, SQLite would compile the statement each time.
		sql += ", projection, seq, revision, fingerprint FROM (SELECT 1) one" +
			" LEFT JOIN refold_positions ON history = " + args.Add(data.Text(s.Schema.Name)) + " || ''"
	}
	for row, err := range s.Tx.Query(sql, args...) {
		if err != nil {
			return err
		}
		if headRow == nil {
			headRow = slices.Clone(row[:history.HeadColumns])
		}
		if p := row[history.HeadColumns:]; withPositions && p[0].Class != data.ClassNull {
			s.positions[p[0].Text] = readPosition(p[1:])
		}
	}
	latest, err := s.Schema.History.ReadHead(headRow, s.seen)
	s.latest = latest
	s.Head = latest.Seq
	s.limitHead()
	return err
}

// Appended notes the latest record that the transaction has appended.
func (s *Session) Appended(record history.Header) {
	s.latest = history.Mark{Seq: record.Seq, Micros: record.At.UnixMicro()}
}

// RereadLatest returns the latest seq, after a caller may have rolled some appends back.
func (s *Session) RereadLatest() (int64, error) {
	began := s.Head
	err := s.readPositions()
	s.Head = began
	return s.latest.Seq, err
}

// writePosition stores a position under a fresh revision. That is random, so that one
// which was rolled back never comes again.
func writePosition(tx backend.Tx, history, projection string, p Position) error {
	revision := 1 + rand.Int64N(1<<62)
	return tx.Exec(backend.WriteStatement(positionsTable, data.Upsert, "($1, $2, $3, $4, $5)"),
		data.Text(history), data.Text(projection), data.Int(p.Seq), data.Int(revision), data.Text(p.storedFingerprint()))
}

// Advance moves projections forward to a seq. touched says, for each of the schema's
// projections, whether its rows changed. In an own history the new positions are all
// alike, so that is one statement.
func (s *Session) Advance(projections []*Projection, seq int64, touched []bool) error {
	groups := map[Position][]*Projection{}
	for _, p := range projections {
		if s.positions[p.entry].Seq >= seq {
			continue
		}
		if failure := s.failureOf(p); failure != nil && failure.Seq <= seq {
			if err := s.deletePosition(failureRow(p)); err != nil {
				return err
			}
		}
		position, err := s.PositionAt(p, seq)
		if err != nil {
			return err
		}
		// Only the new records are counted, so that one which came late below them still shows.
		added, err := s.Tally(s.positions[p.entry].After(), seq)
		if err != nil {
			return err
		}
		position.Records = s.positions[p.entry].Records + added
		groups[position] = append(groups[position], p)
	}
	for position, group := range groups {
		if err := s.advanceGroup(group, position, touched); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) advanceGroup(group []*Projection, to Position, touched []bool) error {
	args := backend.Args{data.Int(to.Seq), data.Text(to.storedFingerprint())}
	// This gives each projection's step in revision, and NULL for those outside the group.
	// It also stands in for an IN list, for which SQLite would build a temporary table.
	var cases strings.Builder
	for _, p := range group {
		cases.WriteString(" WHEN " + args.Add(data.Text(p.entry)) + " THEN " + data.Bool(touched[p.Index]).String())
	}
	step := "CASE projection" + cases.String() + " END"
	sql := "UPDATE refold_positions SET seq = $1, fingerprint = $2, revision = revision + " + step +
		" WHERE " + step + " >= 0 AND history = " + args.Add(data.Text(s.Schema.Name))
	return s.Tx.Exec(sql, args...)
}
