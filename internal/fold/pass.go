package fold

import (
	"errors"
	"math"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
)

// Config says what a pass folds, and over what. It is fixed when the pass is made.
type Config struct {
	Layout *history.Layout
	Shares []Share
	Ground Ground
	// BufferRows is how many rows make an overlay full.
	BufferRows int
	// MemoryBudget is how many bytes of state a pass over Nothing holds in memory.
	MemoryBudget int64
	Watcher      Watcher // or nil
}

// Share is a projection in a pass, which is given the records after one seq and through another.
type Share struct {
	Projection     *Projection
	After, Through int64
	// Keepers has, for each table that the projection consults, the one that keeps it. That
	// has an earlier share.
	Keepers map[*table.Table]*Projection
	// Silent says that it is folded only so that others can consult it. Its rows go to no sink.
	Silent bool
}

// Whole gives a projection every record of a pass.
func Whole(p *Projection) Share {
	return Share{Projection: p, After: history.Start, Through: math.MaxInt64}
}

// keptBy is a declared table as one projection keeps it.
type keptBy struct {
	projection *Projection
	table      *table.Table
}

// Pass is some projections at work. It belongs to one goroutine. One over Nothing must be closed.
type Pass struct {
	layout     *history.Layout
	ground     Ground
	bufferRows int
	memory     *spill.Budget
	watcher    Watcher

	record     *history.Current
	after      int64            // no projection is given a record at or before this seq
	readers    []int            // for each capability, how many projections read it
	inputs     []bool           // for each capability, whether any does
	handlers   [][]boundHandler // for each kind
	overlays   []Overlay
	overlayOf  map[*table.Table]Overlay
	states     map[keptBy]State
	wantsDrain bool
}

type boundHandler struct {
	share  Share
	handle Handler
}

// NewPass starts the projections.
func NewPass(config Config) (*Pass, error) {
	layout := config.Layout
	p := &Pass{
		layout:     layout,
		ground:     config.Ground,
		bufferRows: config.BufferRows,
		memory:     spill.NewBudget(config.MemoryBudget),
		watcher:    config.Watcher,
		record:     layout.NewCurrent(),
		after:      history.Start,
		readers:    make([]int, len(layout.Capabilities)),
		inputs:     make([]bool, len(layout.Capabilities)),
		handlers:   make([][]boundHandler, len(layout.Kinds)),
		overlayOf:  map[*table.Table]Overlay{},
		states:     map[keptBy]State{},
	}
	for i, share := range config.Shares {
		if i == 0 || share.After < p.after {
			p.after = share.After
		}
		for slot, c := range layout.Capabilities {
			if slices.Contains(share.Projection.Inputs, c) {
				p.readers[slot]++
				p.inputs[slot] = true
			}
		}
	}
	for _, share := range config.Shares {
		if err := p.start(share); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Close removes the temporary files that hold the pass's state.
func (p *Pass) Close() { p.memory.Close() }

func (p *Pass) start(share Share) error {
	handlers, err := share.Projection.Start(&Scope{Record: p.record, pass: p, share: share})
	if err != nil {
		return err
	}
	for i, kind := range share.Projection.Kinds {
		k := slices.Index(p.layout.Kinds, kind)
		p.handlers[k] = append(p.handlers[k], boundHandler{share: share, handle: handlers[i]})
	}
	return nil
}

func (p *Pass) addOverlay(b buffer, overlay Overlay) {
	if b.unwanted {
		return
	}
	p.overlays = append(p.overlays, overlay)
	p.overlayOf[b.table] = overlay
}

// Record returns the record in flight, for an append to fill before it calls Apply.
func (p *Pass) Record() *history.Current { return p.record }

// Inputs says which of the layout's capabilities the handlers read.
func (p *Pass) Inputs() []bool { return p.inputs }

// neededSpan picks the records and the capabilities that the handlers need.
func (p *Pass) neededSpan() history.Span {
	span := history.Span{After: p.after, Capabilities: p.inputs, Kinds: make([]bool, len(p.handlers))}
	for kind, handlers := range p.handlers {
		span.Kinds[kind] = len(handlers) > 0
	}
	return span
}

// Overlay returns a table's overlay, or nil if no projection of the pass has the table.
func (p *Pass) Overlay(t *table.Table) Overlay { return p.overlayOf[t] }

// Apply folds the record in flight, and drains any overlay that has filled.
func (p *Pass) Apply(sink data.Sink) error {
	if err := p.Handle(); err != nil {
		return err
	}
	if !p.wantsDrain {
		return nil
	}
	p.wantsDrain = false
	for _, overlay := range p.overlays {
		if err := overlay.drainIfFull(sink); err != nil {
			return err
		}
	}
	return nil
}

// Handle folds the record in flight, and drains nothing.
func (p *Pass) Handle() error {
	seq := p.record.Header.Seq
	handlers := p.handlers[p.record.Kind]
	for i := range handlers {
		h := &handlers[i]
		if seq <= h.share.After || seq > h.share.Through {
			continue
		}
		err := h.handle()
		if failure := p.memory.Err(); failure != nil { // The record is not to blame for whatever came of that.
			return failure
		}
		if err != nil && !p.ground.isIncomplete() {
			return p.blame(h.share.Projection, err)
		}
	}
	return nil
}

// Drain sends the sink all that it does not have yet.
func (p *Pass) Drain(sink data.Sink) error {
	p.wantsDrain = false
	for _, overlay := range p.overlays {
		if err := overlay.drain(sink); err != nil {
			return err
		}
	}
	return nil
}

// DrainTables is Drain for some of the pass's tables.
func (p *Pass) DrainTables(sink data.Sink, tables []*table.Table) error {
	for _, t := range tables {
		if err := p.Overlay(t).drain(sink); err != nil {
			return err
		}
	}
	return nil
}

// IsInsertOnly reports whether handlers only add to one of the pass's tables.
func (p *Pass) IsInsertOnly(t *table.Table) bool {
	_, insertOnly := p.Overlay(t).(*Inserts)
	return insertOnly
}

// ReadError is how a handler reports that an overlay could not read the database. The
// record is not to blame for that.
type ReadError struct{ Err error }

func (e ReadError) Error() string { return e.Err.Error() }

func (p *Pass) blame(projection *Projection, err error) error {
	if failure, ok := errors.AsType[ReadError](err); ok {
		return failure.Err
	}
	e := history.Blame(p.record.Header, err)
	e.Projection = projection.Name
	return e
}
