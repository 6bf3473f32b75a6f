package spill

import (
	"slices"

	"github.com/refold/refold/internal/data"
)

// Spool keeps entries of one table in the order that they came. The zero Spool is empty. It must be closed.
type Spool struct {
	storage storage
	// blockEnds divides the storage into blocks of whole entries, each of which is read at once.
	blockEnds []int64
	lastEnd   int64
}

// Add appends an entry.
func (s *Spool) Add(e Entry) error {
	err := s.storage.add(e)
	if size := s.storage.size(); size-s.lastEnd >= bufferBytes {
		s.blockEnds = append(s.blockEnds, size)
		s.lastEnd = size
	}
	return err
}

// Each calls visit with each entry, which is valid until visit returns.
func (s *Spool) Each(visit func(Entry) error) error {
	stored, err := s.storage.reader()
	if err != nil {
		return err
	}
	var block []byte
	var start int64
	for _, end := range append(slices.Clip(s.blockEnds), s.storage.size()) {
		block = slices.Grow(block[:0], int(end-start))[:end-start]
		if _, err := stored.ReadAt(block, start); len(block) > 0 && err != nil {
			return failed(err)
		}
		for rest := block; len(rest) > 0; {
			e, size := readEntry(rest)
			if err := visit(e); err != nil {
				return err
			}
			rest = rest[size:]
		}
		start = end
	}
	return nil
}

// Drain gives sink, as inserts and deletes, the entries for which keep returns true. A nil keep keeps them all.
func (s *Spool) Drain(table *data.Shape, keep func(key []byte) bool, sink data.Sink) error {
	const batchBytes = 2 << 20
	var batches [data.Ops]data.Batch
	err := s.Each(func(e Entry) error {
		if keep != nil && !keep(e.Key) {
			return nil
		}
		op := data.Insert
		if e.Removed {
			op = data.Delete
		}
		batches[op].Add(e.Row, len(e.Key), e.Origin)
		if batches[op].Size() < batchBytes {
			return nil
		}
		return sink(data.Change{Table: table, Op: op, Rows: batches[op].TakeAndRefill()})
	})
	for op := range batches {
		if err == nil && batches[op].Len() > 0 {
			err = sink(data.Change{Table: table, Op: data.Op(op), Rows: &batches[op]})
		}
	}
	return err
}

// Close removes the file, and leaves the spool empty.
func (s *Spool) Close() {
	s.storage.close()
	*s = Spool{}
}
