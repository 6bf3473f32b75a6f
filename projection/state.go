package projection

import (
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/typedtable"
)

// State is a table that handlers read and update. A replay carries all its rows, in memory
// and past a budget in temporary files. An [Output] is quicker for a table that is never read.
//
// Rows are copied in and out, and normalised as the database would: a handler
// gets back what a later process would.
type State[K, R any] struct{ rows View[K, R] }

// Keep declares that the projection owns a table, and reads it too.
func Keep[K, R any](p *Plan, table *typedtable.Table[K, R]) *State[K, R] {
	rows := View[K, R]{plan: p, typed: link.Open(table)}
	p.own(rows.typed.Table)
	p.keeps = append(p.keeps, rows.typed.Table)
	if p.scope != nil {
		rows.overlay = p.scope.Keep(rows.typed.Table)
	}
	return &State[K, R]{rows}
}

func (s *State[K, R]) view() *View[K, R] { return &s.rows }

// Get returns the row with a key, and whether there is one.
func (s *State[K, R]) Get(key K) (row R, found bool) { return s.rows.Get(key) }

// Put inserts a row, or replaces the one with its key. If that changes nothing,
// nothing is written.
func (s *State[K, R]) Put(row R) {
	v := &s.rows
	v.plan.mustBeHandling()
	v.row = row
	packed, keyLen, err := v.typed.Table.Codec.Pack(v.packed[:0], &v.row)
	v.plan.must(err)
	v.packed = packed
	v.overlay.Put(packed, keyLen)
}

// Delete removes the row with a key, if there is one.
func (s *State[K, R]) Delete(key K) {
	packedKey := s.rows.packKey(key)
	s.rows.overlay.Delete(packedKey)
}
