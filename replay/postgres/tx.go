package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
)

// tx is a transaction. Statements that return nothing wait in a queue, and travel
// with the next one that does.
type tx struct {
	db   *database
	ctx  context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	conn *sqlx.Conn
	regime
	turn    backend.Turns // that it holds, if any
	ended   bool
	hurried bool
	// lockTimeout is what was left of the timeout when it began.
	lockTimeout time.Duration

	// These are guarded by the connection.
	queue       []statement
	queuedBytes int
	callerRan   bool // the caller has had the connection since the engine last did
	lent        bool // the caller has had it at all
	cursors     int  // how many have been declared
}

func (db *database) Begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	return db.begin(ctx, mode)
}

func (db *database) begin(ctx context.Context, mode backend.Mode) (*tx, error) {
	start := backend.WaitStart(ctx)
	t := &tx{db: db, ctx: ctx, regime: regime{mode: mode}}
	if err := t.waitForTurn(start); err != nil {
		return nil, err
	}
	inherited := t.conn != nil
	if !inherited {
		conn, err := db.connect(ctx)
		if err != nil {
			t.release()
			return nil, err
		}
		t.conn = conn
	}
	t.lockTimeout = db.config.Timeout - time.Since(start)
	if err := t.withConn(func(conn *pgx.Conn) error { return t.open(conn, inherited) }); err != nil {
		t.Rollback()
		return nil, err
	}
	return t, nil
}

// waitForTurn queues within the process, so that those who wait hold no connection. A
// rebuild's own transactions are bounded by its lock.
func (t *tx) waitForTurn(start time.Time) error {
	if t.holdsWriteLock() {
		if err := t.db.writers.TakeToWrite(t.ctx, start, t.db.config.Timeout); err != nil {
			return err
		}
		t.turn = t.db.writers
	}
	if t.mode != backend.Snapshot {
		return nil
	}
	select {
	case t.db.readers <- struct{}{}:
	case t.conn = <-t.db.handedOn:
	case <-t.ctx.Done():
		return t.ctx.Err()
	case <-time.After(max(t.db.config.Timeout, 30*time.Second)): // A reader waits for no lock, so a short timeout is not meant for it.
		const format = "%w: all %d of this Store's reading connections stayed in use; end reads sooner, or raise max_readers in the URL"
		return fmt.Errorf(format, backend.ErrLocked, cap(t.db.readers))
	}
	t.turn = t.db.readers
	return nil
}

// handOn gives a snapshot's turn and connection to a reader that is waiting, if there is one. That reader ends
// this snapshot as it begins its own, which spares a round trip just when connections are scarce.
func (t *tx) handOn() bool {
	isSound := false
	_ = t.conn.Raw(func(raw any) error {
		conn := raw.(*connection).free() //nolint:forcetypeassert // The pool makes it so.
		isSound = !conn.IsClosed() && conn.PgConn().TxStatus() == inTransaction
		return nil
	})
	if !isSound || t.ctx.Err() != nil {
		return false
	}
	select {
	case t.db.handedOn <- t.conn:
		return true
	default:
		return false
	}
}

// release gives back the connection and the turn.
func (t *tx) release() {
	if t.conn != nil {
		_ = t.conn.Close()
	}
	if t.turn != nil {
		t.turn.Return()
	}
}

func (t *tx) holdsWriteLock() bool { return t.mode == backend.Write || t.mode == backend.Bulk }

// open queues the statements that begin the transaction. An inherited connection is still in another's snapshot.
func (t *tx) open(conn *pgx.Conn, inherited bool) error {
	// Only a borrowed connection can have another. pgx cannot work with that, and would not say so.
	if encoding := conn.PgConn().ParameterStatus("client_encoding"); encoding != "UTF8" && encoding != "SQL_ASCII" {
		return backend.Incompatible("the connection's client_encoding is %s, which would change text; add client_encoding=UTF8 to the pool's URL", encoding)
	}
	// A writer reads committed, so that what it reads after the lock is the latest.
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if inherited {
		begin = "ROLLBACK AND CHAIN"
	} else if t.mode == backend.Snapshot {
		begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	}
	statements := []statement{{sql: begin}, t.applySettings(t.settings().begin)}
	if t.holdsWriteLock() {
		statements = append(statements, statement{sql: t.db.lockStatement(writeLock)})
	}
	return t.enqueue(statements...)
}

// Companion returns none, since the server already works on a core of its own.
func (t *tx) Companion(context.Context) (backend.Tx, error) { return nil, nil }

// withConn runs use, which sends the engine's statements, on the driver's connection.
func (t *tx) withConn(use func(*pgx.Conn) error) error {
	return t.withFreeConn(func(conn *pgx.Conn) error {
		if err := t.resumeAfterCaller(conn); err != nil {
			return err
		}
		return use(conn)
	})
}

// withFreeConn runs use on the driver's connection, which no one else is using meanwhile.
func (t *tx) withFreeConn(use func(*pgx.Conn) error) error {
	if t.ended {
		return backend.ErrEnded
	}
	if err := t.ctx.Err(); err != nil {
		return err
	}
	lost := false
	err := t.conn.Raw(func(raw any) error {
		conn := raw.(*connection).free() //nolint:forcetypeassert // The pool makes it so.
		if conn.PgConn().IsBusy() {
			return errors.New("a result of the caller's pgx.Tx is still open; close it before the next statement, append or return")
		}
		defer func() { lost = conn.IsClosed() }()
		return use(conn)
	})
	switch {
	case err == nil:
		return nil
	case t.ctx.Err() != nil:
		return t.ctx.Err()
	case lost || errors.Is(err, sql.ErrConnDone):
		return explainLoss(err)
	}
	return t.db.translate(err)
}

// resumeAfterCaller queues the engine's settings again, after statements of the caller's.
func (t *tx) resumeAfterCaller(conn *pgx.Conn) error {
	if !t.callerRan {
		return nil
	}
	if err := checkOpen(conn); err != nil {
		return err
	}
	t.callerRan = false
	return t.enqueue(t.applySettings(t.settings().resume))
}

// These are the states of a connection that is in no transaction, and of one that is in a sound one.
const idle, inTransaction = 'I', 'T'

// checkOpen fails if the caller has ended the transaction. Later statements would commit
// one by one, with no lock.
func checkOpen(conn *pgx.Conn) error {
	if !conn.IsClosed() && conn.PgConn().TxStatus() == idle {
		return errors.New("the transaction has ended: a statement of the caller's committed it or rolled it back")
	}
	return nil
}

func (t *tx) SQL() (*sqlx.Conn, error) {
	return t.conn, t.withFreeConn(func(conn *pgx.Conn) error {
		if t.callerRan {
			return checkOpen(conn)
		}
		if err := t.enqueue(statement{sql: t.settings().restore}); err != nil {
			return err
		}
		_, err := t.send(conn)
		t.callerRan = true
		t.lent = true
		return err
	})
}

func (t *tx) Rollback() {
	if t.ended {
		return
	}
	t.ended = true
	if t.mode == backend.Snapshot && !t.lent && t.handOn() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), 5*time.Second)
	defer cancel()
	_ = t.conn.Raw(func(raw any) error {
		conn := raw.(*connection).free() //nolint:forcetypeassert // The pool makes it so.
		if conn.PgConn().TxStatus() == idle && !conn.IsClosed() {
			return nil
		}
		if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
			return driver.ErrBadConn // This keeps the pool from using the connection again.
		}
		return nil
	})
	t.release()
}
