package projection

import (
	"fmt"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
)

// Input is a capability of the record being handled.
type Input[R any] struct {
	plan       *Plan
	capability *history.Capability
	slot       int
	row        *R
	// Where several projections read a capability, each gets a copy of its own, so
	// that none can alter what another sees.
	copy     history.Slot
	copiedAt int // the handler call that the copy was made for
}

// Read declares that the projection reads a capability. A replay joins only the
// capabilities that its projections read.
func Read[R any](p *Plan, c *capability.Capability[R]) *Input[R] {
	in := &Input[R]{plan: p, capability: link.Open(c).Capability}
	p.mustBeDefining()
	p.inputs = append(p.inputs, in.capability)
	if p.scope == nil {
		return in
	}
	slot, shared := p.scope.Slot(in.capability)
	if slot < 0 {
		return in // The plan differs from the first, and is about to be refused.
	}
	in.slot = slot
	in.row, _ = p.scope.Record.Slots[slot].Row.(*R)
	if shared && in.capability.Table.Codec.Mutable() {
		in.copy = in.capability.NewSlot()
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
	in.plan.mustBeHandling()
	if !in.plan.scope.Record.Present[in.slot] {
		return row, false
	}
	own, copies := in.copy.Row.(*R)
	if !copies {
		return *in.row, true
	}
	if in.copiedAt != in.plan.handlerCalls {
		*own = *in.row
		in.plan.must(in.capability.Table.Codec.Detach(in.copy.Whole, 1, in.plan.scope.Record.Values[in.slot]))
		in.copiedAt = in.plan.handlerCalls
	}
	return *own, true
}
