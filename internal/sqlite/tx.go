//go:build cgo

package sqlite

import (
	"cmp"
	"context"
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// tx is a transaction, begun by hand because the driver ignores TxOptions.
type tx struct {
	db      *database
	ctx     context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	conn    *sqlx.Conn
	mode    backend.Mode
	open    bool
	ended   bool
	version int64
	// stripped is the definitions of what strip has dropped, by table.
	stripped map[string][]string
	// cursors holds the results that are still being read. The connection guards it.
	cursors []driver.Rows
}

var errEnded = errors.New("the transaction has ended, or an earlier error rolled it back")

func (db *database) connect(ctx context.Context, mode backend.Mode, start time.Time) (*tx, error) {
	t, connections := &tx{db: db, ctx: ctx, mode: mode}, db.readers
	if mode != backend.Snapshot {
		connections = db.writer
		select {
		case db.turn <- struct{}{}:
		default:
			select {
			case db.turn <- struct{}{}:
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(db.Timeout):
				return nil, db.lockedHere()
			}
		}
	}
	err := db.retryFrom(ctx, start, func() (err error) {
		t.conn, err = connections.Connx(ctx)
		return err
	})
	if err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

// Begin takes the write lock, or the snapshot, at once. A deferred transaction
// would fail if it had to upgrade.
func (db *database) Begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	start := time.Now()
	t, err := db.connect(ctx, mode, start)
	if err != nil {
		return nil, err
	}
	begin := "BEGIN IMMEDIATE"
	switch mode {
	case backend.Snapshot:
		begin = "BEGIN"
	case backend.Bulk, backend.Unordered:
		// Otherwise dropping a table would cascade into an application's rows, and
		// its views and foreign keys would follow a renamed one.
		err = t.script("PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON; " + tempOnDisk)
	}
	if err == nil {
		err = db.retryFrom(ctx, start, func() error { return t.Exec(begin) })
	}
	if t.open = err == nil; t.open {
		err = db.retryFrom(ctx, start, func() error {
			row, err := backend.First(t.Query("PRAGMA schema_version"))
			if err == nil {
				t.version = row[0].Int
			}
			return err
		})
	}
	if err != nil {
		t.Rollback()
		return nil, err
	}
	return t, nil
}

// with runs use on the driver's connection, which no one else is using meanwhile.
func (t *tx) with(use func(*sqlite3.SQLiteConn) error) error {
	return t.conn.Raw(func(conn any) error { return use(conn.(*sqlite3.SQLiteConn)) }) //nolint:forcetypeassert // The connector makes it so.
}

// closeCursor closes a result, unless the transaction has done so already.
func (t *tx) closeCursor(rows driver.Rows) {
	t.cursors = slices.DeleteFunc(t.cursors, func(open driver.Rows) bool { return open == rows })
	_ = rows.Close() // It would only repeat the error of the last read.
}

// closeCursors closes the results that a caller left open. One that stayed open would
// keep the connection on this transaction's snapshot, even after a commit or a rollback.
func (t *tx) closeCursors(*sqlite3.SQLiteConn) error {
	for len(t.cursors) > 0 {
		t.closeCursor(t.cursors[0])
	}
	return nil
}

// start is with for a new statement. An interrupt or a full disk rolls SQLite's
// transaction back, after which a statement would commit by itself.
func (t *tx) start(sql string, use func(*sqlite3.SQLiteConn) error) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if err := t.db.Announce(sql); err != nil {
		return err
	}
	return translate(t.with(func(conn *sqlite3.SQLiteConn) error {
		if t.open && conn.AutoCommit() {
			return errEnded
		}
		return use(conn)
	}))
}

func named(args []data.Value) []driver.NamedValue {
	values := make([]driver.NamedValue, len(args))
	for i, v := range args {
		values[i] = driver.NamedValue{Ordinal: i + 1, Value: v.Driver()}
	}
	return values
}

// script runs statements that are not worth caching, and may be long. Being open to
// cancellation costs it a goroutine.
func (t *tx) script(sql string) error {
	return t.start(sql, func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.ExecContext(t.ctx, sql, nil)
		return err
	})
}

