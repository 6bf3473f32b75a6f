package projection

import (
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/typedtable"
)

// Output is an insert-only table. Its rows are buffered and written in key order,
// so a replay's memory does not grow with it.
type Output[R any] struct {
	plan    *Plan
	codec   table.Codec
	overlay *fold.Inserts

	// These are used again for each row, so that adding one allocates nothing.
	row    R
	packed []byte
}

// Emit declares that the projection owns a table, and only adds rows to it.
func Emit[K, R any](p *Plan, table *typedtable.Table[K, R]) *Output[R] {
	t := link.Open(table).Table
	p.own(t)
	out := &Output[R]{plan: p, codec: t.Codec}
	if p.scope != nil {
		out.overlay = p.scope.Emit(t)
	}
	return out
}

// Add inserts a row. A key that the table already has is an error, which names
// this record even if it surfaces later.
func (o *Output[R]) Add(row R) {
	o.plan.mustBeHandling()
	o.row = row
	packed, keyLen, err := o.codec.Pack(o.packed[:0], &o.row)
	o.plan.must(err)
	o.packed = packed
	o.overlay.Add(packed, keyLen)
}
