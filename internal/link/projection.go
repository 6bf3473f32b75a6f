package link

import "github.com/refold/refold/internal/backend"

// Projection is what a projection declared.
type Projection struct {
	Name    string
	Version int
	Code    string
	Inputs  []*Capability
	Kinds   []*Kind
	Tables  []Table
	// Start runs the declaration again, to make the handlers of one pass.
	Start func(*Env) (*Fold, error)
}

// Env is what a pass gives its projections.
type Env struct {
	Record *Record
	// Slot returns a capability's place in Record, and whether several
	// projections read it.
	Slot func(*Capability) (index int, shared bool)
	// Base reads the live tables. Without one, state starts empty and is carried.
	Base backend.Querier
	// EmptyBase says that history was empty when the pass began, and so the base too.
	EmptyBase bool
	// Removals asks carried state to report every key that it deletes.
	Removals bool
	// BufferRows is how many rows make an overlay full.
	BufferRows int
	// Full is set by an overlay that wants to be drained.
	Full bool
}

// Fold is a projection at work in one pass.
type Fold struct {
	Handlers []func() error // one for each of the projection's Kinds
	Overlays []Overlay      // one for each of its Tables
}
