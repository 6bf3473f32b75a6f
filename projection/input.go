package projection

import (
	"fmt"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/link"
)

// Input is a capability of the record being handled.
type Input[R any] struct {
	plan       *Plan
	capability *link.Capability
	slot       int
	row        *R
	// Where several projections read a capability, each gets a copy of its own, so
	// that none can alter what another sees.
	copy     link.Slot
	copiedAt int
}

// Read declares that the projection reads a capability. A replay joins only the
// capabilities that its projections read.
func Read[R any](p *Plan, c *capability.Capability[R]) *Input[R] {
	in := &Input[R]{plan: p, capability: link.Open(c).Capability}
	p.declare()
	p.inputs = append(p.inputs, in.capability)
	if p.env != nil {
		var shared bool
		in.slot, shared = p.env.Slot(in.capability)
		in.row, _ = p.env.Record.Slots[in.slot].Row.(*R)
		if shared && in.capability.Table.Mutable() {
			in.copy = in.capability.New()
		}
	}
	return in
}

// Row returns the record's row of a capability that its kind requires. It fails
// the handler if the record has none.
func (in *Input[R]) Row() R {
	row, found := in.Lookup()
	if !found {
		in.plan.must(fmt.Errorf("the record does not carry capability %q; read an optional one with Lookup", in.capability.Name))
	}
	return row
}

// Lookup returns the record's row, and whether it has one.
func (in *Input[R]) Lookup() (row R, found bool) {
	in.plan.enter()
	if !in.plan.env.Record.Present[in.slot] {
		return row, false
	}
	own, copies := in.copy.Row.(*R)
	if !copies {
		return *in.row, true
	}
	if in.copiedAt != in.plan.handled {
		*own, in.copiedAt = *in.row, in.plan.handled
		in.capability.Table.Detach(in.copy.Whole)
	}
	return *own, true
}
