package projection

import (
	"fmt"
	"reflect"

	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/typedtable"
)

// State is a table that handlers read and update. A replay carries all its rows
// in memory, so prefer an [Output] for a table that is never read.
//
// Rows are copied in and out, and normalised as the database would: a handler
// gets back what a later process would.
type State[K, R any] struct {
	overlay stateOverlay
	key     K
	row     R
	scratch []byte
}

// Keep declares that the projection owns a table, and reads it too.
func Keep[K, R any](p *Plan, table *typedtable.Table[K, R]) *State[K, R] {
	s := &State[K, R]{overlay: stateOverlay{env: p.env, plan: p, table: link.Open(table)}}
	p.own(s.overlay.table, &s.overlay)
	return s
}

func (s *State[K, R]) packKey(key K) []byte {
	s.overlay.plan.enter()
	s.key = key
	packed, err := s.overlay.table.Key(s.scratch[:0], &s.key)
	s.overlay.plan.must(err)
	s.scratch = packed
	return packed
}

func (s *State[K, R]) unpack(packed string) R {
	var blank R
	s.row = blank
	s.overlay.plan.must(s.overlay.table.Unpack(&s.row, packed))
	return s.row
}

// Get returns the row with a key, and whether there is one.
func (s *State[K, R]) Get(key K) (row R, found bool) {
	packed, err := s.overlay.get(s.packKey(key))
	s.overlay.plan.mustRead(err)
	if packed == "" {
		return row, false
	}
	return s.unpack(packed), true
}

// Put inserts a row, or replaces the one with its key. If that changes nothing,
// nothing is written.
func (s *State[K, R]) Put(row R) {
	s.overlay.plan.enter()
	s.row = row
	packed, keyLen, err := s.overlay.table.Pack(s.scratch[:0], &s.row)
	s.overlay.plan.must(err)
	s.scratch = packed
	s.overlay.put(string(packed), keyLen)
}

// Delete removes the row with a key, if there is one.
func (s *State[K, R]) Delete(key K) { s.overlay.remove(s.packKey(key)) }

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
	p, table := state.overlay.plan, state.overlay.table
	pack, n, err := table.Prefix(reflect.TypeFor[P]())
	if err != nil {
		p.mistake = fmt.Errorf("listing %s: %w", table.Shape().Name, err)
	}
	return func(prefix P) []R {
		p.enter()
		packed, err := pack(nil, &prefix)
		p.must(err)
		listed, _, err := state.overlay.List(string(packed), n)
		p.mustRead(err)
		rows := make([]R, len(listed))
		for i, row := range listed {
			rows[i] = state.unpack(row)
		}
		return rows
	}
}
