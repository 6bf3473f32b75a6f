package spill

import (
	"cmp"
	"slices"
)

// Budget is the memory that some sets share for their rows. Past it, the set that holds the most
// moves its oldest rows to a temporary file. A Budget and its sets belong to one goroutine. It must be closed.
type Budget struct {
	limit, held int64
	sets        []*Set
	err         error
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// NewSet returns an empty set.
func (b *Budget) NewSet() *Set {
	s := &Set{budget: b, file: new(storage), slots: make([]slot, 8)}
	b.sets = append(b.sets, s)
	return s
}

// Err returns the first failure of a temporary file. After one, what the sets give means nothing.
func (b *Budget) Err() error { return b.err }

func (b *Budget) fail(err error) { b.err = cmp.Or(b.err, err) }

func (b *Budget) isExceeded() bool { return b.held > b.limit }

func (b *Budget) makeRoom() {
	for b.isExceeded() && b.err == nil {
		largest := slices.MaxFunc(b.sets, func(x, y *Set) int { return cmp.Compare(x.heldBytes, y.heldBytes) })
		b.fail(largest.spillPage())
	}
}

// Close removes the sets' files.
func (b *Budget) Close() {
	for _, s := range b.sets {
		s.Close()
	}
}
