//go:build cgo

package sqlite_test

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refold/refold/internal/backend"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/sqlite"
)

func open(t *testing.T, path string) backend.DB {
	t.Helper()
	db := Must(sqlite.Open(t.Context(), backend.Config{Target: path, Create: true, Timeout: time.Minute}))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestTheRebuildLockHasOneHolderAndLeavesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "test.db")
	var holders, overlaps atomic.Int64
	var group sync.WaitGroup
	for range 8 {
		db := open(t, path)
		group.Go(func() {
			for range 400 {
				lock := Must(db.LockRebuild(t.Context()))
				if holders.Add(1) > 1 {
					overlaps.Add(1)
				}
				time.Sleep(100 * time.Microsecond)
				holders.Add(-1)
				lock.Release()
			}
		})
	}
	group.Wait()
	Equal(t, overlaps.Load(), 0)
	Is(t, Err(os.Stat(path+"-rebuild")), os.ErrNotExist)
}
