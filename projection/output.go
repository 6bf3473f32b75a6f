package projection

import (
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/typedtable"
)

// Output is an insert-only table. Its rows are buffered and written in key order,
// so a replay's memory does not grow with it.
type Output[R any] struct {
	inserts
	row R
}

// Emit declares that the projection owns a table, and only adds rows to it.
func Emit[K, R any](p *Plan, table *typedtable.Table[K, R]) *Output[R] {
	out := &Output[R]{inserts: inserts{plan: p, table: link.Open(table)}}
	p.own(out.table, (*insertOverlay)(&out.inserts))
	return out
}

// Add inserts a row. A key that the table already has is an error, which names
// this record even if it surfaces later.
func (o *Output[R]) Add(row R) {
	o.plan.enter()
	o.row = row
	packed, keyLen, err := o.table.Pack(o.scratch[:0], &o.row)
	o.plan.must(err)
	o.scratch = packed
	o.rows.Add(packed, keyLen, o.plan.env.Record.Origin)
	if full(&o.rows, o.plan.env) {
		o.plan.env.Full = true
	}
}

const (
	// maxBuffer bounds the bytes that one table holds between drains.
	maxBuffer = 4 << 20
	// Rows that arrive in key order gain nothing by waiting.
	maxSortedRows = 8192
)

func full(rows *data.Batch, env *link.Env) bool {
	return rows.Len() >= env.BufferRows || rows.Size() >= maxBuffer || rows.Sorted() && rows.Len() >= maxSortedRows
}

type inserts struct {
	plan    *Plan
	table   link.Table
	rows    data.Batch
	scratch []byte
	byKey   map[string]int // made only if a write transaction reads the table
	indexed int            // how many rows byKey has seen
	ceiling string         // the highest key drained
}

// insertOverlay keeps the engine's methods off Output.
type insertOverlay inserts

func (o *insertOverlay) Get(key string) (string, error) {
	if o.byKey == nil {
		o.byKey = map[string]int{}
	}
	for ; o.indexed < o.rows.Len(); o.indexed++ {
		o.byKey[o.rows.Key(o.indexed)] = o.indexed
	}
	if i, found := o.byKey[key]; found {
		return strings.Clone(o.rows.Row(i)), nil
	}
	if o.plan.env.EmptyBase && key > o.ceiling { // as for most keys of a first import
		return "", nil
	}
	for row, err := range o.table.Stored(o.plan.env.Base, key) {
		return row, err
	}
	return "", nil
}

func (o *insertOverlay) List(string, int) ([]string, bool, error) { return nil, false, nil }

func (o *insertOverlay) Drain(sink data.Sink, all bool) error {
	if o.rows.Len() == 0 || !all && !full(&o.rows, o.plan.env) {
		return nil
	}
	o.byKey, o.indexed = nil, 0
	overlaps := !all && !o.rows.Sorted()
	take := o.rows.TakeAndRefill
	if all {
		take = o.rows.Take
	}
	rows := take()
	o.ceiling = max(o.ceiling, strings.Clone(rows.Key(rows.Len()-1)))
	return sink(data.Change{Table: o.table.Shape(), Op: data.Insert, Rows: rows, Overlaps: overlaps})
}
