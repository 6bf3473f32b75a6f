//go:build cgo

package sqlite

import (
	"context"
	"sync"
	"time"

	"github.com/refold/refold/internal/backend"
)

// pollEvery is how soon another process's commit is noticed.
const pollEvery = 15 * time.Millisecond

// listeners lets a commit wake at once the listeners on its file in this process.
var listeners = registry{paths: map[chan struct{}]string{}}

type registry struct {
	sync.Mutex
	paths map[chan struct{}]string
}

func (r *registry) kick(path string) {
	r.Lock()
	defer r.Unlock()
	for kicked, listening := range r.paths {
		if listening == path {
			select {
			case kicked <- struct{}{}:
			default:
			}
		}
	}
}

func (r *registry) add(path string) (kicked chan struct{}, remove func()) {
	r.Lock()
	defer r.Unlock()
	kicked = make(chan struct{}, 1)
	r.paths[kicked] = path
	return kicked, func() {
		r.Lock()
		defer r.Unlock()
		delete(r.paths, kicked)
	}
}

// Listen polls data_version on a connection of its own, which therefore sees every
// commit. If it cannot tell, it wakes the watchers, who then meet the error.
func (db *database) Listen(ctx context.Context, wake func()) {
	kicked, remove := listeners.add(db.path)
	defer remove()
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var t *tx
	for last := int64(-1); ; {
		version := int64(-1)
		if t == nil {
			if t, _ = db.connect(ctx, backend.Snapshot, time.Now()); t != nil {
				defer t.release()
			}
		}
		if t != nil {
			if row, err := backend.First(t.Query("PRAGMA data_version")); err == nil {
				version = row[0].Int
			}
		}
		if version < 0 || version != last {
			wake()
		}
		last = version
		select {
		case <-ctx.Done():
			return
		case <-kicked:
		case <-ticker.C:
		}
	}
}
