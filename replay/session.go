package replay

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/wake"
)

// session is one transaction, with what it found in the database.
type session struct {
	*Store
	*survey
	ctx       context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	tx        backend.Tx
	head      int64
	positions map[string]position
	edited    bool // it has saved a catalog
}

// position is how far a projection has read.
type position struct {
	seq         int64
	revision    int64  // changes when its tables may have
	fingerprint string // of the record at seq, in an adopted log
}

// after returns the seq to go on from. An adopted log may have a record 0.
func (p position) after() int64 {
	if p.seq == 0 && p.fingerprint == "" {
		return link.Start
	}
	return p.seq
}

// transact runs fn in a transaction, and commits if it succeeds.
func (s *Store) transact(ctx context.Context, mode backend.Mode, fn func(*session) error) error {
	tx, err := s.begin(ctx, mode)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	t := &session{Store: s, survey: s.known.Load(), ctx: ctx, tx: tx}
	if err = t.recall(); err == nil {
		err = fn(t)
	}
	if err == nil && mode != backend.Snapshot {
		err = tx.Commit()
		wake.Notify(s.db.Info().Identity)
	}
	if errors.Is(err, backend.ErrOutdated) {
		s.known.Store(nil)
	}
	return s.explain(err)
}

// examine is transact with a new survey, for work that judges the tables. PostgreSQL
// cannot say cheaply that someone has altered one, so appends and reads trust the last.
func (s *Store) examine(ctx context.Context, mode backend.Mode, fn func(*session) error) error {
	s.known.Store(nil)
	return s.transact(ctx, mode, fn)
}

func (s *Store) begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	if mode != backend.Snapshot {
		if err := s.writable(); err != nil {
			return nil, err
		}
	}
	return s.db.Begin(ctx, mode)
}

func (s *Store) writable() error {
	if s.options.ReadOnly {
		return fmt.Errorf("the store was opened %w", ErrReadOnly)
	}
	return nil
}

// explain blames a duplicate key on the record that wrote it.
func (s *Store) explain(err error) error {
	duplicate, ok := err.(*data.DuplicateError) //nolint:errorlint // A wrapped one has been explained.
	if !ok {
		return err
	}
	e := &capability.RecordError{Seq: duplicate.Origin.Seq, Kind: s.layout.Kinds[duplicate.Origin.Kind].Name, Table: duplicate.Table.Name, Err: duplicate}
	e.Column = strings.Join(duplicate.Table.KeyNames(), ", ")
	if owner := s.owners[e.Table]; owner != nil {
		e.Projection = owner.Name
	}
	return e
}

// recall uses the last survey if it still holds, and otherwise makes another.
func (t *session) recall() error {
	if t.survey != nil && t.schemaVersion == t.tx.SchemaVersion() {
		if err := t.locate(); err != nil || t.positions[generationRow].revision == t.generation {
			return err
		}
	}
	if err := t.look(); err != nil {
		return err
	}
	if t.catalogued {
		t.known.Store(t.survey)
	}
	return nil
}

// locate reads the head and the positions, in one statement.
func (t *session) locate() error {
	t.head, t.positions = 0, make(map[string]position, len(t.projections)+1)
	if t.stored.Tables[t.layout.Header] == nil {
		return nil
	}
	head := "SELECT (SELECT max(h." + backend.Quote(t.layout.Position) + ") FROM " + backend.Quote(t.layout.Header) + " h)"
	rows := t.tx.Query(head + ", '', 0, 0, ''")
	if t.catalogued {
		rows = t.tx.Query(head+", projection, seq, revision, fingerprint FROM refold_positions WHERE history = $1", data.Text(t.schema.Name))
	}
	for row, err := range rows {
		if err != nil {
			return err
		}
		if row[0].Class > data.ClassInt {
			return incompatible("%s.%s holds %s, and a position must be an integer", t.layout.Header, t.layout.Position, row[0].Describe())
		}
		t.head, t.positions[row[1].Text] = row[0].Int, position{row[2].Int, row[3].Int, row[4].Text}
	}
	if len(t.positions) == 0 {
		return fmt.Errorf("%w: refold_positions has lost its rows; restore a backup", ErrCorrupt)
	}
	return nil
}

// positionAt returns the position of a projection that has read through seq.
func (t *session) positionAt(p *declared, seq int64) (position, error) {
	if !t.layout.Adopted {
		return position{seq: seq}, nil
	}
	fingerprint, err := t.history.Fingerprint(t.tx, &t.stored, p.Inputs, seq)
	return position{seq: seq, fingerprint: fingerprint}, err
}

// beside runs fn in a snapshot on another connection, if that sees the same
// history and can put a second core to work. Otherwise it runs fn in t.
func (t *session) beside(ctx context.Context, fn func(*session) error) error {
	if t.edited {
		return fn(t)
	}
	tx, err := t.tx.Companion(ctx)
	if err != nil {
		return err
	}
	if tx == nil {
		return fn(t)
	}
	defer tx.Rollback()
	other := &session{Store: t.Store, survey: t.known.Load(), ctx: ctx, tx: tx}
	if err := other.recall(); err != nil {
		return err
	}
	return fn(other)
}
