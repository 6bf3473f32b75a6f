package spill

import (
	"bufio"
	"bytes"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/refold/refold/internal/data"
)

// Entry is the last thing that happened to a key. Its bytes are valid until the
// cursor moves.
type Entry struct {
	Key, Row []byte // packed
	Origin   data.Origin
	Removed  bool
}

// Cursor merges a File's runs, giving each key once, in order.
type Cursor struct {
	Entry
	ctx   context.Context //nolint:containedctx // It governs the cursor, as in database/sql.
	table *data.Shape
	runs  runs
	valid bool
}

type run struct {
	Entry
	in *bufio.Reader
}

// Read returns a cursor on the first key.
func (f *File) Read(ctx context.Context) (*Cursor, error) {
	c := &Cursor{ctx: ctx, table: f.table}
	stored, err := f.storage.reader()
	if err != nil {
		return nil, err
	}
	ends := append(slices.Clone(f.runs), f.storage.size())
	for i, start := range f.runs {
		size := min(max(1<<10, (2<<20)/len(f.runs)), 32<<10) // The runs share 2 MiB.
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(stored, start, ends[i+1]-start), size)}
		if err := r.read(); err != nil {
			return nil, failed(err)
		}
		heap.Push(&c.runs, r)
	}
	return c, c.Next()
}

func (r *run) read() error {
	header, err := r.in.Peek(headerSize)
	if err != nil {
		return err
	}
	size := int(binary.LittleEndian.Uint32(header))
	r.Row = slices.Grow(r.Row[:0], size)[:size]
	r.Key = r.Row[:binary.LittleEndian.Uint16(header[4:])]
	r.Origin.Kind = binary.LittleEndian.Uint16(header[6:])
	r.Origin.Seq = int64(binary.LittleEndian.Uint64(header[8:]))
	r.Removed = data.Op(header[16]) == data.Delete
	_, _ = r.in.Discard(headerSize)
	_, err = io.ReadFull(r.in, r.Row)
	return err
}

// Valid reports whether the cursor is on a key.
func (c *Cursor) Valid() bool { return c.valid }

// Next moves to the next key. Two rows with one key are a *data.DuplicateError.
func (c *Cursor) Next() error {
	c.valid = false
	for len(c.runs) > 0 && (!c.valid || bytes.Equal(c.runs[0].Key, c.Key)) {
		r := c.runs[0]
		if c.valid && !c.Removed && !r.Removed {
			return &data.DuplicateError{Table: c.table, Key: string(c.Key), Origin: r.Origin}
		}
		// A row is a table's final state, so it outranks any removal.
		if !c.valid || c.Removed {
			c.Entry, r.Entry = r.Entry, c.Entry // The run reuses the cursor's old buffer.
			c.valid = true
		}
		switch err := r.read(); {
		case errors.Is(err, io.EOF):
			heap.Pop(&c.runs)
		case err != nil:
			return failed(err)
		default:
			heap.Fix(&c.runs, 0)
		}
	}
	return c.ctx.Err()
}

// runs is a heap by key and then seq, so the entries of one key come oldest first.
type runs []*run

func (h runs) Less(i, j int) bool {
	order := bytes.Compare(h[i].Key, h[j].Key)
	return order < 0 || order == 0 && h[i].Origin.Seq < h[j].Origin.Seq
}

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(x any)   { *h = append(*h, x.(*run)) } //nolint:forcetypeassert // Only Read pushes.

func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
