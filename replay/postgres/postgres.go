// Package postgres is refold's PostgreSQL back end, on pgx. It is a package of its
// own so that a program which uses only SQLite links no pgx.
//
// Pass [Backend] in replay.Options, and a postgres:// URL works wherever a path
// does, with the same declarations, handlers and guarantees. The usual PG*
// variables and search_path apply, and no error or log shows a password.
//
// # Hazards
//
// Writers take turns under one lock that is held until commit, which is what makes
// seq order commit order. A connection lost during a commit is
// replay.ErrUnknownOutcome. Plain SQL uses $1 placeholders, and a statement that
// fails aborts its transaction.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
func Backend() replay.Backend { return link.Hide[backend.Driver](open) }

type database struct {
	backend.Config
	name     string
	settings *pgx.ConnConfig
	pool     *sqlx.DB
}

func open(ctx context.Context, config backend.Config) (backend.DB, error) {
	settings, err := pgx.ParseConfig(config.Target)
	if err != nil || ambiguous(config.Target) {
		// pgx's message quotes the URL, and cannot always find the password in a bad one.
		return nil, errors.New("the PostgreSQL URL cannot be read; write it as postgres://user:password@host:port/database?option=value, with special characters percent-encoded, and check its options and the PG* variables")
	}
	if settings.ConnectTimeout == 0 {
		settings.ConnectTimeout = max(config.Timeout, 5*time.Second)
	}
	// Cancelling on the server too keeps an interrupted statement from holding the lock.
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	db := &database{Config: config, name: redact(config.Target), settings: settings, pool: sqlx.NewDb(stdlib.OpenDB(*settings), "pgx")}
	db.pool.SetMaxIdleConns(8)
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", db.name, err), db.Close())
	}
	return db, conn.Close()
}

// redact removes the passwords from a URL, and leaves the rest fit to use.
func redact(url string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	if at := strings.LastIndex(rest[:strings.IndexByte(rest+"/", '/')], "@"); at >= 0 {
		user, _, _ := strings.Cut(rest[:at], ":")
		rest = user + rest[at:]
	}
	place, query, _ := strings.Cut(rest, "?")
	options := slices.DeleteFunc(strings.Split(query, "&"), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return strings.Contains(name, "password") || strings.Contains(name, "%")
	})
	return strings.TrimSuffix(scheme+"://"+place+"?"+strings.Join(options, "&"), "?")
}

// ambiguous reports a URL with an unescaped @ / ? or # in its password, part of which
// would be taken for the host or the database, and so be shown.
func ambiguous(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	path, query, _ := strings.Cut(rest[end:], "?")
	name, _, _ := strings.Cut(query, "=")
	return strings.Count(rest[:end], "@") > 1 || strings.Contains(path+name, "@")
}

func (db *database) connect(ctx context.Context) (*sqlx.Conn, error) {
	conn, err := db.pool.Connx(ctx)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code(err) == "3D000":
		return nil, fmt.Errorf("%w: the database does not exist; create it, or check the URL", backend.ErrNotFound)
	case strings.HasPrefix(code(err), "28"):
		return nil, fmt.Errorf("%w; check the user and the password", err)
	}
	return nil, fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}

func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func (db *database) Name() string                  { return db.name }
func (db *database) DriverName() string            { return "pgx" }
func (db *database) MaxColumns() int               { return 1664 }
func (db *database) Prepare(context.Context) error { return nil }
func (db *database) Shrink(context.Context) bool   { return false }
func (db *database) Close() error                  { return db.pool.Close() }

// The first halves of the engine's advisory lock keys.
const writeLock, rebuildLock = 0x7265_6677, 0x7265_6672

// lockStatement takes a lock until the transaction ends. The key's second half is
// the schema that holds the engine's tables, so stores in other schemas do not wait.
func lockStatement(key int) string {
	return fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, coalesce((SELECT relnamespace FROM pg_class WHERE oid = to_regclass('refold_format')),
(SELECT oid FROM pg_namespace WHERE nspname = current_schema()), 0)::int)`, key)
}

// LockRebuild holds a lock in an idle transaction, which also works behind a
// transaction pooler. It has no snapshot, so it does not hold back vacuum.
func (db *database) LockRebuild(ctx context.Context) (func(), error) {
	t, err := db.begin(ctx, backend.Unordered)
	if err != nil {
		return nil, err
	}
	if err := t.now("SET LOCAL idle_in_transaction_session_timeout = 0; " + lockStatement(rebuildLock)); err != nil {
		t.Rollback()
		return nil, err
	}
	return t.Rollback, nil
}

const (
	channel = "refold"
	// pollEvery covers a notification that never comes, as behind a pooler.
	pollEvery = time.Second
)

// Listen wakes on each notification, after each reconnection, and at intervals.
func (db *database) Listen(ctx context.Context, wake func()) {
	for ctx.Err() == nil {
		db.listenOnce(ctx, wake)
		wake()
		_ = backend.Sleep(ctx, pollEvery/4)
	}
}

func (db *database) listenOnce(ctx context.Context, wake func()) {
	settings := db.settings.Copy()
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
	conn, err := pgx.ConnectConfig(ctx, settings)
	if err != nil {
		return
	}
	defer conn.Close(context.WithoutCancel(ctx))
	for _, err = conn.Exec(ctx, "LISTEN "+channel); err == nil && ctx.Err() == nil; {
		wake()
		interval, cancel := context.WithTimeout(ctx, pollEvery)
		if _, err = conn.WaitForNotification(interval); interval.Err() != nil && !conn.IsClosed() {
			err = nil
		}
		cancel()
	}
}
