package data

import "context"

const (
	// Enough batches to keep the cursor going while the consumer sorts a buffer.
	aheadBatches = 24
	aheadValues  = 4096
	aheadBytes   = 256 << 10
)

// ReadAhead reads rows on a goroutine of its own, a few batches ahead of the
// consumer, so that stepping a cursor and using its rows take a core each. The
// goroutine has ended when the sequence has.
func ReadAhead(rows Rows) Rows {
	type batch struct {
		values []Value
		width  int
		err    error
	}
	return func(yield func([]Value, error) bool) {
		full, spare := make(chan batch, aheadBatches), make(chan []Value, aheadBatches+4)
		wanted, stop := context.WithCancel(context.Background())
		go func() {
			defer close(full)
			var next batch
			size := 0
			for row, err := range rows {
				if next.err = err; err != nil {
					break
				}
				next.values, next.width = append(next.values, row...), len(row)
				for i := range row {
					size += len(row[i].Text)
				}
				if len(next.values) < aheadValues && size < aheadBytes {
					continue
				}
				if full <- next; wanted.Err() != nil {
					return
				}
				next, size = batch{}, 0
				select {
				case next.values = <-spare:
				default:
					next.values = make([]Value, 0, aheadValues+len(row))
				}
			}
			full <- next
		}()
		defer func() {
			stop()
			for range full { // Draining lets the goroutine end.
			}
		}()
		for b := range full {
			for i := 0; i < len(b.values); i += b.width {
				if !yield(b.values[i:i+b.width], nil) {
					return
				}
			}
			if b.err != nil {
				yield(nil, b.err)
				return
			}
			clear(b.values)
			spare <- b.values[:0]
		}
	}
}
