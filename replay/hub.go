package replay

import (
	"context"
	"sync"

	"github.com/refold/refold/internal/backend"
)

// hub shares one listener among a store's watchers, for as long as it has any.
type hub struct {
	mu        sync.Mutex
	watchers  map[chan struct{}]bool
	stop      context.CancelFunc
	listening sync.WaitGroup
	closed    bool
}

// join returns a channel that is ready when the database may have changed, and
// closed when the store is.
func (h *hub) join(db backend.DB) (woken <-chan struct{}, leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := make(chan struct{}, 1)
	if h.closed {
		close(c)
		return c, func() {}
	}
	if len(h.watchers) == 0 {
		var ctx context.Context
		ctx, h.stop = context.WithCancel(context.Background())
		h.watchers = map[chan struct{}]bool{}
		h.listening.Go(func() { db.Listen(ctx, h.wake) })
	}
	h.watchers[c] = true
	return c, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(h.watchers, c); len(h.watchers) == 0 {
			h.stop()
		}
	}
}

func (h *hub) wake() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for c := range h.watchers {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}

func (h *hub) close() {
	h.mu.Lock()
	for c := range h.watchers {
		close(c)
		h.stop()
	}
	h.watchers, h.closed = nil, true
	h.mu.Unlock()
	h.listening.Wait()
}
