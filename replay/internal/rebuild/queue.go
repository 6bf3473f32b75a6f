package rebuild

import (
	"slices"
	"time"

	"github.com/refold/refold/internal/data"
)

// The write lock is kept for about turnTime, writing sliceRows between looks at the clock.
const (
	turnTime  = 10 * time.Millisecond
	sliceRows = 1024
)

// queue holds an online rebuild's changes between the snapshot that made them and the
// short transactions that write them.
type queue struct {
	changes []data.Change
	bytes   int // that have been added since it was last empty
}

// full says that it is time to stop folding, and write.
func (q *queue) full() bool { return q.bytes >= 8<<20 }

func (q *queue) empty() bool { return len(q.changes) == 0 }

// add is a data.Sink.
func (q *queue) add(change data.Change) error {
	change.Rows.Sort()
	q.changes = append(q.changes, change)
	q.bytes += change.Rows.Size()
	return nil
}

func (q *queue) writeForOneTurn(sink data.Sink) error {
	start := time.Now()
	for !q.empty() && time.Since(start) < turnTime {
		if err := sink(q.takeSlice()); err != nil {
			return err
		}
	}
	if q.empty() {
		q.bytes = 0
	}
	return nil
}

// takeSlice removes up to sliceRows rows from the front.
func (q *queue) takeSlice() data.Change {
	first := q.changes[0]
	n := first.Rows.Len()
	if n <= sliceRows {
		q.changes = slices.Delete(q.changes, 0, 1)
		return first
	}
	q.changes[0].Rows = first.Rows.Slice(sliceRows, n)
	first.Rows = first.Rows.Slice(0, sliceRows)
	return first
}
