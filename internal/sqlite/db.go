//go:build cgo

package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
)

// database is a SQLite file, with one connection that writes and a pool that reads.
type database struct {
	backend.Config
	path    string
	readers *sqlx.DB
	writer  *sqlx.DB      // nil if read-only
	turn    chan struct{} // held while the writer is in use

	statements map[form]string // the writer's
}

// A second thread sorts for CREATE INDEX. A checkpoint every 4,096 pages, not 1,000,
// falls on fewer than one append in a hundred.
const writerPragmas = "PRAGMA threads = 1; PRAGMA wal_autocheckpoint = 4096; " + tempInMemory

// A statement of many rows journals each page that it touches, which in a file nearly
// doubles what an import writes. But DROP TABLE and CREATE INDEX need temporary room
// in proportion to their table, so theirs is on disk.
const tempInMemory, tempOnDisk = "PRAGMA temp_store = MEMORY", "PRAGMA temp_store = FILE"

// Open opens a SQLite file. It is a backend.Driver.
func Open(ctx context.Context, config backend.Config) (backend.DB, error) {
	path, err := locate(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Target, err)
	}
	db := &database{Config: config, path: path, turn: make(chan struct{}, 1)}
	db.readers = pool(path, "mode=ro&_cache_size=-2048", "")
	first := db.readers
	if !config.ReadOnly {
		options := "mode=rw&_foreign_keys=1&_cache_size=-16384&_synchronous=FULL"
		if config.Relaxed {
			options = strings.Replace(options, "FULL", "NORMAL", 1)
		}
		if config.Create {
			options = strings.Replace(options, "rw", "rwc", 1)
		}
		db.writer = pool(path, options, writerPragmas)
		first = db.writer
	}
	if err = db.probe(ctx, first); config.ReadOnly && (is(err, sqlite3.ErrCantOpen) || is(err, sqlite3.ErrReadonly)) {
		err = db.openFrozen(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", config.Target, err), db.Close())
	}
	return db, nil
}

func locate(config backend.Config) (string, error) {
	if config.Target == "" || config.Target == ":memory:" {
		return "", errors.New("a store needs a file, which its connections share; give a path")
	}
	path, err := filepath.Abs(config.Target)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && !config.Create:
		return "", fmt.Errorf("%w: the file does not exist; check the path", backend.ErrNotFound)
	case missing:
		folder, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", fmt.Errorf("%w: its folder does not exist; create that, or check the path", backend.ErrNotFound)
		}
		return filepath.Join(folder, filepath.Base(path)), nil
	case err != nil:
		return "", err
	case info.IsDir():
		return "", fmt.Errorf("%w: that is a folder; give the path of a database file", backend.ErrNotFound)
	case info.Size() == 0 && !config.Create:
		return "", fmt.Errorf("%w: the file is empty; check the path", backend.ErrNotFound)
	}
	return filepath.EvalSymlinks(path)
}

// openFrozen reads a WAL-mode file in a folder where its -shm file cannot be
// made. Neither way of doing so takes locks, which suits a backup.
func (db *database) openFrozen(ctx context.Context) error {
	options := "mode=ro&immutable=1"
	if _, err := os.Stat(db.path + "-wal"); err == nil {
		options = "mode=ro&vfs=unix-none&_locking=EXCLUSIVE" // immutable would ignore the WAL
	}
	_ = db.readers.Close()
	db.readers = pool(db.path, options, "")
	return db.probe(ctx, db.readers)
}

func (db *database) probe(ctx context.Context, connections *sqlx.DB) error {
	return db.retry(ctx, func() error {
		_, err := connections.ExecContext(ctx, "SELECT 1 FROM sqlite_schema LIMIT 0")
		return err
	})
}

type connector struct{ dsn, setup string }

func (connector) Driver() driver.Driver { return &sqlite3.SQLiteDriver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	return (&sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.Exec(c.setup, nil)
		return err
	}}).Open(c.dsn)
}

