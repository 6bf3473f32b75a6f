package compare

import (
	"cmp"

	"github.com/refold/refold/internal/history"
)

// write is a record's write to a table. Its key is as the table would hold it, and its row is
// the handler's, or "" for a removal.
type write struct {
	by       history.Header
	key, row string
}

// watcher passes on the writes to one table. It holds some back, so that the database can be asked
// about their keys together.
type watcher struct {
	table *Table
	saw   func(write)

	held  []write
	bytes int
	err   error
}

func (w *watcher) hold(by history.Header, key, row []byte) {
	const mostWrites, mostBytes = 4096, 1 << 20
	w.held = append(w.held, write{by, string(key), string(row)})
	w.bytes += len(row)
	if len(w.held) >= mostWrites || w.bytes >= mostBytes {
		w.flush()
	}
}

func (w *watcher) flush() {
	var keys []string
	for _, held := range w.held {
		keys = append(keys, held.key)
	}
	keys, err := w.table.restate(keys)
	w.err = cmp.Or(w.err, err)
	for i, held := range w.held {
		held.key = keys[i]
		w.saw(held)
	}
	w.held, w.bytes = w.held[:0], 0
}

// finish passes on the last writes.
func (w *watcher) finish() error {
	w.flush()
	return w.err
}
