package projection

import (
	"fmt"
	"reflect"

	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/typedtable"
)

// State is a table that handlers read and update. A replay carries all its rows
// in memory, so prefer an [Output] for a table that is never read.
//
// Rows are copied in and out, and normalised as the database would: a handler
// gets back what a later process would.
type State[K, R any] struct {
	plan    *Plan
	typed   *table.Typed
	overlay fold.State

	// These are used again for each call, so that it allocates little.
	key    K
	row    R
	packed []byte
}

// Keep declares that the projection owns a table, and reads it too.
func Keep[K, R any](p *Plan, table *typedtable.Table[K, R]) *State[K, R] {
	s := &State[K, R]{plan: p, typed: link.Open(table)}
	p.own(s.typed.Table)
	if p.scope != nil {
		s.overlay = p.scope.Keep(s.typed.Table)
	}
	return s
}

func (s *State[K, R]) packKey(key K) []byte {
	s.plan.mustBeHandling()
	s.key = key
	packed, err := s.typed.PackKey(s.packed[:0], &s.key)
	s.plan.must(err)
	s.packed = packed
	return packed
}

func (s *State[K, R]) unpack(packed string) R {
	var blank R
	s.row = blank
	s.plan.must(s.typed.Table.Codec.Unpack(&s.row, packed))
	return s.row
}

// Get returns the row with a key, and whether there is one.
func (s *State[K, R]) Get(key K) (row R, found bool) {
	packedKey := s.packKey(key)
	packed, err := s.overlay.Get(packedKey)
	s.plan.mustRead(err)
	if packed == "" {
		return row, false
	}
	return s.unpack(packed), true
}

// Put inserts a row, or replaces the one with its key. If that changes nothing,
// nothing is written.
func (s *State[K, R]) Put(row R) {
	s.plan.mustBeHandling()
	s.row = row
	packed, keyLen, err := s.typed.Table.Codec.Pack(s.packed[:0], &s.row)
	s.plan.must(err)
	s.packed = packed
	s.overlay.Put(packed, keyLen)
}

// Delete removes the row with a key, if there is one.
func (s *State[K, R]) Delete(key K) {
	packedKey := s.packKey(key)
	s.overlay.Delete(packedKey)
}

// List returns a function that lists, in key order, the rows of state whose
// leading key columns equal its argument. P is the type of the first key field,
// or a struct of the first few. The list is a copy, so a handler may delete its
// rows as it goes:
//
//	linesOf := projection.List[string](lines)
//	...
//	for _, line := range linesOf(order) {
//		lines.Delete(LineKey{line.Order, line.Item})
//	}
func List[P, K, R any](state *State[K, R]) func(prefix P) []R {
	p := state.plan
	pack, n, err := state.typed.PlanPrefix(reflect.TypeFor[P]())
	if err != nil {
		p.mistake = fmt.Errorf("listing %s: %w", state.typed.Table.Shape.Name, err)
	}
	var by *table.Lookup
	if err == nil && p.scope != nil {
		by = state.overlay.Table().ByPrefix(n)
	}
	return func(prefix P) []R {
		p.mustBeHandling()
		packed, err := pack(nil, &prefix)
		p.must(err)
		listed, err := state.overlay.List(by, string(packed))
		p.mustRead(err)
		rows := make([]R, len(listed))
		for i, row := range listed {
			rows[i] = state.unpack(row)
		}
		return rows
	}
}