// run runs one statement as a query, which the driver always caches, and whose
// arguments it binds in one call into C rather than one for each.
func (t *tx) run(sql string, args []driver.NamedValue) error {
	return t.start(sql, func(conn *sqlite3.SQLiteConn) error {
		rows, err := conn.QueryContext(context.Background(), sql, args)
		if err != nil {
			return err
		}
		return rows.Close()
	})
}

func (t *tx) Exec(sql string, args ...data.Value) error { return t.run(sql, named(args)) }

func (t *tx) Query(sql string, args ...data.Value) data.Rows {
	return t.query(context.Background(), sql, args)
}

func (t *tx) Stream(sql string, args ...data.Value) data.Rows { return t.query(t.ctx, sql, args) }

// query reads a few rows each time it has the connection.
func (t *tx) query(ctx context.Context, sql string, args []data.Value) data.Rows {
	const maxRows, maxBytes = 64, 64 << 10
	return func(yield func([]data.Value, error) bool) {
		if err := t.restore(sql); err != nil {
			yield(nil, err)
			return
		}
		var (
			rows   driver.Rows
			raw    []driver.Value
			values []data.Value
		)
		fetch := func(*sqlite3.SQLiteConn) error {
			values = values[:0]
			for n, size := 0, 0; n < maxRows && size < maxBytes; n++ {
				if err := rows.Next(raw); err != nil {
					t.closeCursor(rows)
					return err
				}
				for _, x := range raw {
					v := data.FromDriver(x)
					values, size = append(values, v), size+len(v.Text)
				}
			}
			return nil
		}
		err := t.start(sql, func(conn *sqlite3.SQLiteConn) (err error) {
			if rows, err = conn.QueryContext(ctx, sql, named(args)); err != nil {
				return err
			}
			t.cursors = append(t.cursors, rows)
			raw = make([]driver.Value, len(rows.Columns()))
			values = make([]data.Value, 0, 8*len(raw))
			return fetch(conn)
		})
		defer func() {
			if err == nil {
				_ = t.with(func(*sqlite3.SQLiteConn) error {
					t.closeCursor(rows)
					return nil
				})
			}
		}()
		for {
			for i := 0; i < len(values); i += len(raw) {
				if !yield(values[i:i+len(raw)], nil) {
					return
				}
			}
			if err != nil {
				break
			}
			values = values[:0]
			err = translate(t.with(fetch))
			if errors.Is(err, dbsql.ErrConnDone) {
				err = backend.ErrEnded
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

func (t *tx) SQL() (*sqlx.Conn, error) {
	if err := t.restore(""); err != nil {
		return nil, err
	}
	return t.conn, t.start("-- the caller's statement", func(*sqlite3.SQLiteConn) error { return nil })
}

func (t *tx) Commit() error {
	defer t.Rollback()
	if err := cmp.Or(t.ctx.Err(), t.with(t.closeCursors), t.restore("")); err != nil {
		return err
	}
	waiting := t.ctx
	t.ctx = context.WithoutCancel(t.ctx)
	// Outside WAL mode a reader makes COMMIT busy, and it can be tried again.
	if err := t.db.retry(waiting, func() error { return t.Exec("COMMIT") }); err != nil {
		return err
	}
	if t.mode != backend.Snapshot {
		listeners.kick(t.db.path)
	}
	return nil
}

func (t *tx) Rollback() {
	if t.ended {
		return
	}
	t.ended = true
	_ = t.with(func(conn *sqlite3.SQLiteConn) (err error) {
		_ = t.closeCursors(conn)
		if !conn.AutoCommit() {
			_, err = conn.Exec("ROLLBACK", nil)
		}
		if err == nil && (t.mode == backend.Bulk || t.mode == backend.Unordered) {
			_, err = conn.Exec("PRAGMA foreign_keys = ON; PRAGMA legacy_alter_table = OFF; "+tempInMemory, nil)
		}
		if err != nil {
			return driver.ErrBadConn // so that the pool does not keep it
		}
		return nil
	})
	t.release()
}

func (t *tx) release() {
	if t.conn != nil {
		_ = t.conn.Close()
	}
	if t.mode != backend.Snapshot {
		<-t.db.turn
	}
}

func (t *tx) SchemaVersion() int64 { return t.version }

// Sharable holds in WAL mode, where readers and the writer do not block each other.
func (t *tx) Sharable() bool {
	row, err := backend.First(t.Query("PRAGMA journal_mode"))
	return err == nil && row[0].Text == "wal"
}
