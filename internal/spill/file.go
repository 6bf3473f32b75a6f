// Package spill holds a table's rows in temporary files, so that the memory of a rebuild or a comparison does not
// grow with them. A [Spool] keeps them as they came, a [File] sorts them, and a [Set] finds them by key.
//
// A file has no name from the moment that it is made, where the system allows that, and is gone once it is closed.
package spill

import (
	"context"

	"github.com/refold/refold/internal/data"
)

// File is one table's rows, and the keys removed from it, in sorted runs. It must be closed.
type File struct {
	table   *data.Shape
	storage storage
	runs    []int64 // where each starts
	lastKey []byte
	entries int64
}

// New returns an empty file for a table.
func New(table *data.Shape) *File { return &File{table: table} }

// Len returns how many rows and keys have been added.
func (f *File) Len() int64 { return f.entries }

// Add writes a change's rows. It is a data.Sink.
func (f *File) Add(c data.Change) error {
	c.Rows.Sort()
	for i := range c.Rows.Len() {
		if err := f.addEntry(EntryOf(c, i)); err != nil {
			return err
		}
	}
	return nil
}

// AddRow writes a packed row, whose first keyLen bytes are its key.
func (f *File) AddRow(op data.Op, row string, keyLen int, origin data.Origin) error {
	bytes := []byte(row)
	return f.addEntry(Entry{Key: bytes[:keyLen], Row: bytes, Origin: origin, Removed: op == data.Delete})
}

// addEntry starts a new run if the entry does not follow on from the last one.
func (f *File) addEntry(e Entry) error {
	if f.runs == nil || string(e.Key) < string(f.lastKey) {
		f.runs = append(f.runs, f.storage.size())
	}
	f.lastKey = append(f.lastKey[:0], e.Key...)
	f.entries++
	return f.storage.add(e)
}

// Drain gives sink the file's rows in key order, as changes of one kind. It leaves out
// those for which keep, unless it is nil, returns false.
func (f *File) Drain(ctx context.Context, op data.Op, keep func(Entry) bool, sink data.Sink) error {
	const batchBytes = 512 << 10
	cursor, err := f.Read(ctx)
	if err != nil {
		return err
	}
	var rows data.Batch
	for cursor.Valid() {
		if keep == nil || keep(cursor.Entry) {
			rows.Add(cursor.Row, len(cursor.Key), cursor.Origin)
		}
		if rows.Size() >= batchBytes {
			if err := sink(data.Change{Table: f.table, Op: op, Rows: rows.TakeAndRefill()}); err != nil {
				return err
			}
		}
		if err := cursor.Next(); err != nil {
			return err
		}
	}
	if rows.Len() == 0 {
		return nil
	}
	return sink(data.Change{Table: f.table, Op: op, Rows: rows.Take()})
}

// Close removes the file.
func (f *File) Close() { f.storage.close() }
