// Package spill sorts a table's rows through a temporary file, so that the memory
// of a rebuild or a comparison does not grow with them.
package spill

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"os"
	"strings"

	"github.com/refold/refold/internal/data"
)

// File is one table's rows, and the keys removed from it, in sorted runs. The zero
// File is empty.
type File struct {
	table   *data.Shape
	file    *os.File
	out     *bufio.Writer
	runs    []int64 // where each starts
	size    int64
	lastKey string
}

// Each row is preceded by its length, its key's length, its kind, its seq, and
// whether it is a removed key.
const headerSize = 4 + 2 + 2 + 8 + 1

func failed(err error) error {
	return fmt.Errorf("sorting rows in a temporary file: %w; make room there, or set TMPDIR", err)
}

func (f *File) create(table *data.Shape) error {
	file, err := os.CreateTemp("", "refold-spill-")
	if err != nil {
		return failed(err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	f.table = table
	f.file = file
	f.out = bufio.NewWriterSize(file, 64<<10)
	return nil
}

// Add writes a change's rows. It is a data.Sink.
func (f *File) Add(c data.Change) error {
	if f.file == nil {
		if err := f.create(c.Table); err != nil {
			return err
		}
	}
	// Rows that do not follow on from the last ones start a new run.
	if f.runs == nil || c.Rows.Key(0) < f.lastKey {
		f.runs = append(f.runs, f.size)
	}
	f.lastKey = strings.Clone(c.Rows.Key(c.Rows.Len() - 1))
	for i := range c.Rows.Len() {
		row, from := c.Rows.Row(i), c.Rows.Origin(i)
		b := binary.LittleEndian.AppendUint32(f.out.AvailableBuffer(), uint32(len(row)))
		b = binary.LittleEndian.AppendUint16(b, uint16(len(c.Rows.Key(i))))
		b = binary.LittleEndian.AppendUint16(b, from.Kind)
		b = binary.LittleEndian.AppendUint64(b, uint64(from.Seq))
		if _, err := f.out.Write(append(append(b, byte(c.Op)), row...)); err != nil {
			return failed(err)
		}
		f.size += int64(headerSize + len(row))
	}
	return nil
}

// Close removes the file.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		_ = os.Remove(f.file.Name())
	}
}
