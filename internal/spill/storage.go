package spill

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// bufferBytes is how much a storage holds before it writes to its file.
const bufferBytes = 128 << 10

// storage is bytes that are appended and then read back. They go to a temporary file
// once there are many of them, and stay in memory where no such file can be made.
type storage struct {
	buffer  []byte // what has not been written yet
	file    *os.File
	written int64
	noFile  bool
}

func failed(err error) error {
	return fmt.Errorf("keeping rows in a temporary file: %w; make room there, or set TMPDIR", err)
}

func (s *storage) size() int64 { return s.written + int64(len(s.buffer)) }

// hasFile makes the file if need be, and reports whether there is one.
func (s *storage) hasFile() bool {
	if s.file != nil || s.noFile {
		return !s.noFile
	}
	file, err := os.CreateTemp("", "refold-spill-")
	if err != nil {
		s.noFile = true
		return false
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	s.file = file
	return true
}

func (s *storage) add(e Entry) error {
	s.buffer = appendEntry(s.buffer, e)
	if len(s.buffer) < bufferBytes || !s.hasFile() {
		return nil
	}
	return s.flush()
}

func (s *storage) writeToFile(block []byte) error {
	n, err := s.file.Write(block)
	s.written += int64(n)
	if err != nil {
		return failed(err)
	}
	return nil
}

func (s *storage) flush() error {
	if len(s.buffer) == 0 {
		return nil
	}
	if err := s.writeToFile(s.buffer); err != nil {
		return err
	}
	s.buffer = s.buffer[:0]
	if cap(s.buffer) > 4*bufferBytes { // One wide row does not keep its room for ever.
		s.buffer = nil
	}
	return nil
}

// reader returns all that has been appended.
func (s *storage) reader() (io.ReaderAt, error) {
	if s.file == nil {
		return bytes.NewReader(s.buffer), nil
	}
	return s.file, s.flush()
}

func (s *storage) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = storage{}
}