// pool opens connections as they are needed. The driver keeps each one's prepared
// statements, by their text. Its busy timeout is short because a context cannot
// cut one short: retry does the waiting.
func pool(path, options, setup string) *sqlx.DB {
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options + "&_mutex=no&_busy_timeout=1&_stmt_cache_size=256"}
	connections := sql.OpenDB(connector{dsn.String(), setup})
	connections.SetMaxIdleConns(8)
	return sqlx.NewDb(connections, "sqlite3")
}

// retry repeats op while the database is busy, up to the timeout.
func (db *database) retry(ctx context.Context, op func() error) error {
	return db.retryFrom(ctx, time.Now(), op)
}

func (db *database) retryFrom(ctx context.Context, start time.Time, op func() error) error {
	for {
		err := op()
		if !is(err, sqlite3.ErrBusy) && !is(err, sqlite3.ErrProtocol) {
			return translate(err)
		}
		waited := time.Since(start)
		if waited >= db.Timeout {
			return backend.Locked(db.Timeout)
		}
		// Jitter keeps racing creators from colliding again. A long wait polls less.
		if err := backend.Sleep(ctx, rand.N(min(time.Millisecond+waited/200, 10*time.Millisecond))); err != nil {
			return err
		}
	}
}

// lockedHere reports that the writer stayed in use within this process.
func (db *database) lockedHere() error {
	return fmt.Errorf("%w (this Store has the lock: inside Write, use its Tx)", backend.Locked(db.Timeout))
}

func is(err error, code sqlite3.ErrNo) bool {
	e, ok := errors.AsType[sqlite3.Error](err)
	return ok && e.Code == code
}

func translate(err error) error {
	switch {
	case err == nil || errors.Unwrap(err) != nil || errors.Is(err, backend.ErrCorrupt):
		return err // nothing, or translated already
	case is(err, sqlite3.ErrNotADB):
		return fmt.Errorf("%w: the file is not a SQLite database; check the path", backend.ErrNotFound)
	case is(err, sqlite3.ErrCorrupt):
		return fmt.Errorf("%w: %w", backend.ErrCorrupt, err)
	case is(err, sqlite3.ErrError) && strings.HasPrefix(err.Error(), "no such table"):
		return fmt.Errorf("%w; if it is a projection's, list that in Schema.Projections", err)
	case is(err, sqlite3.ErrFull):
		return fmt.Errorf("%w; nothing was changed, so make room and try again", err)
	case is(err, sqlite3.ErrCantOpen), is(err, sqlite3.ErrReadonly):
		return fmt.Errorf("%w; check the permissions of the file and of its folder", err)
	}
	return err
}

func (db *database) Name() string       { return db.Target }
func (db *database) MaxColumns() int    { return 2000 }
func (db *database) DriverName() string { return "sqlite3" }

// Prepare switches the file to WAL mode.
func (db *database) Prepare(ctx context.Context) error {
	return db.withWriter(ctx, func(t *tx) error {
		return db.retry(ctx, func() error { return t.script("PRAGMA journal_mode = WAL") })
	})
}

// Shrink truncates the WAL, waiting a moment for readers that hold it.
func (db *database) Shrink(ctx context.Context) (kept bool) {
	for range 10 {
		err := db.withWriter(ctx, func(t *tx) error {
			row, err := backend.First(t.Query("PRAGMA wal_checkpoint(TRUNCATE)"))
			kept = err != nil || row[0].Int != 0
			return err
		})
		if err != nil || !kept || backend.Sleep(ctx, 5*time.Millisecond) != nil {
			return kept || err != nil
		}
	}
	return true
}

// withWriter lends the writing connection, outside any transaction.
func (db *database) withWriter(ctx context.Context, use func(*tx) error) error {
	t, err := db.connect(ctx, backend.Write, time.Now())
	if err != nil {
		return err
	}
	defer t.release()
	return use(t)
}

// Close closes the writer last, so that it checkpoints and removes the WAL.
func (db *database) Close() error {
	err := db.readers.Close()
	if db.writer != nil {
		err = errors.Join(err, db.writer.Close())
	}
	return err
}
