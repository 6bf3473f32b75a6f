package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/replay"
)

// Backend returns the back end that opens postgres:// URLs.
func Backend() replay.Backend { return urlBackend{link.Hide[backend.Driver](open)} }

type urlBackend struct{ link.Box[backend.Driver] }

type database struct {
	config   backend.Config
	name     string
	settings *pgx.ConnConfig // nil if the connections are borrowed
	pool     *sqlx.DB
	server   server
	closed   atomic.Bool
	locks    namedLocks

	settingsSQL map[regime]settingsSQL

	// A transaction takes a turn before it takes a connection, which bounds the pool.
	readers, writers, rebuilders backend.Turns
	handedOn                     chan *sqlx.Conn // from a reader that has ended to one that waits
}

func open(ctx context.Context, config backend.Config) (backend.DB, error) {
	settings, err := pgx.ParseConfig(config.Target)
	if err != nil || ambiguous(config.Target) {
		// pgx's message quotes the URL, and cannot always find the password in a bad one.
		return nil, errBadURL
	}
	if settings.ConnectTimeout == 0 {
		settings.ConnectTimeout = max(config.Timeout, 5*time.Second)
	}
	settings.RuntimeParams["client_encoding"] = "UTF8" // The default is the database's, or whatever was set for the role.
	// Cancelling on the server too keeps an interrupted statement from holding the lock.
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	readers, err := takeMaxReaders(settings)
	if err != nil {
		return nil, err
	}
	db := newDatabase(config, newPool(connector{stdlib.GetConnector(*settings)}, readers+1), readers)
	db.name = redact(config.Target)
	db.settings = settings
	return db.start(ctx)
}

func newDatabase(config backend.Config, pool *sqlx.DB, readers int) *database {
	return &database{
		config:     config,
		pool:       pool,
		readers:    make(backend.Turns, readers),
		writers:    make(backend.Turns, 1),
		rebuilders: make(backend.Turns, 1),
		handedOn:   make(chan *sqlx.Conn),
	}
}

// start makes the first connection, and closes the database if that fails.
func (db *database) start(ctx context.Context) (backend.DB, error) {
	if err := db.describeServer(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", db.name, err), db.Close())
	}
	return db, nil
}

// takeMaxReaders takes from a URL's options the one that is not for the server.
func takeMaxReaders(settings *pgx.ConnConfig) (int, error) {
	const option = "max_readers"
	readers, err := strconv.Atoi(cmp.Or(settings.RuntimeParams[option], "16"))
	if err != nil || readers < 1 {
		return 0, errors.New("max_readers in the PostgreSQL URL must be a whole number, and at least 1")
	}
	delete(settings.RuntimeParams, option)
	return readers, nil
}

func (db *database) connect(ctx context.Context) (*sqlx.Conn, error) {
	// A pool that is not the store's own may have no connection to spare.
	limit := max(db.config.Timeout, 5*time.Second)
	waiting := ctx
	if db.settings == nil {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	conn, err := db.pool.Connx(waiting)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case db.closed.Load():
		return nil, backend.ErrClosed
	case waiting.Err() != nil:
		return nil, fmt.Errorf("%w: the pool gave no connection for %s; let it have more, since a rebuild needs two", backend.ErrLocked, limit)
	case errors.Is(err, errOtherDriver):
		return nil, err
	case code(err) == noSuchDatabase:
		return nil, fmt.Errorf("%w: the database does not exist; create it, or check the URL", backend.ErrNotFound)
	case strings.HasPrefix(code(err), invalidAuthorisation):
		return nil, fmt.Errorf("%w; check the user and the password", err)
	case isRefusedSetting(err):
		return nil, fmt.Errorf("the server refused the connection; check the URL's options and the user's rights: %w", err)
	}
	return nil, fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}

func (db *database) Info() backend.Info {
	return backend.Info{
		Name: db.name, Identity: db.name, Instance: db.server.instance,
		DriverName: "pgx", MaxColumns: 1664, MaxTableColumns: 1600, IsServer: true,
	}
}

// Prepare only checks that there is a schema for a new store.
func (db *database) Prepare(context.Context) error {
	if db.server.home == 0 {
		return errNoSchema
	}
	return nil
}

// Shrink has nothing to do, since the server manages its own log.
func (db *database) Shrink(context.Context) (bool, error) { return false, nil }

// Scrub cannot reach the server's write-ahead log, nor its replicas.
func (db *database) Scrub(context.Context) error { return errors.ErrUnsupported }

func (db *database) Close() error {
	db.closed.Store(true)
	return db.pool.Close()
}

func (db *database) Warnings() []string { return nil }
