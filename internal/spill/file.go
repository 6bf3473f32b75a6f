// Package spill sorts a table's rows through a temporary file, so that the memory
// of a rebuild or a comparison does not grow with them.
package spill

import (
	"context"
	"encoding/binary"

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

// Each row is preceded by its length, its key's length, its kind, its seq, and
// whether it is a removed key.
const headerSize = 4 + 2 + 2 + 8 + 1

// New returns an empty file for a table.
func New(table *data.Shape) *File { return &File{table: table} }

// Len returns how many rows and keys have been added.
func (f *File) Len() int64 { return f.entries }

// Add writes a change's rows. It is a data.Sink.
func (f *File) Add(c data.Change) error {
	c.Rows.Sort()
	for i := range c.Rows.Len() {
		if err := f.AddRow(c.Op, c.Rows.Row(i), len(c.Rows.Key(i)), c.Rows.Origin(i)); err != nil {
			return err
		}
	}
	return nil
}

// AddRow writes a packed row, whose first keyLen bytes are its key. A row that does not
// follow on from the last one starts a new run.
func (f *File) AddRow(op data.Op, row string, keyLen int, origin data.Origin) error {
	if f.runs == nil || row[:keyLen] < string(f.lastKey) {
		f.runs = append(f.runs, f.storage.size())
	}
	f.lastKey = append(f.lastKey[:0], row[:keyLen]...)
	f.entries++

	b := binary.LittleEndian.AppendUint32(f.storage.buffer, uint32(len(row)))
	b = binary.LittleEndian.AppendUint16(b, uint16(keyLen))
	b = binary.LittleEndian.AppendUint16(b, origin.Kind)
	b = binary.LittleEndian.AppendUint64(b, uint64(origin.Seq))
	b = append(b, byte(op))
	b = append(b, row...)
	f.storage.buffer = b
	return f.storage.flushIfFull()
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
