package catalog

import (
	"context"
	"maps"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
)

// Session is one transaction, with what it found in the database.
type Session struct {
	Ctx context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	Tx  backend.Tx
	// Log is the transaction that reads history. It is Tx, or a snapshot beside that.
	Log    backend.Tx
	Schema *Schema
	// Head is the latest seq when the transaction began, or 0.
	Head int64

	database  *Database
	state     *schemaState
	positions map[string]Position
	// positionsErr is what kept the positions from being read.
	positionsErr error
	// seen is the latest record that the store knew of before the transaction began, and
	// latest is the one that the transaction knows of.
	seen, latest history.Mark
	settled      int64 // no record will commit at or below this seq
	thorough     bool
	saved        bool // it has changed the catalog
}

// run reads the state of the database in a transaction, and then runs fn. It reads history from logBeside,
// unless that is nil.
func (s *Session) run(tx backend.Tx, logBeside backend.DB, fn func(*Session) error) error {
	if err := s.enter(tx); err != nil {
		return err
	}
	if logBeside != nil {
		log, err := s.beginLog(logBeside)
		if err != nil {
			return err
		}
		defer log.Rollback()
		s.Log = log
	}
	if err := s.refreshSchemaState(); err != nil {
		return err
	}
	s.database.see(s.latest)
	return fn(s)
}

// enter gives the session a transaction that has yet to run a statement.
func (s *Session) enter(tx backend.Tx) error {
	s.Tx, s.Log = tx, tx
	if s.database.SideBySide && s.database.catalogued.Load() {
		return tx.JoinReaders(formatTable.Name)
	}
	return nil
}

// History returns history as this transaction sees it.
func (s *Session) History() history.Reader {
	return history.Reader{History: s.Schema.History, Stored: &s.state.stored, DB: s.Log}
}

// Ping runs a statement that does nothing.
func (s *Session) Ping() error {
	_, err := backend.First(s.Tx.Query("SELECT 1"))
	return err
}

// Catalogued reports whether the database has a catalog of this history.
func (s *Session) Catalogued() bool { return s.state.catalogued }

// WithReadConn runs fn in a snapshot on another connection, if that can put a second
// core to work. Otherwise it runs fn in this session, as it must once the session has
// changed the catalog, which no other connection would see, or if it has a snapshot of the log.
func (s *Session) WithReadConn(ctx context.Context, fn func(*Session) error) error {
	if s.saved || s.Log != s.Tx {
		return fn(s)
	}
	tx, err := s.Tx.Companion(ctx)
	if err != nil {
		return err
	}
	if tx == nil {
		return fn(s)
	}
	defer tx.Rollback()
	return s.database.newSession(ctx, s.seen).run(tx, nil, fn)
}

// WithSameSnapshot is WithReadConn for work that must see the rows that this session sees. If a writer
// came between the two snapshots, it runs fn in this session.
func (s *Session) WithSameSnapshot(fn func(*Session) error) error {
	return s.WithReadConn(s.Ctx, func(other *Session) error {
		// Every change to a projection's rows changes its position's revision.
		if other.Head != s.Head || !maps.Equal(other.positions, s.positions) || other.state.schemaVersion != s.state.schemaVersion {
			return fn(s)
		}
		return fn(other)
	})
}

// refreshSchemaState takes the cached state if it still holds, and otherwise loads another.
func (s *Session) refreshSchemaState() error {
	cached := s.database.cached.Load()
	if cached != nil && cached.schemaVersion == s.Tx.SchemaVersion() && cached.logVersion == s.Log.SchemaVersion() {
		s.state = cached
		if err := s.readPositions(); err != nil {
			return err
		}
		if s.Generation() == cached.generation {
			return nil
		}
	}
	if err := s.reloadSchemaState(); err != nil {
		return err
	}
	// With no generation, nothing would show that the catalog had changed.
	if s.state.generation != 0 {
		s.database.cached.Store(s.state)
	}
	return nil
}

func (s *Session) reloadSchemaState() error {
	state, err := loadSchemaState(s.Tx, s.Log, s.Schema, s.database.SideBySide)
	if err != nil {
		return err
	}
	s.state = state
	if err := s.readPositions(); err != nil {
		return err
	}
	state.generation = s.Generation()
	return s.SkipList().judgeProjections()
}

// save stores an edited document. The resulting state is this session's alone, since
// the transaction may yet be rolled back.
func (s *Session) save(d *document) error {
	if err := writeDocument(s.Tx, s.Schema.Name, d); err != nil {
		return err
	}
	s.saved = true
	return s.reloadSchemaState()
}
