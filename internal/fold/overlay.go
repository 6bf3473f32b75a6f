package fold

import (
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
)

// Overlay is a table's rows in memory, lying over the pass's ground.
type Overlay interface {
	table.Buffer
	// drainIfFull makes room, if the overlay needs it, by sending rows to the sink.
	drainIfFull(data.Sink) error
	// drain sends all that the sink does not have yet.
	drain(data.Sink) error
}

// State is the overlay of a table that handlers read and update. Rows and keys are packed.
type State interface {
	Overlay
	table.Lister
	// Table returns the table, under the name that holds its rows.
	Table() *table.Table
	// Put inserts or replaces a row, whose first keyLen bytes are its key.
	Put(row []byte, keyLen int)
	Delete(key []byte)
}

// Ground is what a pass's overlays lie over: live tables, or [Nothing].
type Ground interface {
	newState(buffer) State
	// stored returns the rows of a group that lie under an overlay.
	stored(table.Group) ([]string, error)
	// startedEmpty reports whether the tables hold only what this pass has drained.
	startedEmpty() bool
	// isIncomplete reports whether a handler has been ended for want of rows, so that what others find means nothing.
	isIncomplete() bool
}

// Nothing is the ground of a pass that starts from the first record. Its state is
// carried in memory, and past the pass's budget in temporary files.
type Nothing struct {
	// ReportRemovals drains each key that is deleted, even one that the sink never had,
	// so that a comparison can name the record that removed it.
	ReportRemovals bool
}

func (n Nothing) newState(b buffer) State {
	return &carried{buffer: b, rows: b.memory.NewSet(), groups: groups{memory: b.memory}, reportRemovals: n.ReportRemovals && !b.unwanted}
}

func (Nothing) stored(table.Group) ([]string, error) { return nil, nil }
func (Nothing) startedEmpty() bool                   { return true }
func (Nothing) isIncomplete() bool                   { return false }

// storedRow returns the row under an overlay that has a key, or "".
func storedRow(ground Ground, t *table.Table, key string) (string, error) {
	rows, err := ground.stored(table.Group{By: t.ByKey(), Values: key})
	if len(rows) == 0 {
		return "", err
	}
	return rows[0], err
}

const (
	// maxBufferBytes bounds what one table holds between drains.
	maxBufferBytes = 4 << 20
	// Rows that arrive in key order gain nothing by waiting.
	maxSortedRows = 8192
)

// buffer is what every overlay knows of its table and its pass.
type buffer struct {
	table *table.Table
	// unwanted says that the rows go to no sink.
	unwanted bool
	watcher  Watcher // or nil
	record   *history.Current
	maxRows  int
	memory   *spill.Budget
	// wantsDrain is the pass's. Setting it has the pass drain full overlays once the
	// record is done.
	wantsDrain *bool
}

func (b *buffer) isFull(rows *data.Batch) bool {
	return rows.Len() >= b.maxRows || rows.Size() >= maxBufferBytes || rows.Sorted() && rows.Len() >= maxSortedRows
}

// send gives the sink a batch, unless it is empty.
func (b *buffer) send(sink data.Sink, op data.Op, rows *data.Batch) error {
	if rows.Len() == 0 {
		return nil
	}
	return sink(data.Change{Table: b.table.Shape, Op: op, Rows: rows.Take()})
}
