package postgres_test

import (
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

// eachPool runs a test on each kind of pool, capped at some connections. inUse counts those lent.
func eachPool(t *testing.T, most int, test func(t *testing.T, db DB, backend replay.Backend, inUse func() int)) {
	t.Run("pgx", func(t *testing.T) {
		db := Postgres(t)
		config := Must(pgxpool.ParseConfig(db.Target))
		config.MaxConns = int32(most)
		pool := Must(pgxpool.NewWithConfig(t.Context(), config))
		defer pool.Close()
		test(t, db, postgres.Pool(pool), func() int { return int(pool.Stat().AcquiredConns()) })
		Check(t, pool.Ping(t.Context()))
	})
	t.Run("sql", func(t *testing.T) {
		db := Postgres(t)
		pool := Must(sql.Open("pgx", db.Target))
		pool.SetMaxOpenConns(most)
		defer pool.Close()
		test(t, db, postgres.DB(pool), func() int { return pool.Stats().InUse })
		Check(t, pool.PingContext(t.Context()))
	})
}

func TestAStoreBorrowsFromTheCallersPool(t *testing.T) {
	eachPool(t, 2, func(t *testing.T, db DB, backend replay.Backend, inUse func() int) {
		ctx := t.Context()
		Refused(t, Err(bus.Open(ctx, db.Target, replay.Options{Backend: backend})), `give "" as the target`)
		b := Must(bus.Open(ctx, "", replay.Options{Backend: backend}))
		followed := make(chan int)
		go func() { followed <- len(All(b.Log(ctx, bus.LogQuery{Follow: true, Limit: 2}))) }()
		Must(b.Send(ctx, bus.Message{From: "ann", To: "bob"}))
		Must(b.Store().Rebuild(ctx, replay.RebuildOptions{Online: true}))
		Must(bus.New(db.Open(bus.Schema())).Send(ctx, bus.Message{From: "bob", To: "ann"}))
		Equal(t, <-followed, 2)

		// A write that is cancelled leaves nothing on the connection for the pool's next user.
		cancelled, cancel := context.WithCancel(ctx)
		Is(t, b.Store().Write(cancelled, func(*replay.Tx) error { cancel(); return nil }), context.Canceled)
		Clean(t, b.Store())
		Equal(t, inUse(), 0)
		Check(t, b.Close())
	})
}

func TestAPoolOfAnotherDriverIsRefused(t *testing.T) {
	pool := SQLite(t).Connect()
	defer pool.Close()
	Refused(t, Err(bus.Open(t.Context(), "", replay.Options{Backend: postgres.DB(pool.DB)})), "driver is not pgx")
}

type requestKey struct{}

// countingHandler counts the log records that come with a request's context, and those that do not.
type countingHandler struct {
	slog.Handler
	with, without atomic.Int64
}

func (*countingHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h *countingHandler) Handle(ctx context.Context, _ slog.Record) error {
	if ctx.Value(requestKey{}) != nil {
		h.with.Add(1)
	} else {
		h.without.Add(1)
	}
	return nil
}

func TestStatementLogsCarryTheCallersContext(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var logged countingHandler
		b := bus.New(db.Open(bus.Schema(), replay.Options{Logger: slog.New(&logged)}))
		logged.without.Store(0)
		request := context.WithValue(t.Context(), requestKey{}, true)
		Must(b.Send(request, bus.Message{From: "ann", To: "bob"}))
		Must(b.Store().Rebuild(request, replay.RebuildOptions{}))
		Equal(t, logged.without.Load(), 0)
		Equal(t, logged.with.Load() > 20, true)
	})
}
