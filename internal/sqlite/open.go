//go:build cgo

package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
)

// A second thread sorts for CREATE INDEX. A checkpoint every 4,096 pages, not 1,000, falls
// on fewer than one append in a hundred. On macOS only fullfsync reaches the disk.
var writerPragmas = fmt.Sprintf(
	"PRAGMA threads = 1; PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = %d; PRAGMA fullfsync = ON; %s", walLimit, tempInMemory)

// A statement of many rows journals each page that it touches, which in a file nearly
// doubles what an import writes. But DROP TABLE and CREATE INDEX need temporary room
// in proportion to their table, so theirs is on disk.
const (
	tempInMemory = "PRAGMA temp_store = MEMORY"
	tempOnDisk   = "PRAGMA temp_store = FILE"
)

// Open opens a SQLite file. It is a backend.Driver.
func Open(ctx context.Context, config backend.Config) (backend.DB, error) {
	db, err := openDatabase(ctx, config)
	if err != nil {
		return nil, err
	}
	return db, nil
}

func openDatabase(ctx context.Context, config backend.Config) (*database, error) {
	path, err := resolvePath(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Target, err)
	}
	db := &database{config: config, path: path, writerTurn: make(backend.Turns, 1)}
	db.readers = newPool(path, "mode=ro&_cache_size=-2048", "")
	err = db.open(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", config.Target, err), db.Close())
	}
	return db, nil
}

// resolvePath returns the file's absolute path, with no links in it.
func resolvePath(config backend.Config) (string, error) {
	if config.Target == "" || config.Target == ":memory:" {
		return "", errors.New("a store needs a file, which its connections share; give a path")
	}
	path, err := filepath.Abs(config.Target)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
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

func (db *database) open(ctx context.Context) (err error) {
	existing, _ := os.Stat(db.path)
	switch {
	case existing != nil && db.isGuest(existing):
		file, err := borrowDescriptor(db.path, existing)
		if err != nil {
			return fmt.Errorf("%w; check the permissions of the file", err)
		}
		db.guest = &guest{path: db.path, file: file}
	case !db.config.ReadOnly:
		if err := db.openWriter(ctx); err != nil {
			return err
		}
	}
	db.files.walPath = db.path + "-wal"
	db.files.target, err = filepath.Abs(db.config.Target)
	if err != nil {
		return err
	}
	db.files.database, err = os.Stat(db.path)
	if err != nil {
		return err
	}
	return db.checkEncoding(ctx)
}

// isGuest reports whether files that this user made beside the database could shut its
// owner out, could not be made, or could not be removed.
func (db *database) isGuest(file os.FileInfo) bool {
	if !mayWrite(db.path) {
		return true
	}
	return db.config.ReadOnly && (!actsAsOwner(file) || !mayWrite(filepath.Dir(db.path)) || db.isCopyWithWAL())
}

// isCopyWithWAL reports whether the file has a WAL to read, and no one has made the -shm file that would be left behind.
func (db *database) isCopyWithWAL() bool {
	_, size, _ := statWAL(db.path + "-wal")
	_, err := os.Stat(db.path + "-shm")
	return size > 0 && errors.Is(err, fs.ErrNotExist)
}

// checkEncoding also checks that the file can be read as a database.
func (db *database) checkEncoding(ctx context.Context) error {
	t, err := db.Begin(ctx, backend.Snapshot)
	if err != nil {
		return err
	}
	defer t.Rollback()
	encoding, err := backend.First(t.Query("PRAGMA encoding"))
	if err == nil && encoding[0].Text != "UTF-8" {
		const advice = "in which text does not sort as refold needs; make a UTF-8 copy with the .dump command of sqlite3"
		return backend.Incompatible("its text is %s, %s", encoding[0].Text, advice)
	}
	return err
}

func (db *database) openWriter(ctx context.Context) error {
	mode, synchronous := "rw", "FULL"
	if db.config.Create {
		mode = "rwc"
	}
	if db.config.Relaxed {
		synchronous = "NORMAL"
	}
	options := fmt.Sprintf("mode=%s&_synchronous=%s&_foreign_keys=1&_cache_size=-16384", mode, synchronous)
	db.writer = newPool(db.path, options, writerPragmas)
	return db.retry(ctx, func() error {
		_, err := db.writer.ExecContext(ctx, "SELECT 1 FROM sqlite_schema LIMIT 0")
		return err
	})
}

// newPool opens connections as they are needed, and runs setup on each. The driver
// keeps each one's prepared statements, by their text. Its busy timeout is short
// because a context cannot cut one short: retry does the waiting.
func newPool(path, options, setup string) *sqlx.DB {
	dsn := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: options + "&_mutex=no&_busy_timeout=1&_stmt_cache_size=256",
	}
	pool := sql.OpenDB(connector{dsn: dsn.String(), setup: setup})
	pool.SetMaxIdleConns(8)
	return sqlx.NewDb(pool, "sqlite3")
}

type connector struct{ dsn, setup string }

func (c connector) Driver() driver.Driver {
	return &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		if err := conn.RegisterFunc(decimalFunction, orderDecimal, true); err != nil {
			return err
		}
		_, err := conn.Exec(c.setup, nil)
		return err
	}}
}

func (c connector) Connect(context.Context) (driver.Conn, error) {
	return openNotingHandle(c.Driver(), c.dsn)
}
