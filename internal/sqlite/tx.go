//go:build cgo

package sqlite

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"io/fs"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// tx is a transaction, begun by hand because the driver ignores TxOptions.
type tx struct {
	db            *database
	ctx           context.Context //nolint:containedctx // It governs the transaction, as in database/sql.
	conn          *sqlx.Conn
	mode          backend.Mode
	begun, ended  bool
	schemaVersion int64
	// These are set for a guest that reads with no locks, on a connection of its own.
	unlocked *unlockedRead
	ownPool  *sqlx.DB

	// cursors holds the results that are being read. The connection guards it.
	cursors []*cursor
	// dropped holds, by table, the definitions of what dropIndexesForLoad has dropped.
	dropped map[string][]string
}

// Without these, dropping a table would cascade into an application's rows, and its
// views and foreign keys would follow a renamed table.
const (
	beforeReplacingTables = "PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON; " + tempOnDisk
	afterReplacingTables  = "PRAGMA foreign_keys = ON; PRAGMA legacy_alter_table = OFF; " + tempInMemory
)

func (t *tx) replacesTables() bool { return t.mode == backend.Bulk || t.mode == backend.Unordered }

// connect takes the connection that a transaction of this mode runs on.
func (db *database) connect(ctx context.Context, mode backend.Mode, start time.Time) (*tx, error) {
	if db.closed.Load() {
		return nil, backend.ErrClosed
	}
	if mode != backend.Snapshot {
		if err := db.checkMayWrite(); err != nil {
			return nil, err
		}
		if err := db.writerTurn.TakeToWrite(ctx, start, db.config.Timeout); err != nil {
			return nil, err
		}
	}
	t := &tx{db: db, ctx: ctx, mode: mode}
	err := db.retrySince(ctx, start, t.takeConn)
	// The files are checked afterwards, in case that connection is a new one.
	seen, refusal := db.files.check()
	if refusal == nil && mode != backend.Snapshot {
		refusal = db.files.checkOneName(seen)
	}
	if err := cmp.Or(refusal, err); err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

func (db *database) checkMayWrite() error {
	if db.writer == nil {
		return fmt.Errorf("%s: %w; check the permissions of the file and of its folder", db.config.Target, fs.ErrPermission)
	}
	return nil
}

func (t *tx) takeConn() (err error) {
	pool := t.db.writer
	if t.mode == backend.Snapshot {
		pool, err = t.chooseReaders()
		if err != nil {
			return err
		}
	}
	t.conn, err = pool.Connx(t.ctx)
	return err
}

func (t *tx) chooseReaders() (_ *sqlx.DB, err error) {
	if t.db.guest != nil && t.unlocked == nil {
		t.unlocked, err = t.db.guest.planRead()
	}
	if t.unlocked == nil {
		return t.db.readers, err
	}
	if t.ownPool == nil {
		t.ownPool = newPool(t.db.path, t.unlocked.options, "")
	}
	return t.ownPool, nil
}

// release gives back what connect took.
func (t *tx) release() {
	if t.conn != nil {
		_ = t.conn.Close()
	}
	if t.ownPool != nil {
		_ = t.ownPool.Close()
	}
	if t.mode != backend.Snapshot {
		t.db.writerTurn.Return()
	}
}

func (db *database) Begin(ctx context.Context, mode backend.Mode) (backend.Tx, error) {
	start := backend.WaitStart(ctx)
	t, err := db.connect(ctx, mode, start)
	if err != nil {
		return nil, err
	}
	if err := t.begin(start); err != nil {
		t.Rollback()
		return nil, err
	}
	return t, nil
}

// begin takes the write lock, or the snapshot, at once. A deferred transaction would
// fail if it had to upgrade.
func (t *tx) begin(start time.Time) error {
	if t.replacesTables() {
		if err := t.script(beforeReplacingTables); err != nil {
			return err
		}
	}
	statement := "BEGIN IMMEDIATE"
	if t.mode == backend.Snapshot {
		statement = "BEGIN"
	}
	if err := t.db.retrySince(t.ctx, start, func() error { return t.Exec(statement) }); err != nil {
		return err
	}
	t.begun = true
	// This is the first read, so it also fixes a snapshot.
	return t.db.retrySince(t.ctx, start, func() (err error) {
		t.schemaVersion, err = backend.Integer(t.Query("PRAGMA schema_version"))
		return err
	})
}

// Companion helps in WAL mode, where readers and the writer do not block each other.
func (t *tx) Companion(ctx context.Context) (backend.Tx, error) {
	mode, err := backend.First(t.Query("PRAGMA journal_mode"))
	if err != nil || mode[0].Text != "wal" || t.unlocked != nil {
		return nil, err
	}
	return t.db.Begin(ctx, backend.Snapshot)
}

// JoinReaders has nothing to do, since a snapshot also fixes the schema.
func (t *tx) JoinReaders(string) error { return nil }

// ExcludeReaders has nothing to do, for the same reason.
func (t *tx) ExcludeReaders(string) error { return nil }

// withConn runs use on the driver's connection, which no one else is using meanwhile.
func (t *tx) withConn(use func(*sqlite3.SQLiteConn) error) error {
	return translate(t.conn.Raw(func(conn any) error {
		return use(conn.(*sqlite3.SQLiteConn)) //nolint:forcetypeassert // The connector makes it so.
	}))
}

// start runs use on the connection after checking that the transaction is still open.
// SQLite rolls back by itself on an interrupt or a full disk, and later statements would
// then autocommit.
func (t *tx) start(sql string, use func(*sqlite3.SQLiteConn) error) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if err := t.db.config.Announce(t.ctx, sql); err != nil {
		return err
	}
	return t.withConn(func(conn *sqlite3.SQLiteConn) error {
		if t.begun && conn.AutoCommit() {
			return errRolledBack
		}
		return use(conn)
	})
}

