// Package fold is the engine's one loop. A [Pass] gives each record to the handlers of
// some projections. They write to an [Overlay] on each of their tables, and the overlays
// drain into a sink.
//
//	use                        overlays lie over  sink
//	append, import, catch-up   the live tables    the live tables
//	rebuild                    nothing            emptied or new tables
//	online rebuild             nothing            staging tables
//	comparison                 nothing            spill files
//
// It works on shapes and packed rows, and knows neither SQL nor the catalog.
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
	// Start makes the handlers of one pass: one for each of Kinds.
	Start func(*Scope) ([]Handler, error)
}

// Locate returns a declared table under the name that the projection stores it by.
func (p *Projection) Locate(declared *table.Table) *table.Table {
	for _, t := range p.Tables {
		if t.Declared == declared {
			return t
		}
	}
	return declared
}

// Handler folds the record in flight into its projection's overlays.
type Handler func() error

// Scope is what a pass gives one projection while it starts.
type Scope struct {
	// Record is the record in flight, which each handler reads.
	Record *history.Current

	pass       *Pass
	projection *Projection
}

// Slot returns a capability's place in Record, and whether other projections of the
// pass read it too.
func (s *Scope) Slot(c *history.Capability) (slot int, shared bool) {
	slot = s.pass.layout.Slot(c)
	return slot, slot >= 0 && s.pass.readers[slot] > 1
}

// Keep returns the overlay of a declared table that handlers read and update.
func (s *Scope) Keep(t *table.Table) State {
	state := s.pass.ground.newState(s.newBuffer(t))
	s.pass.addOverlay(t, state)
	return state
}

// Emit returns the overlay of a declared table that handlers only add to.
func (s *Scope) Emit(t *table.Table) *Inserts {
	inserts := &Inserts{buffer: s.newBuffer(t), ground: s.pass.ground}
	s.pass.addOverlay(t, inserts)
	return inserts
}

func (s *Scope) newBuffer(declared *table.Table) buffer {
	return buffer{table: s.projection.Locate(declared), record: s.Record, maxRows: s.pass.bufferRows, wantsDrain: &s.pass.wantsDrain}
}
