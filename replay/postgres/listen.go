package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/refold/refold/internal/backend"
)

const (
	channel = "refold"
	// pollEvery covers a notification that never comes, as behind a pooler.
	pollEvery = time.Second
)

// Listen wakes on each notification, after each reconnection, and at intervals.
func (db *database) Listen(ctx context.Context, wake func()) {
	for ctx.Err() == nil {
		if db.settings != nil { // A borrowed connection is too dear to keep, so that leaves only the poll.
			db.listenOnce(ctx, wake)
		}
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
	if waitUntilPrimary(ctx, conn, wake) != nil {
		return
	}
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return
	}
	for ctx.Err() == nil {
		wake()
		interval, cancel := context.WithTimeout(ctx, pollEvery)
		_, err := conn.WaitForNotification(interval)
		timedOut := interval.Err() != nil && !conn.IsClosed()
		cancel()
		if err != nil && !timedOut {
			return
		}
	}
}

// waitUntilPrimary polls for as long as the server is a standby, which cannot listen.
func waitUntilPrimary(ctx context.Context, conn *pgx.Conn, wake func()) error {
	for {
		var standby bool
		err := conn.QueryRow(ctx, "SELECT pg_is_in_recovery()", pgx.QueryExecModeExec).Scan(&standby)
		if err != nil || !standby {
			return err
		}
		wake()
		if err := backend.Sleep(ctx, pollEvery/4); err != nil {
			return err
		}
	}
}
