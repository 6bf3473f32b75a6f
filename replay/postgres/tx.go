package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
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
	queue   []queued
	cursors int
}

type queued struct {
	sql   string
	args  []data.Value
	blame func() error // for a duplicate key
}

func (db *database) Begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	return db.begin(ctx, mode)
}

// A writer reads committed, so that what it reads after the lock is the latest.
func (db *database) begin(ctx context.Context, mode backend.Mode) (*tx, error) {
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	t := &tx{db: db, ctx: ctx, conn: conn, mode: mode}
	begin := []string{"BEGIN ISOLATION LEVEL READ COMMITTED", fmt.Sprintf("SET LOCAL lock_timeout = %d", min(max(1, db.Timeout.Milliseconds()), 1<<31-1)), "SET LOCAL jit = off"}
	switch mode {
	case backend.Snapshot:
		begin[0] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	case backend.Write:
		if begin = append(begin, lockStatement(writeLock)); db.Relaxed {
			begin = append(begin, "SET LOCAL synchronous_commit = off")
		}
	case backend.Bulk:
		begin = append(begin, lockStatement(writeLock))
	}
	for _, sql := range begin {
		if err := t.Exec(sql); err != nil {
			t.Rollback()
			return nil, err
		}
	}
	return t, nil
}

// with runs use on the driver's connection, which no one else is using meanwhile.
func (t *tx) with(use func(*pgx.Conn) error) error {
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
	switch state := code(err); {
	case err == nil:
		return nil
	case t.ctx.Err() != nil:
		return t.ctx.Err()
	case lost || errors.Is(err, sql.ErrConnDone):
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	case state == "55P03" || state == "40P01":
		return backend.Locked(t.db.Timeout)
	case state == "42P01" || state == "42703":
		return fmt.Errorf("%w: %w; run rebuild-projections --if-stale", backend.ErrOutdated, err)
	case state == "26000" || state == "42P05": // a prepared statement is missing, or is another client's
		return fmt.Errorf("%w; behind a transaction pooler, add default_query_exec_mode=exec to the URL", err)
	case strings.HasPrefix(state, "XX00") && state != "XX000":
		return fmt.Errorf("%w: %w", backend.ErrCorrupt, err)
	}
	return err
}

// arguments are sent as text, which the server converts to each parameter's type.
func arguments(values []data.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		if v.Class == data.ClassInt || v.Class == data.ClassReal {
			args[i] = v.String()
		} else {
			args[i] = v.Driver()
		}
	}
	return args
}

// send runs the queue in one round trip, and returns the rows of its last statement.
func (t *tx) send(conn *pgx.Conn) (values []data.Value, width int, err error) {
	queue := t.queue
	if t.queue = nil; len(queue) == 0 {
		return nil, 0, nil
	}
	var batch pgx.Batch
	for _, q := range queue {
		batch.Queue(q.sql, arguments(q.args)...)
	}
	results := conn.SendBatch(t.ctx, &batch)
	defer func() { err = cmp.Or(err, results.Close()) }()
	for _, q := range queue {
		if values, width, err = readRows(results.Query()); takenKey(err) && q.blame != nil {
			return nil, 0, q.blame()
		} else if err != nil {
			return nil, 0, err
		}
	}
	return values, width, nil
}

func readRows(rows pgx.Rows, err error) (values []data.Value, width int, _ error) {
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	for rows.Next() {
		row, err := rows.Values()
		if err != nil {
			return nil, 0, err
		}
		for _, x := range row {
			switch n := x.(type) {
			case int32:
				x = int64(n)
			case int16:
				x = int64(n)
			}
			values = append(values, data.FromDriver(x))
		}
		width = len(row)
	}
	return values, width, rows.Err()
}

func (t *tx) enqueue(statements ...queued) error {
	for _, q := range statements {
		if err := t.db.Announce(q.sql); err != nil {
			return err
		}
	}
	t.queue = append(t.queue, statements...)
	return nil
}

func (t *tx) Exec(sql string, args ...data.Value) error {
	return t.with(func(*pgx.Conn) error { return t.enqueue(queued{sql: sql, args: args}) })
}

// now runs statements at once, and unprepared. A batch prepares all of its
// statements first, so it cannot hold DDL that a later one depends on.
func (t *tx) now(sql string) error {
	return t.direct(sql, func(conn *pgx.Conn) error {
		_, err := conn.PgConn().Exec(t.ctx, sql).ReadAll()
		return err
	})
}

// direct sends the queue, and then has run send sql in its own way.
func (t *tx) direct(sql string, run func(*pgx.Conn) error) error {
	return t.with(func(conn *pgx.Conn) error {
		if _, _, err := t.send(conn); err != nil {
			return err
		}
		if err := t.db.Announce(sql); err != nil {
			return err
		}
		return run(conn)
	})
}

func (t *tx) fetch(statements ...queued) (values []data.Value, width int, err error) {
	err = t.with(func(conn *pgx.Conn) (err error) {
		if err = t.enqueue(statements...); err == nil {
			values, width, err = t.send(conn)
		}
		return err
	})
	return values, width, err
}

func each(values []data.Value, width int, err error, yield func([]data.Value, error) bool) bool {
	if err != nil {
		yield(nil, err)
		return false
	}
	for i := 0; i < len(values); i += width {
		if !yield(values[i:i+width], nil) {
			return false
		}
	}
	return true
}

func (t *tx) Query(sql string, args ...data.Value) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		values, width, err := t.fetch(queued{sql: sql, args: args})
		each(values, width, err, yield)
	}
}

func (t *tx) SQL() (*sqlx.Conn, error) {
	_, _, err := t.fetch()
	return t.conn, err
}

// Commit sends COMMIT by itself, so that only a loss of that one statement leaves
// the outcome unknown.
func (t *tx) Commit() error {
	defer t.Rollback()
	if t.mode == backend.Write || t.mode == backend.Bulk {
		if err := t.Exec("NOTIFY " + channel); err != nil {
			return err
		}
	}
	if _, _, err := t.fetch(); err != nil {
		return err
	}
	if err := cmp.Or(t.ctx.Err(), t.db.Announce("COMMIT")); err != nil {
		return err
	}
	t.ctx = context.WithoutCancel(t.ctx)
	var cause error
	err := t.with(func(conn *pgx.Conn) error {
		tag, err := conn.Exec(t.ctx, "COMMIT")
		if cause = err; err == nil && tag.String() != "COMMIT" {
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
			return driver.ErrBadConn // so that the pool does not keep it
		}
		return nil
	})
	_ = t.conn.Close()
}

func (t *tx) SchemaVersion() int64    { return 0 }
func (t *tx) Sharable() bool          { return false }
func (t *tx) Occupied() (bool, error) { return false, nil }
