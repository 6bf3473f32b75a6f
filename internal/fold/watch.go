package fold

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Watch follows one key of one table through a pass over [Nothing].
type Watch struct {
	Table *table.Table
	Key   string // packed
	// Saw is told of each write to the key, with the packed row or "" for a removal.
	Saw func(by history.Header, row string)
}

// tellWatch reports a write to the table's watch, if it has one and that is on this key.
func (b *buffer) tellWatch(key, row []byte) {
	if b.watch != nil && b.watch.Key == string(key) {
		b.watch.Saw(b.record.Header, string(row))
	}
}
