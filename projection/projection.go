package projection

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// Stamp says which code made a projection's rows. Together with the shapes of its
// inputs and tables, it decides when they are rebuilt.
type Stamp struct {
	// Version orders builds. A build never replaces, unasked, the rows of a higher
	// version.
	Version int
	// Code is any text that changes when the handlers do: their embedded source,
	// or the build's commit. Line ends do not count.
	Code string
}

type projectionBox = link.Box[*link.Projection]

// Projection is a declared fold. It holds no state, and is safe for concurrent use.
type Projection struct{ projectionBox }

// New declares a projection. It calls define now, and again for each pass over
// records, so define must declare the same things each time.
// New panics on a bad declaration.
func New(name string, stamp Stamp, define func(*Plan)) *Projection {
	first := &Plan{name: name}
	define(first)
	if err := first.check(); err != nil {
		panic(fmt.Errorf("projection %q: %w", name, err))
	}
	declared := &link.Projection{
		Name: name, Version: stamp.Version, Code: stamp.Code,
		Inputs: first.inputs, Kinds: first.kinds, Tables: first.tables,
	}
	declared.Start = func(env *link.Env) (*link.Fold, error) {
		p := &Plan{name: name, env: env}
		define(p)
		p.sealed = true
		if !slices.Equal(p.inputs, first.inputs) || !slices.Equal(p.kinds, first.kinds) || !slices.Equal(p.tables, first.tables) {
			return nil, fmt.Errorf("projection %s declared something different this time; declare its tables, capabilities and kinds once, outside it", name)
		}
		return &p.fold, nil
	}
	return &Projection{link.Hide(declared)}
}

// Name returns the projection's name.
func (p *Projection) Name() string { return link.Open(p).Name }

// Plan collects what a projection reads, keeps and handles.
type Plan struct {
	name    string
	env     *link.Env // nil while the projection is first declared
	inputs  []*link.Capability
	kinds   []*link.Kind
	tables  []link.Table
	fold    link.Fold
	mistake error
	sealed  bool // define has returned

	handled int   // counts the calls of handlers
	running bool  // a handler is
	failure error // of a State, Output or Input
}

func (p *Plan) check() error {
	if err := errors.Join(data.CheckLabel(p.name), p.mistake); err != nil {
		return err
	}
	if strings.Contains(p.name, ",") {
		return errors.New("the name cannot hold a comma")
	}
	for i, table := range p.tables {
		if slices.ContainsFunc(p.tables[:i], func(t link.Table) bool { return t.Shape().Name == table.Shape().Name }) {
			return fmt.Errorf("table %s is kept or emitted twice", table.Shape().Name)
		}
	}
	for i, kind := range p.kinds {
		if slices.Contains(p.kinds[:i], kind) {
			return fmt.Errorf("kind %s has two handlers", kind.Name)
		}
	}
	for _, input := range p.inputs {
		if !slices.ContainsFunc(p.kinds, func(k *link.Kind) bool { return k.Carries(input) }) {
			return fmt.Errorf("it reads capability %q, which none of the kinds that it handles carries", input.Name)
		}
	}
	return nil
}

// On sets the handler of a kind. Its error or panic refuses the append, or stops
// the replay, as a [capability.RecordError].
func (p *Plan) On(kind *capability.Kind, handle func(capability.Header) error) {
	p.declare()
	p.kinds = append(p.kinds, link.Open(kind))
	p.fold.Handlers = append(p.fold.Handlers, func() (err error) {
		r := p.env.Record
		defer func() {
			p.running = false
			if value := recover(); p.failure != nil {
				err = p.failure
			} else if value != nil {
				err = panicked(value)
			}
			if err != nil {
				err = p.blame(err)
			}
		}()
		p.running = true
		p.handled++
		return handle(capability.Header{Seq: r.Seq, Kind: r.KindName, At: r.At})
	})
}

// own adds a table, with its overlay.
func (p *Plan) own(table link.Table, overlay link.Overlay) {
	p.declare()
	p.tables, p.fold.Overlays = append(p.tables, table), append(p.fold.Overlays, overlay)
}
