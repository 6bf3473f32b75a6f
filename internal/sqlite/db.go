//go:build cgo

package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
)

// database is a SQLite file, with one connection that writes and a pool that reads.
type database struct {
	config  backend.Config
	path    string
	readers *sqlx.DB
	writer  *sqlx.DB // nil if read-only

	// writerTurn is held while the writer is in use. It also guards statements.
	writerTurn chan struct{}
	statements map[form]string
}

func (db *database) Info() backend.Info {
	return backend.Info{Name: db.config.Target, Identity: db.path, DriverName: "sqlite3", MaxColumns: 2000, ReplacesInPlace: true}
}

// retry repeats op while the database is busy, up to the timeout.
func (db *database) retry(ctx context.Context, op func() error) error {
	return db.retrySince(ctx, time.Now(), op)
}

// retrySince is retry for one of several steps that share the timeout.
func (db *database) retrySince(ctx context.Context, start time.Time, op func() error) error {
	for {
		err := op()
		if !is(err, sqlite3.ErrBusy) && !is(err, sqlite3.ErrProtocol) {
			return translate(err)
		}
		waited := time.Since(start)
		if waited >= db.config.Timeout {
			return backend.Locked(db.config.Timeout)
		}
		// Jitter keeps racing creators from colliding again. A long wait polls less.
		longest := min(time.Millisecond+waited/200, 10*time.Millisecond)
		if err := backend.Sleep(ctx, rand.N(longest)); err != nil {
			return err
		}
	}
}

// waitForWriter queues behind this store's other writers.
func (db *database) waitForWriter(ctx context.Context) error {
	select {
	case db.writerTurn <- struct{}{}:
		return nil
	default:
	}
	select {
	case db.writerTurn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(db.config.Timeout):
		return fmt.Errorf("%w (this Store has the lock: inside Write, use its Tx)", backend.Locked(db.config.Timeout))
	}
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

// Prepare switches the file to WAL mode.
func (db *database) Prepare(ctx context.Context) error {
	return db.withWriter(ctx, func(t *tx) error {
		return db.retry(ctx, func() error { return t.script("PRAGMA journal_mode = WAL") })
	})
}

// Shrink truncates the WAL, waiting a moment for readers that hold it.
func (db *database) Shrink(ctx context.Context) (kept bool) {
	for range 10 {
		var busy int64
		err := db.withWriter(ctx, func(t *tx) (err error) {
			busy, err = backend.Integer(t.Query("PRAGMA wal_checkpoint(TRUNCATE)"))
			return err
		})
		if err == nil && busy == 0 {
			return false
		}
		if err != nil || backend.Sleep(ctx, 5*time.Millisecond) != nil {
			break
		}
	}
	return true
}

// Close closes the writer last, so that it checkpoints and removes the WAL.
func (db *database) Close() error {
	err := db.readers.Close()
	if db.writer != nil {
		err = errors.Join(err, db.writer.Close())
	}
	return err
}
