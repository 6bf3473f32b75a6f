package replay

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/live"
)

// Tx is a write transaction. It reads as a [Snapshot] does, and its reads see what
// it has appended. It is a typedtable.Reader.
type Tx struct{ Snapshot }

// Write runs fn in a write transaction, and commits unless fn fails or panics.
// Writers take turns, so nothing that fn reads can change before it commits.
// Projections are checked and caught up first.
//
// Each call has the write lock to itself, and a commit of its own. Where many append at once,
// decide in [Store.Read] and call [Store.AppendUnless] instead.
func (s *Store) Write(ctx context.Context, fn func(*Tx) error) error {
	ctx, end := s.db.Observer.Start(ctx, observe.Write)
	outcome := observe.Outcome{Err: errPanicked}
	defer func() { end(outcome) }()
	outcome.Err = s.publicError(s.tables.Write(ctx, func(w *live.Writer) error {
		err := s.withTx(w, fn)
		outcome.Records = w.Appended()
		return err
	}))
	return outcome.Err
}

func (s *Store) withTx(w *live.Writer, fn func(*Tx) error) error {
	v := w.View(s.publicError)
	defer v.End()
	return fn(&Tx{s.newSnapshot(v)})
}

// errPanicked is what an observer is told of a write whose function never returned.
var errPanicked = errors.New("the write's function panicked")

// Append adds a record, folds it into the projections, and returns its seq. Rows
// are buffered, so many appends in one transaction are fast.
//
// A record that does not fit its kind is refused, and the transaction may go on.
// If a handler fails, so does the whole transaction.
func (tx *Tx) Append(r capability.Record) (int64, error) {
	if r.At.IsZero() {
		r.At = tx.Now()
	}
	return tx.view.Append(openRecord(r))
}

// SQL returns the transaction for plain statements, as on an application's own
// tables. Each sees the rows of every record appended so far. They are passed on
// untouched, so they use the database's own placeholders. Rolling back to a savepoint
// undoes the records appended since, with their rows.
//
// A savepoint is no way to go on after a handler's failure or a duplicate key. On SQLite the temporary storage of
// these statements, such as a sort, is in memory.
func (tx *Tx) SQL() sqlx.ExtContext { return tx.view.SQL() }

// SQLTx is [Tx.SQL] for a library that wants a *sql.Tx, as sqlc's queries and River's InsertTx do.
// The transaction is still the Write's to end, so a call of its Commit or Rollback fails the Write.
// A mistake in a prepared statement shows when that is run. For a pgx.Tx, see postgres.Tx.
func (tx *Tx) SQLTx() *sql.Tx { return tx.view.SQLTx() }
