package rebuild

import (
	"sync/atomic"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/progress"
)

// Roughly how much of a rebuild is done as each of its phases ends.
const (
	replayedAt  = 0.55
	writtenAt   = 0.8
	comparedAt  = 0.85
	publishedAt = 0.96
)

// backlog measures the rows that are still on their way to a table when a replay ends.
type backlog struct {
	meter         *progress.Meter
	sent, arrived atomic.Int64
	// arrivedEarly is how many had arrived by then, plus one. Until then it is zero.
	arrivedEarly atomic.Int64
}

func (b *backlog) countSent(sink data.Sink) data.Sink {
	return func(change data.Change) error {
		b.sent.Add(int64(change.Rows.Len()))
		return sink(change)
	}
}

func (b *backlog) countArrived(sink data.Sink) data.Sink {
	return func(change data.Change) error {
		arrived := b.arrived.Add(int64(change.Rows.Len()))
		if early := b.arrivedEarly.Load(); early > 0 {
			b.meter.Step(arrived-early, b.sent.Load()-early)
		}
		return sink(change)
	}
}

// start begins the phase in which only those rows are left.
func (b *backlog) start() {
	b.meter.Begin("writing", writtenAt)
	b.arrivedEarly.Store(b.arrived.Load() + 1)
}
