package worker

import (
	"context"
	"sync/atomic"
	"time"
)

// watchdog notices when the goroutines at both pipes are waiting for a worker that does nothing.
type watchdog struct {
	waiting atomic.Int32 // how many of the two are
	moves   atomic.Int64 // how many waits have ended
}

func (w *watchdog) beginWait() { w.waiting.Add(1) }

func (w *watchdog) endWait() {
	w.moves.Add(1)
	w.waiting.Add(-1)
}

// watched is the Read or the Write of a pipe, whose waits a watchdog is told of.
type watched struct {
	dog  *watchdog
	move func([]byte) (int, error)
}

func (w watched) Read(p []byte) (int, error) { return w.Write(p) }

func (w watched) Write(p []byte) (int, error) {
	w.dog.beginWait()
	defer w.dog.endWait()
	return w.move(p)
}

// guard counts ticks and not time, so that the worker is not blamed for a while that the machine slept.
func (w *watchdog) guard(ctx context.Context, patience time.Duration, fail func(error)) {
	const ticks = 10
	ticker := time.NewTicker(max(patience/ticks, time.Millisecond))
	defer ticker.Stop()
	var seen int64
	for still := 0; still < ticks; still++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if moves := w.moves.Load(); moves != seen || w.waiting.Load() < 2 {
			seen = moves
			still = -1
		}
	}
	const format = "it has neither read nor written for %v. It must read all of its input, answer each flush and then exit; " +
		"if it is only slow, raise --timeout"
	fail(failure(format, patience))
}
