package spill

import (
	"bufio"
	"bytes"
	"container/heap"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/refold/refold/internal/data"
)

// Cursor merges a File's runs, giving each key once, in order. Its entry is valid until it moves.
type Cursor struct {
	Entry
	ctx   context.Context //nolint:containedctx // It governs the cursor, as in database/sql.
	table *data.Shape
	runs  runs
	valid bool
	// repeats says that rows with one key are given one after another, and are no error.
	repeats bool
}

// run reads entries from a file. It holds only the key of its next entry, so that the memory of
// a merge does not grow with the width of the rows.
type run struct {
	in *bufio.Reader
	header
	key []byte
}

// Read returns a cursor on the first key.
func (f *File) Read(ctx context.Context) (*Cursor, error) {
	return f.open(&Cursor{ctx: ctx, table: f.table})
}

// ReadWithRepeats is Read for rows whose keys need not be unique.
func (f *File) ReadWithRepeats(ctx context.Context) (*Cursor, error) {
	return f.open(&Cursor{ctx: ctx, table: f.table, repeats: true})
}

func (f *File) open(c *Cursor) (*Cursor, error) {
	stored, err := f.storage.reader()
	if err != nil {
		return nil, err
	}
	ends := append(slices.Clone(f.runs), f.storage.size())
	for i, start := range f.runs {
		size := min(max(1<<10, (2<<20)/len(f.runs)), 32<<10) // The runs share 2 MiB.
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(stored, start, ends[i+1]-start), size)}
		if err := r.readKey(); err != nil {
			return nil, failed(err)
		}
		heap.Push(&c.runs, r)
	}
	return c, c.Next()
}

// readKey returns io.EOF at the end of the run.
func (r *run) readKey() error {
	ahead, err := r.in.Peek(maxHeader)
	if len(ahead) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var size int
	r.header, size = readHeader(ahead)
	_, _ = r.in.Discard(size)
	r.key = slices.Grow(r.key[:0], r.keyLen)[:r.keyLen]
	_, err = io.ReadFull(r.in, r.key)
	return err
}

// readInto makes the run's next entry the cursor's.
func (r *run) readInto(e *Entry) error {
	e.Row = append(slices.Grow(e.Row[:0], r.rowLen), r.key...)[:r.rowLen]
	e.Key = e.Row[:len(r.key)]
	e.Origin = r.origin
	e.Removed = r.removed
	_, err := io.ReadFull(r.in, e.Row[len(r.key):])
	return err
}

// Valid reports whether the cursor is on a key.
func (c *Cursor) Valid() bool { return c.valid }

// Next moves to the next key. Two rows with one key are a *data.DuplicateError.
func (c *Cursor) Next() error {
	c.valid = false
	for len(c.runs) > 0 && (!c.valid || !c.repeats && bytes.Equal(c.runs[0].key, c.Key)) {
		r := c.runs[0]
		if c.valid && !c.Removed && !r.removed {
			return &data.DuplicateError{Table: c.table, Key: string(c.Key), Origin: r.origin}
		}
		// A row is a table's final state, so it outranks any removal. A removal is only
		// a key, so passing over one leaves nothing unread.
		if !c.valid || c.Removed {
			if err := r.readInto(&c.Entry); err != nil {
				return failed(err)
			}
			c.valid = true
		}
		switch err := r.readKey(); {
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
	order := bytes.Compare(h[i].key, h[j].key)
	return order < 0 || order == 0 && h[i].origin.Seq < h[j].origin.Seq
}

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(x any)   { *h = append(*h, x.(*run)) } //nolint:forcetypeassert // Only Read pushes.

func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
