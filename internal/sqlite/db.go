//go:build cgo

package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
)

// database is a SQLite file, with one connection that writes and a pool that reads.
type database struct {
	config  backend.Config
	path    string // with no links in it
	files   files
	readers *sqlx.DB
	writer  *sqlx.DB // nil unless this user may write
	guest   *guest   // nil unless this user must make no files
	closed  atomic.Bool

	// writerTurn is held while the writer is in use. It also guards the fields below it.
	writerTurn backend.Turns
	statements map[form]string
	walHeldAt  int64 // the WAL's size when readers last kept it from being truncated
}

func (db *database) Info() backend.Info {
	return backend.Info{
		Name: db.config.Target, Identity: db.path, Instance: db.path,
		DriverName: "sqlite3", MaxColumns: 2000, MaxTableColumns: 2000, ReplacesInPlace: true,
	}
}

// Warnings does not refuse a second hard link, since backups are often kept that way.
func (db *database) Warnings() []string {
	if seen, _ := db.files.check(); seen.names > 1 {
		const format = "%s has %d hard links, so commits made by another of its names may be missing here"
		return []string{fmt.Sprintf(format, db.config.Target, seen.names)}
	}
	return nil
}

// retry repeats op while the database is busy, up to the timeout.
func (db *database) retry(ctx context.Context, op func() error) error {
	return db.retrySince(ctx, time.Now(), op)
}

// retrySince is retry for one of several steps that share the timeout.
func (db *database) retrySince(ctx context.Context, start time.Time, op func() error) error {
	for {
		err := op()
		if !isBusy(err) {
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
	if db.closed.Swap(true) {
		return nil
	}
	err := db.readers.Close()
	if db.writer != nil {
		err = errors.Join(err, db.writer.Close())
	}
	if db.guest != nil {
		returnDescriptor(db.guest.file)
	}
	if db.writer == nil && db.guest == nil {
		db.removeEmptyWAL()
	}
	return err
}
