package diff

import (
	"hash/maphash"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// sum stands for a set of packed rows, in whatever order they come. It adds up a 128-bit
// hash of each. The seeds are new in each process, so no rows can be chosen to collide,
// and no sum can be saved and trusted later.
type sum struct {
	rows      int64
	high, low uint64
}

var highSeed, lowSeed = maphash.MakeSeed(), maphash.MakeSeed()

func (s *sum) add(row string) {
	s.rows++
	s.high += maphash.String(highSeed, row)
	s.low += maphash.String(lowSeed, row)
}

// SumStored reads the real table, which must have the declared shape, so that a walk can
// tell at once if it holds just the expected rows. It may run while Expect is being called.
// The table must not change before the walk.
func (t *Table) SumStored(db backend.Inspector, actual *backend.Table) error {
	var stored sum
	var packed []byte
	for row, err := range db.Scan(actual, t.shape.Names(), t.shape.Keys) {
		if err != nil {
			return err
		}
		packed = data.PackAll(packed[:0], row)
		stored.add(string(packed))
	}
	t.storedSum = &stored
	return nil
}

// matches reports whether the stored rows are known to be the expected ones. Stored keys are
// unique, so the expected ones then are too.
func (t *Table) matches() bool { return t.storedSum != nil && *t.storedSum == t.expectedSum }
