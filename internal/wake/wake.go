// Package wake tells watchers that a database may have changed. A commit in this
// process wakes them at once, through [Notify]. The back end's listener finds the
// commits of other processes.
package wake

import (
	"context"
	"sync"
)

// registry lists the hubs that have watchers. Its lock also guards their fields.
var registry = struct {
	sync.Mutex
	hubs map[*Hub]bool
}{hubs: map[*Hub]bool{}}

// Notify wakes this process's watchers of a database, whichever store they use.
func Notify(database string) {
	registry.Lock()
	defer registry.Unlock()
	for hub := range registry.hubs {
		if hub.database == database {
			hub.wakeLocked()
		}
	}
}

// Listener calls wake whenever its database may have changed, until ctx ends.
type Listener func(ctx context.Context, wake func())

// Hub shares one listener among a store's watchers, for as long as it has any.
type Hub struct {
	database string
	listen   Listener

	watchers     map[chan struct{}]bool
	stopListener context.CancelFunc
	listening    sync.WaitGroup
	closed       bool
}

// NewHub returns a hub for a database, which is named as it is for [Notify].
func NewHub(database string, listen Listener) *Hub {
	return &Hub{database: database, listen: listen, watchers: map[chan struct{}]bool{}}
}

// Join adds a watcher. Its channel is ready when the database may have changed, and
// is closed when the hub is.
func (h *Hub) Join() (woken <-chan struct{}, leave func()) {
	registry.Lock()
	defer registry.Unlock()
	watcher := make(chan struct{}, 1)
	if h.closed {
		close(watcher)
		return watcher, func() {}
	}
	if len(h.watchers) == 0 {
		ctx, stop := context.WithCancel(context.Background())
		h.stopListener = stop
		h.listening.Go(func() { h.listen(ctx, h.wake) })
		registry.hubs[h] = true
	}
	h.watchers[watcher] = true
	return watcher, func() {
		registry.Lock()
		defer registry.Unlock()
		h.removeLocked(watcher)
	}
}

// Close ends the watchers, and waits for the listener.
func (h *Hub) Close() {
	registry.Lock()
	h.closed = true
	for watcher := range h.watchers {
		close(watcher)
		h.removeLocked(watcher)
	}
	registry.Unlock()
	h.listening.Wait()
}

func (h *Hub) removeLocked(watcher chan struct{}) {
	delete(h.watchers, watcher)
	if len(h.watchers) == 0 {
		h.stopListener()
		delete(registry.hubs, h)
	}
}

func (h *Hub) wake() {
	registry.Lock()
	defer registry.Unlock()
	h.wakeLocked()
}

func (h *Hub) wakeLocked() {
	for watcher := range h.watchers {
		select {
		case watcher <- struct{}{}:
		default: // It has a notice waiting already.
		}
	}
}
