package spill

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/refold/refold/internal/data"
)

// Spool keeps rows in the order that they came. The zero Spool is empty. It must be closed.
type Spool struct {
	storage storage
	rows    int
}

// Add appends a row.
func (s *Spool) Add(row []data.Value) error {
	start := len(s.storage.buffer)
	b := data.PackAll(append(s.storage.buffer, 0, 0, 0, 0), row)
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	s.storage.buffer = b
	s.rows++
	return s.storage.flushIfFull()
}

// Rows reads the rows back.
func (s *Spool) Rows(yield func([]data.Value, error) bool) {
	stored, err := s.storage.reader()
	if err != nil {
		yield(nil, err)
		return
	}
	in := bufio.NewReader(io.NewSectionReader(stored, 0, s.storage.size()))
	for range s.rows {
		var size uint32
		err := binary.Read(in, binary.LittleEndian, &size)
		packed := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(in, packed)
		}
		if err != nil {
			yield(nil, failed(err))
			return
		}
		if !yield(data.UnpackAll(string(packed)), nil) {
			return
		}
	}
}

// Close removes the file.
func (s *Spool) Close() { s.storage.close() }
