package projection

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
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

type projectionBox = link.Box[*fold.Projection]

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
	declared := &fold.Projection{
		Name:     name,
		Version:  stamp.Version,
		Code:     stamp.Code,
		Inputs:   first.inputs,
		Kinds:    first.kinds,
		Tables:   first.tables,
		Keeps:    first.keeps,
		Consults: first.consults,
	}
	declared.Start = func(scope *fold.Scope) ([]fold.Handler, error) {
		p := &Plan{name: name, scope: scope}
		define(p)
		p.defined = true
		if !p.declaresTheSameAs(first) {
			const advice = "declare its tables, capabilities and kinds once, outside it"
			return nil, fmt.Errorf("projection %s declared something different this time; %s", name, advice)
		}
		return p.handlers, nil
	}
	return &Projection{link.Hide(declared)}
}

// Name returns the projection's name.
func (p *Projection) Name() string { return link.Open(p).Name }

// Plan collects what a projection reads, keeps and handles.
type Plan struct {
	name  string
	scope *fold.Scope // nil while the projection is first declared

	inputs   []*history.Capability
	kinds    []*history.Kind
	tables   []*table.Table
	keeps    []*table.Table
	consults []*table.Table
	handlers []fold.Handler
	mistake  error
	defined  bool // define has returned

	handlerCalls int
	inHandler    bool
	failure      error // of a State, an Output or an Input
}

func (p *Plan) declaresTheSameAs(other *Plan) bool {
	return slices.Equal(p.inputs, other.inputs) && slices.Equal(p.kinds, other.kinds) &&
		slices.Equal(p.tables, other.tables) && slices.Equal(p.consults, other.consults)
}

func (p *Plan) check() error {
	if err := errors.Join(data.CheckLabel(p.name), p.mistake); err != nil {
		return err
	}
	if strings.Contains(p.name, ",") {
		return errors.New("the name cannot hold a comma")
	}
	named := map[string]bool{}
	for _, t := range p.tables {
		if named[t.Shape.Name] {
			return fmt.Errorf("table %s is kept or emitted twice", t.Shape.Name)
		}
		named[t.Shape.Name] = true
	}
	for i, kind := range p.kinds {
		if slices.Contains(p.kinds[:i], kind) {
			return fmt.Errorf("kind %s has two handlers", kind.Name)
		}
	}
	for _, input := range p.inputs {
		if !slices.ContainsFunc(p.kinds, func(k *history.Kind) bool { return k.Carries(input) }) {
			return fmt.Errorf("it reads capability %q, which none of the kinds that it handles carries", input.Name)
		}
	}
	return nil
}

// On sets the handler of a kind. Its error or panic refuses the append, or stops
// the replay, as a [capability.RecordError].
func (p *Plan) On(kind *capability.Kind, handle func(capability.Header) error) {
	p.mustBeDefining()
	p.kinds = append(p.kinds, link.Open(kind))
	p.handlers = append(p.handlers, func() error { return p.runHandler(handle) })
}

// own declares that the projection owns a table.
func (p *Plan) own(t *table.Table) {
	p.mustBeDefining()
	p.tables = append(p.tables, t)
}
