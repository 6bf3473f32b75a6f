package catalog

import (
	"cmp"
	"context"

	"github.com/refold/refold/internal/backend"
)

// This file is about a log that is in another database, or on a server where many write at once.

// logDatabase returns the database that holds history.
func (d *Database) logDatabase() backend.DB { return cmp.Or(d.Log, d.Backend) }

func (d *Database) logIsOnServer() bool {
	return !d.Schema.History.IsOwn() && d.logDatabase().Info().IsServer
}

// CountsRecords reports whether each position keeps the number of records at or below it. The first
// release's logs do not, so one whose owner prunes it still does not make its projections stale.
func (d *Database) CountsRecords() bool {
	return d.Log != nil || d.logIsOnServer() || d.Schema.History.HasExpressions()
}

// logBeside returns the database in which a transaction needs a snapshot of its own to read history,
// or nil. A server's write transaction sees each new commit, and would let the author's SQL write.
func (d *Database) logBeside(mode backend.Mode) backend.DB {
	if d.Log != nil || d.logIsOnServer() && mode != backend.Snapshot {
		return d.logDatabase()
	}
	return nil
}

// settle waits for the writers of a log on a server, before the session begins.
func (s *Session) settle() error {
	d := s.database
	if !d.logIsOnServer() {
		return nil
	}
	log, err := d.logDatabase().Begin(s.Ctx, backend.Snapshot)
	if err != nil {
		return err
	}
	defer log.Rollback()
	s.settled, err = s.Schema.Adopted().Settle(s.Ctx, log, d.Timeout, func(transaction string) {
		d.Logger.WarnContext(s.Ctx, "waiting for a writer of the log", "writer", transaction)
	})
	return err
}

// beginLog starts the session's snapshot of the log. The store's transaction must be under way first,
// or it could find a position that is past that snapshot's head.
func (s *Session) beginLog(in backend.DB) (backend.Tx, error) {
	if err := s.Ping(); err != nil {
		return nil, err
	}
	return in.Begin(s.Ctx, backend.Snapshot)
}

// FollowingWarnings says what makes an adopted log slow or unsafe to follow.
func (d *Database) FollowingWarnings(ctx context.Context) (warnings []string, err error) {
	err = d.Transact(ctx, backend.Snapshot, func(s *Session) error {
		unsafe, fenceErr := s.Schema.History.FenceWarning(s.Log)
		if unsafe != "" {
			warnings = append(warnings, unsafe)
		}
		lacksIndex, err := s.Schema.History.LacksIndex(s.Log)
		if lacksIndex {
			warnings = append(warnings, "the log's position has no index, so each look for new records reads the whole log")
		}
		return cmp.Or(fenceErr, err)
	})
	return warnings, err
}

// CanCopyHistory reports whether a SQLite file could hold this history as it is declared.
func (s *Session) CanCopyHistory() bool { return s.Schema.History.CanCopy(&s.state.stored) }
