package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
)

// tx is a transaction. Statements that return nothing wait in a queue, and travel
// with the next one that does.
type tx struct {
	db    *database
	ctx   context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	conn  *sqlx.Conn
	mode  backend.Mode
	ended bool

	// These are guarded by the connection.
	queue   []statement
	cursors int // how many have been declared
}

func (db *database) Begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	return db.begin(ctx, mode)
}

func (db *database) begin(ctx context.Context, mode backend.Mode) (*tx, error) {
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	t := &tx{db: db, ctx: ctx, conn: conn, mode: mode}
	for _, sql := range t.openingStatements() {
		if err := t.Exec(sql); err != nil {
			t.Rollback()
			return nil, err
		}
	}
	return t, nil
}

func (t *tx) holdsWriteLock() bool { return t.mode == backend.Write || t.mode == backend.Bulk }

func (t *tx) openingStatements() []string {
	// A writer reads committed, so that what it reads after the lock is the latest.
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if t.mode == backend.Snapshot {
		begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	}
	// To the server, a timeout of zero would mean none.
	timeout := min(max(1, t.db.config.Timeout.Milliseconds()), math.MaxInt32)
	statements := []string{begin, fmt.Sprintf("SET LOCAL lock_timeout = %d", timeout), "SET LOCAL jit = off"}
	if t.holdsWriteLock() {
		statements = append(statements, lockStatement(writeLock))
	}
	if t.mode == backend.Write && t.db.config.Relaxed {
		statements = append(statements, "SET LOCAL synchronous_commit = off")
	}
	return statements
}

// Companion returns none, since the server already works on a core of its own.
func (t *tx) Companion(context.Context) (backend.Tx, error) { return nil, nil }

// withConn runs use on the driver's connection, which no one else is using meanwhile.
func (t *tx) withConn(use func(*pgx.Conn) error) error {
	if t.ended {
		return backend.ErrEnded
	}
	if err := t.ctx.Err(); err != nil {
		return err
	}
	lost := false
	err := t.conn.Raw(func(raw any) error {
		conn := raw.(*stdlib.Conn).Conn() //nolint:forcetypeassert // The pool makes it so.
		defer func() { lost = conn.IsClosed() }()
		return use(conn)
	})
	switch {
	case err == nil:
		return nil
	case t.ctx.Err() != nil:
		return t.ctx.Err()
	case lost || errors.Is(err, sql.ErrConnDone):
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	return t.db.translate(err)
}

func (t *tx) SQL() (*sqlx.Conn, error) {
	_, err := t.fetch()
	return t.conn, err
}

// Commit sends COMMIT by itself, so that only a loss of that one statement leaves
// the outcome unknown.
func (t *tx) Commit() error {
	defer t.Rollback()
	if t.holdsWriteLock() {
		if err := t.Exec("NOTIFY " + channel); err != nil {
			return err
		}
	}
	if _, err := t.fetch(); err != nil {
		return err
	}
	if err := cmp.Or(t.ctx.Err(), t.db.config.Announce("COMMIT")); err != nil {
		return err
	}
	t.ctx = context.WithoutCancel(t.ctx)
	var cause error
	err := t.withConn(func(conn *pgx.Conn) error {
		tag, err := conn.Exec(t.ctx, "COMMIT")
		cause = err
		if err == nil && tag.String() != "COMMIT" {
			return errors.New("an earlier error aborted the transaction, so it was rolled back")
		}
		return err
	})
	if cause != nil && errors.Is(err, backend.ErrUnavailable) {
		return fmt.Errorf("%w: the connection was lost (%w); retry only with the same key or operation id", backend.ErrUnknownOutcome, cause)
	}
	return err
}

func (t *tx) Rollback() {
	if t.ended {
		return
	}
	t.ended = true
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), 5*time.Second)
	defer cancel()
	_ = t.conn.Raw(func(raw any) error {
		conn := raw.(*stdlib.Conn).Conn() //nolint:forcetypeassert // The pool makes it so.
		if conn.PgConn().TxStatus() == 'I' && !conn.IsClosed() {
			return nil
		}
		if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
			return driver.ErrBadConn // This keeps the pool from using the connection again.
		}
		return nil
	})
	_ = t.conn.Close()
}
