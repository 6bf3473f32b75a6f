package catalog

import (
	"fmt"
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

// Positions is how far each projection has read.
type Positions struct{ s *Session }

// Positions returns how far each projection has read.
func (s *Session) Positions() Positions { return Positions{s} }

// Of returns a projection's position as the transaction found it, and whether it has one.
func (ps Positions) Of(p *Projection) (Position, bool) {
	position, found := ps.s.positions[p.entry]
	return position, found
}

// OfTable returns the position of the projection that the catalog gives a table
// to, whichever program declares that.
func (ps Positions) OfTable(table string) (Position, bool) {
	owner, owned := ps.s.state.owners[ps.s.TableName(table)]
	return ps.s.positions[owner], owned
}

// At returns the position that a projection has once it has read through seq.
func (ps Positions) At(p *Projection, seq int64) (Position, error) {
	if seq == history.Start {
		return Position{}, nil
	}
	fingerprint, err := ps.s.History().Fingerprint(p.Fold.Inputs, seq)
	return Position{Seq: seq, Fingerprint: fingerprint}, err
}

// writePosition stores a position under a fresh revision. That is random, so that one
// which was rolled back never comes again.
func writePosition(tx backend.Tx, history, projection string, p Position) error {
	revision := 1 + rand.Int64N(1<<62)
	return tx.Exec(backend.WriteStatement(data.Change{Table: positionsTable, Op: data.Upsert}, "($1, $2, $3, $4, $5)"),
		data.Text(history), data.Text(projection), data.Int(p.Seq), data.Int(revision), data.Text(p.storedFingerprint()))
}

// Move is a change to the position of a part of a projection.
type Move struct {
	part     *Projection
	from, to Position
}

// MovesTo works out the moves that bring some parts of projections forward to a seq.
func (ps Positions) MovesTo(parts []*Projection, seq int64) ([]Move, error) {
	var moves []Move
	for _, p := range parts {
		from := ps.s.positions[p.entry]
		if from.Seq == seq || from.After() > seq {
			continue
		}
		to, err := ps.At(p, seq)
		if err != nil {
			return nil, err
		}
		// Only the new records are counted, so that one which came late below them still shows.
		added, err := ps.Tally(from.After(), seq)
		if err != nil {
			return nil, err
		}
		to.Records = from.Records + added
		moves = append(moves, Move{part: p, from: from, to: to})
	}
	return moves, nil
}

// StillHold reports whether some moves, which another session worked out, start where the parts are now.
func (ps Positions) StillHold(moves []Move) bool {
	return !slices.ContainsFunc(moves, func(m Move) bool { return ps.s.positions[m.part.entry] != m.from })
}

// Advance makes some moves. touched says, for each of the schema's projections, whether its rows
// changed. In an own history the new positions are all alike, so that is one statement.
func (ps Positions) Advance(moves []Move, touched []bool) error {
	groups := map[Position][]*Projection{}
	for _, m := range moves {
		failure, noted := ps.s.positions[m.part.failureRow]
		if noted && failure.Seq <= m.to.Seq {
			if err := ps.delete(m.part.failureRow); err != nil {
				return err
			}
		}
		groups[m.to] = append(groups[m.to], m.part)
	}
	for position, group := range groups {
		if err := ps.advanceGroup(group, position, touched); err != nil {
			return err
		}
	}
	return nil
}

func (ps Positions) advanceGroup(group []*Projection, to Position, touched []bool) error {
	args := backend.Args{data.Int(to.Seq), data.Text(to.storedFingerprint())}
	// This gives each projection's step in revision, and NULL for those outside the group.
	// It also stands in for an IN list, for which SQLite would build a temporary table.
	var cases strings.Builder
	for _, p := range group {
		cases.WriteString(" WHEN " + args.Add(data.Text(p.entry)) + " THEN " + data.Bool(touched[p.Index]).String())
	}
	step := "CASE projection" + cases.String() + " END"
	sql := "UPDATE refold_positions SET seq = $1, fingerprint = $2, revision = revision + " + step +
		" WHERE " + step + " >= 0 AND history = " + args.Add(data.Text(ps.s.Schema.Name))
	return ps.s.Tx.Exec(sql, args...)
}

// Judge says what a projection's position makes of it, whatever its stamp.
func (ps Positions) Judge(p *Projection) (state State, reason string, err error) {
	stored, placed := ps.s.positions[p.entry]
	now, err := ps.At(p, stored.Seq)
	now.Records = stored.Records
	if err == nil && ps.s.thorough && ps.s.database.CountsRecords() {
		now.Records, err = ps.Tally(history.Start, stored.After())
	}
	switch {
	case err != nil:
		return "", "", err
	case !placed:
		return Stale, "its position is missing", nil
	case stored.Seq > ps.s.Head:
		return Stale, fmt.Sprintf("its position, %d, is past the head, %d", stored.Seq, ps.s.Head), nil
	case stored.Fingerprint != now.Fingerprint:
		return Stale, fmt.Sprintf("record %d is not the one that it read, so the log was truncated or replaced", stored.Seq), nil
	case stored.Records != now.Records:
		const format = "the log had %d records through position %d when it read them, and has %d now, so some came late or have gone"
		return Stale, fmt.Sprintf(format, stored.Records, stored.Seq, now.Records), nil
	case stored.Seq < ps.s.Head:
		return Behind, fmt.Sprintf("it is at %d, and the head is %d", stored.Seq, ps.s.Head), nil
	}
	return Current, "", nil
}

// Tally returns how many records are after one seq and through another, if positions keep that.
func (ps Positions) Tally(after, through int64) (int64, error) {
	if !ps.s.database.CountsRecords() {
		return 0, nil
	}
	return ps.s.History().CountAll(after, through)
}

func (ps Positions) delete(row string) error {
	delete(ps.s.positions, row)
	return deletePosition(ps.s.Tx, ps.s.Schema.Name, row)
}

func deletePosition(tx backend.Tx, history, row string) error {
	return tx.Exec("DELETE FROM refold_positions WHERE history = $1 AND projection = $2", data.Text(history), data.Text(row))
}
