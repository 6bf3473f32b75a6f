//go:build cgo

package sqlite

import (
	"context"
	"time"

	"github.com/refold/refold/internal/backend"
)

// pollEvery is how soon another process's commit is noticed.
const pollEvery = 15 * time.Millisecond

// ticksPerFileCheck is how soon a file that has been replaced is noticed.
const ticksPerFileCheck = 16

// Listen polls data_version on a connection of its own, which therefore sees every
// commit. If it cannot tell, it wakes the watchers, who then meet the error.
func (db *database) Listen(ctx context.Context, wake func()) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		db.poll(ctx, ticker.C, wake)
		wake()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// poll returns at its first error, or when ctx ends.
func (db *database) poll(ctx context.Context, ticks <-chan time.Time, wake func()) {
	t, err := db.connect(ctx, backend.Snapshot, time.Now())
	if err != nil {
		return
	}
	defer t.release()
	last := int64(-1)
	for tick := 0; ; tick++ {
		if t.unlocked != nil && t.unlocked.ownerHasArrived() {
			return // Only a connection that shares the owner's files sees its commits.
		}
		if tick%ticksPerFileCheck == 0 {
			if _, err := db.files.check(); err != nil {
				return
			}
		}
		version, err := backend.Integer(t.Query("PRAGMA data_version"))
		if err != nil {
			return
		}
		if version != last {
			last = version
			wake()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