// script runs statements that are not worth caching, and may be long. Being open to
// cancellation costs it a goroutine.
func (t *tx) script(sql string) error {
	return t.start(sql, func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.ExecContext(t.ctx, sql, nil)
		return err
	})
}

func (t *tx) Exec(sql string, args ...data.Value) error { return t.execBound(sql, bind(args)) }

// execBound runs one statement as a query, which the driver always caches, and whose
// arguments it binds in one call into C rather than one for each.
func (t *tx) execBound(sql string, args []driver.NamedValue) error {
	return t.start(sql, func(conn *sqlite3.SQLiteConn) error {
		rows, err := conn.QueryContext(context.Background(), sql, args)
		if err != nil {
			return err
		}
		return rows.Close()
	})
}

func bind(args []data.Value) []driver.NamedValue {
	values := make([]driver.NamedValue, len(args))
	for i, v := range args {
		values[i] = driver.NamedValue{Ordinal: i + 1, Value: v.Driver()}
	}
	return values
}

func (t *tx) SQL() (*sqlx.Conn, error) {
	if err := t.restoreAllIndexes(); err != nil {
		return nil, err
	}
	return t.conn, t.start("-- the caller's statement", func(*sqlite3.SQLiteConn) error { return nil })
}

// Hurry has nothing to do, since there are no round trips.
func (t *tx) Hurry() {}

func (t *tx) Commit() error {
	defer t.Rollback()
	if err := t.ctx.Err(); err != nil {
		return err
	}
	t.closeCursors()
	if err := t.restoreAllIndexes(); err != nil {
		return err
	}
	waiting := t.ctx
	t.ctx = context.WithoutCancel(t.ctx)
	// Outside WAL mode a reader makes COMMIT busy, and it can be tried again.
	if err := t.db.retry(waiting, func() error { return t.Exec("COMMIT") }); err != nil {
		return err
	}
	t.begun = false
	// A write to a file that has been replaced meanwhile must not be acknowledged.
	seen, err := t.db.files.check()
	if err == nil && t.mode.IsShortWrite() {
		t.limitWAL(seen.walBytes)
	}
	return err
}

func (t *tx) Rollback() {
	if t.ended {
		return
	}
	t.ended = true
	t.closeCursors()
	_ = t.withConn(func(conn *sqlite3.SQLiteConn) error {
		if t.reset(conn) != nil {
			return driver.ErrBadConn // This keeps the pool from using the connection again.
		}
		return nil
	})
	t.release()
}

// reset leaves the connection as the next transaction expects it.
func (t *tx) reset(conn *sqlite3.SQLiteConn) error {
	if !conn.AutoCommit() {
		if _, err := conn.Exec("ROLLBACK", nil); err != nil {
			return err
		}
	}
	if !t.replacesTables() {
		return nil
	}
	_, err := conn.Exec(afterReplacingTables, nil)
	return err
}
