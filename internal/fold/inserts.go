package fold

import (
	"strings"

	"github.com/refold/refold/internal/data"
)

// Inserts is the overlay of an insert-only table. It drains whenever it is full, so a
// pass's memory does not grow with the table.
type Inserts struct {
	buffer buffer
	ground Ground
	rows   data.Batch
	marked int // how many of them a rollback keeps

	// These serve Get, which only a write transaction calls.
	byKey          map[string]int
	indexed        int // how many of the rows byKey has seen
	highestDrained string
}

// Add inserts a packed row, whose first keyLen bytes are its key. A duplicate key is
// found by the sink.
func (o *Inserts) Add(row []byte, keyLen int) {
	if o.buffer.watcher != nil {
		o.buffer.watcher.inserted(&o.buffer, row[:keyLen], row)
	}
	if o.buffer.unwanted {
		return
	}
	o.rows.Add(row, keyLen, o.buffer.record.Origin())
	if o.buffer.isFull(&o.rows) {
		*o.buffer.wantsDrain = true
	}
}

// Get returns the packed row with a packed key, or "".
func (o *Inserts) Get(key []byte) (string, error) {
	if o.byKey == nil {
		o.byKey = map[string]int{}
	}
	for ; o.indexed < o.rows.Len(); o.indexed++ {
		o.byKey[o.rows.Key(o.indexed)] = o.indexed
	}
	if i, found := o.byKey[string(key)]; found {
		return strings.Clone(o.rows.Row(i)), nil
	}
	// This spares a first import most of its lookups.
	if o.ground.startedEmpty() && string(key) > o.highestDrained {
		return "", nil
	}
	return storedRow(o.ground, o.buffer.table, string(key))
}

func (o *Inserts) isOverfull() bool { return o.buffer.isFull(&o.rows) }

func (o *Inserts) mark() { o.marked = o.rows.Len() }

func (o *Inserts) rollBack() {
	o.rows.Truncate(o.marked)
	o.byKey = nil
	o.indexed = 0
}

func (o *Inserts) drainIfFull(sink data.Sink) error {
	if !o.isOverfull() {
		return nil
	}
	overlaps := !o.rows.Sorted()
	return o.send(sink, data.Change{Rows: o.rows.TakeAndRefill(), Overlaps: overlaps})
}

func (o *Inserts) drain(sink data.Sink) error {
	if o.rows.Len() == 0 {
		return nil
	}
	return o.send(sink, data.Change{Rows: o.rows.Take()})
}

func (o *Inserts) send(sink data.Sink, change data.Change) error {
	o.byKey = nil
	o.indexed = 0
	for i := range change.Rows.Len() {
		o.highestDrained = max(o.highestDrained, change.Rows.Key(i))
	}
	o.highestDrained = strings.Clone(o.highestDrained)
	change.Table = o.buffer.table.Shape
	change.Op = data.Insert
	return sink(change)
}
