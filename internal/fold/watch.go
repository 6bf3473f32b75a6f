package fold

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Watcher is told of each write of a pass over [Nothing]. It is a [Watch] or a trial. Rows and keys are packed.
type Watcher interface {
	inserted(into *buffer, key, row []byte)
	// changed is told of a row that was put or deleted. Where there is no row, before or after is empty.
	changed(in *carried, key []byte, before string, after []byte)
}

// Watch follows one key of one table.
type Watch struct {
	Table *table.Table
	Key   string // packed
	// Saw is told of each write to the key, with the packed row or "" for a removal.
	Saw func(by history.Header, row string)
}

func (w *Watch) inserted(into *buffer, key, row []byte) {
	if into.table == w.Table && string(key) == w.Key {
		w.Saw(into.record.Header, string(row))
	}
}

func (w *Watch) changed(in *carried, key []byte, _ string, after []byte) {
	w.inserted(&in.buffer, key, after)
}
