//go:build cgo

package sqlite

import (
	"context"
	"fmt"
	"os"

	"github.com/mattn/go-sqlite3"
)

// LockRebuild holds an exclusive lock on an empty database beside the real one.
// The system releases it if the process dies, on every platform that SQLite runs on.
func (db *database) LockRebuild(ctx context.Context) (release func(), err error) {
	path := db.path + "-rebuild"
	err = db.retry(ctx, func() error {
		before, _ := os.Stat(path)
		if before != nil && before.Size() > 0 {
			return fmt.Errorf("%s is not empty, and a rebuild needs that name for its lock; move it", path)
		}
		lock := pool(path, "mode=rwc&_journal=OFF", "")
		if before == nil && lock.PingContext(ctx) == nil {
			before, _ = os.Stat(path)
		}
		_, err := lock.ExecContext(ctx, "BEGIN EXCLUSIVE")
		// The holder removes the file, and a lock on a removed file excludes no one.
		if after, _ := os.Stat(path); before != nil && !os.SameFile(before, after) {
			err = sqlite3.Error{Code: sqlite3.ErrBusy}
		}
		if err != nil {
			_ = lock.Close()
			return err
		}
		release = func() {
			_ = os.Remove(path)
			_ = lock.Close()
		}
		return nil
	})
	return release, err
}
