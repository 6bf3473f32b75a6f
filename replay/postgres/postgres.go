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
	config   backend.Config
	name     string
	settings *pgx.ConnConfig
	pool     *sqlx.DB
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
	// Cancelling on the server too keeps an interrupted statement from holding the lock.
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	db := &database{config: config, name: redact(config.Target), settings: settings}
	db.pool = sqlx.NewDb(stdlib.OpenDB(*settings), "pgx")
	db.pool.SetMaxIdleConns(8)
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", db.name, err), db.Close())
	}
	return db, conn.Close()
}

func (db *database) connect(ctx context.Context) (*sqlx.Conn, error) {
	conn, err := db.pool.Connx(ctx)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code(err) == noSuchDatabase:
		return nil, fmt.Errorf("%w: the database does not exist; create it, or check the URL", backend.ErrNotFound)
	case strings.HasPrefix(code(err), invalidAuthorisation):
		return nil, fmt.Errorf("%w; check the user and the password", err)
	}
	return nil, fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}

func (db *database) Info() backend.Info {
	return backend.Info{Name: db.name, Identity: db.name, DriverName: "pgx", MaxColumns: 1664}
}

func (db *database) Prepare(context.Context) error { return nil }
func (db *database) Shrink(context.Context) bool   { return false }
func (db *database) Close() error                  { return db.pool.Close() }
