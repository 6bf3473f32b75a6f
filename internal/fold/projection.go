package fold

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Projection is a declared fold. It holds no state, and is identified by its address.
type Projection struct {
	Name    string
	Version int
	Code    string
	Inputs  []*history.Capability
	Kinds   []*history.Kind
	Tables  []*table.Table // under the names that hold their rows
	// Keeps is those of its declared tables that handlers can read. Consults is the tables
	// that they read of other projections.
	Keeps, Consults []*table.Table
	// Start makes the handlers of one pass: one for each of Kinds.
	Start func(*Scope) ([]Handler, error)
}

// Handler folds the record in flight into its projection's overlays.
type Handler func() error

// Scope is what a pass gives one projection while it starts.
type Scope struct {
	// Record is the record in flight, which each handler reads.
	Record *history.Current

	pass  *Pass
	share Share
}

// Slot returns a capability's place in Record, and whether other projections of the
// pass read it too.
func (s *Scope) Slot(c *history.Capability) (slot int, shared bool) {
	slot = s.pass.layout.Slot(c)
	return slot, slot >= 0 && s.pass.readers[slot] > 1
}

// IsReplay reports whether the pass lies over [Nothing], so that handlers read only rows that they have written.
func (s *Scope) IsReplay() bool {
	_, overNothing := s.pass.ground.(Nothing)
	return overNothing
}

// Keep returns the overlay of a declared table that handlers read and update.
func (s *Scope) Keep(declared *table.Table) State {
	b := s.newBuffer(declared)
	state := s.pass.ground.newState(b)
	s.pass.states[keptBy{s.share.Projection, declared}] = state
	s.pass.addOverlay(b, state)
	return state
}

// Emit returns the overlay of a declared table that handlers only add to.
func (s *Scope) Emit(declared *table.Table) *Inserts {
	inserts := &Inserts{buffer: s.newBuffer(declared), ground: s.pass.ground}
	s.pass.addOverlay(inserts.buffer, inserts)
	return inserts
}

// Consult returns the overlay of a declared table that an earlier projection of the pass keeps.
func (s *Scope) Consult(declared *table.Table) State {
	return s.pass.states[keptBy{s.share.Keepers[declared], declared}]
}

// newBuffer gives a declared table the name that the projection stores it under.
func (s *Scope) newBuffer(declared *table.Table) buffer {
	b := buffer{table: declared, unwanted: true, record: s.Record, maxRows: s.pass.bufferRows, wantsDrain: &s.pass.wantsDrain}
	b.watcher = s.pass.watcher
	b.memory = s.pass.memory
	for _, t := range s.share.Projection.Tables {
		if t.Declared == declared {
			b.table = t
			b.unwanted = s.share.Silent
		}
	}
	return b
}
