package catalog

import (
	"errors"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// This file reads the head and the positions, with which every session starts.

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
	if s.state.stored.Tables[s.Schema.Layout.Header.Name] == nil {
		s.positions = map[string]Position{}
		return nil
	}
	var headRow []data.Value
	if s.Log != s.Tx {
		var err error
		headRow, err = backend.First(s.Log.Query("SELECT " + s.Schema.History.SelectHead(&s.state.stored, s.seen, new(backend.Args))))
		if err != nil {
			return err
		}
	}
	q := s.headQuery(withPositions)
	return s.takeHead(s.Tx.Query(q.SQL, q.Args...), headRow, withPositions)
}

func (s *Session) headQuery(withPositions bool) backend.Query {
	var args backend.Args
	head := "NULL" + strings.Repeat(", NULL", history.HeadColumns-1)
	if s.Log == s.Tx {
		head = s.Schema.History.SelectHead(&s.state.stored, s.seen, &args)
	}
	sql := "SELECT " + head
	if withPositions {
		// With a bare parameter in this ON clause, SQLite would compile the statement each time.
		sql += ", projection, seq, revision, fingerprint FROM (SELECT 1) one" +
			" LEFT JOIN refold_positions ON history = " + args.Add(data.Text(s.Schema.Name)) + " || ''"
	}
	return backend.Query{SQL: sql, Args: args}
}

// takeHead reads the result of headQuery. headRow is the log's, if that is elsewhere.
func (s *Session) takeHead(rows data.Rows, headRow []data.Value, withPositions bool) error {
	s.positions = make(map[string]Position, len(s.Schema.Projections)+1)
	for row, err := range rows {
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

// limitHead keeps the head below any record that may yet commit late. A stored position was settled
// by whoever stored it.
func (s *Session) limitHead() {
	settled := s.settled
	for _, p := range s.state.projections {
		settled = max(settled, s.positions[p.entry].Seq)
	}
	s.Head = min(s.Head, settled)
	if until := s.database.Until; until != nil {
		s.Head = min(s.Head, *until)
	}
}
