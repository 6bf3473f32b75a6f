package replay

import (
	"errors"
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// pass is the engine's one loop. Records go through handlers into an overlay on
// each table, which lies over a base and drains into a sink.
//
//	use                        base             sink
//	append, import, catch-up   the live tables  the live tables
//	rebuild                    empty            emptied or new tables
//	online rebuild             empty            staging tables
//	comparison                 empty            a spill file
type pass struct {
	env     link.Env
	sink    data.Sink
	folds   []*fold
	span    link.Span // After is the last seq examined
	records int64
	total   int64 // for progress; zero reports none
}

// fold is a projection in a pass, which gives it the records in (after, through].
type fold struct {
	*declared
	*link.Fold
	after, through int64
}

// newPass starts projections over a base, or over nothing if base is nil.
func (s *Store) newPass(chosen []*declared, base backend.Querier, sink data.Sink) (*pass, error) {
	p := &pass{sink: sink, span: link.Span{
		After: link.Start, Kinds: make([]bool, len(s.layout.Kinds)), Capabilities: make([]bool, len(s.layout.Capabilities)),
	}}
	p.env = link.Env{Record: s.layout.NewRecord(), Base: base, BufferRows: s.options.BufferRows}
	p.env.Slot = func(c *link.Capability) (int, bool) {
		slot, readers := slices.Index(s.layout.Capabilities, c), 0
		p.span.Capabilities[slot] = true
		for _, d := range chosen {
			if slices.Contains(d.Inputs, c) {
				readers++
			}
		}
		return slot, readers > 1
	}
	for _, d := range chosen {
		started, err := d.Start(&p.env)
		if err != nil {
			return nil, err
		}
		p.folds = append(p.folds, &fold{d, started, link.Start, math.MaxInt64})
		for kind, handler := range d.handler {
			p.span.Kinds[kind] = p.span.Kinds[kind] || handler >= 0
		}
	}
	return p, nil
}

// apply folds the record in flight.
func (p *pass) apply() error {
	r := p.env.Record
	for _, f := range p.folds {
		if handler := f.handler[r.Kind]; handler >= 0 && r.Seq > f.after && r.Seq <= f.through {
			if err := f.Handlers[handler](); err != nil {
				return err
			}
		}
	}
	if p.env.Full {
		return p.drain(false)
	}
	return nil
}

// drain empties the overlays that are full, or all of them.
func (p *pass) drain(all bool) error {
	p.env.Full = false
	for _, f := range p.folds {
		for _, overlay := range f.Overlays {
			if err := overlay.Drain(p.sink, all); err != nil {
				return err
			}
		}
	}
	return nil
}

var errEnough = errors.New("enough records")

// replay folds the records that follow those it has seen: up to head, or only
// limit of them if that is not zero. It reports whether it reached head.
func (p *pass) replay(t *session, head, limit int64) (reached bool, err error) {
	p.span.Through = head
	stop := p.records + limit
	// Over a base, handlers use the cursor's connection, so it cannot run ahead.
	err = t.history.Replay(t.tx, &t.stored, p.span, p.env.Base == nil, p.env.Record, func() error {
		if err := p.apply(); err != nil {
			return err
		}
		if p.records++; p.records == stop && p.env.Record.Seq < head {
			return errEnough
		}
		if p.records%1024 == 0 {
			p.report(t.Store)
		}
		return t.ctx.Err()
	})
	if errors.Is(err, errEnough) {
		p.span.After = p.env.Record.Seq
		return false, nil
	}
	p.span.After = head
	p.report(t.Store)
	return err == nil, err
}

// measure counts the records ahead, if anyone wants progress.
func (p *pass) measure(t *session) (err error) {
	if t.options.Progress != nil {
		p.span.Through = t.head
		p.total, err = t.history.Count(t.tx, &t.stored, p.span)
	}
	return err
}

func (p *pass) report(s *Store) {
	if p.total > 0 {
		s.options.Progress(min(p.records, p.total), p.total)
	}
}
