package spill

import (
	"io"
	"math"

	"github.com/refold/refold/internal/data"
)

// Spool keeps changes to one table in the order that they came. The zero Spool is empty. It
// must be closed.
type Spool struct {
	storage storage
	saved   []savedChange
	pending data.Batch // rows that were added one by one, and follow the saved ones
	packed  []byte
}

// savedChange is a change whose batch is in the storage, as its two blocks of memory.
type savedChange struct {
	op                 data.Op
	refBytes, rowBytes int
}

// Add appends a change. It is a data.Sink.
func (s *Spool) Add(c data.Change) error {
	refs, rows := c.Rows.Memory()
	s.saved = append(s.saved, savedChange{op: c.Op, refBytes: len(refs), rowBytes: len(rows)})
	if err := s.storage.write(refs); err != nil {
		return err
	}
	return s.storage.write(rows)
}

// AddRow appends an insert of one row, whose first keys values are its key. It returns the
// packed row, which is valid until the next call.
func (s *Spool) AddRow(row []data.Value, keys int) (packed string, err error) {
	if s.pending.Size() >= bufferBytes {
		err = s.savePending()
	}
	s.packed = data.PackAll(s.packed[:0], row[:keys])
	keyLen := min(len(s.packed), math.MaxUint16) // Only a damaged table has so long a key.
	s.packed = data.PackAll(s.packed, row[keys:])
	s.pending.Add(s.packed, keyLen, data.Origin{})
	return s.pending.Row(s.pending.Len() - 1), err
}

func (s *Spool) savePending() error {
	if s.pending.Len() == 0 {
		return nil
	}
	defer s.pending.Reset()
	return s.Add(data.Change{Rows: &s.pending})
}

// Read calls visit with each batch, which is valid until visit returns.
func (s *Spool) Read(visit func(op data.Op, rows *data.Batch) error) error {
	if err := s.savePending(); err != nil {
		return err
	}
	stored, err := s.storage.reader()
	if err != nil {
		return err
	}
	in := io.NewSectionReader(stored, 0, s.storage.size())
	var batch data.Batch
	for _, saved := range s.saved {
		batch.Resize(saved.refBytes, saved.rowBytes)
		refs, rows := batch.Memory()
		for _, block := range [][]byte{refs, rows} {
			if _, err := io.ReadFull(in, block); err != nil {
				return failed(err)
			}
		}
		if err := visit(saved.op, &batch); err != nil {
			return err
		}
	}
	return nil
}

// Drain gives sink, as changes to a table, the rows for which keep returns true. A nil keep
// keeps them all.
func (s *Spool) Drain(table *data.Shape, keep func(key string) bool, sink data.Sink) error {
	return s.Read(func(op data.Op, rows *data.Batch) error {
		if keep == nil {
			return sink(data.Change{Table: table, Op: op, Rows: rows.Take()})
		}
		var kept data.Batch
		for i := range rows.Len() {
			if keep(rows.Key(i)) {
				kept.AddFrom(rows, i)
			}
		}
		return sink(data.Change{Table: table, Op: op, Rows: &kept})
	})
}

// Close removes the file, and leaves the spool empty.
func (s *Spool) Close() {
	s.storage.close()
	*s = Spool{}
}
