package fold

import (
	"context"
	"errors"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// Replay feeds a pass from history's cursor. It may do so in several runs, each in a
// transaction of its own.
type Replay struct {
	pass *Pass
	span history.Span // its After moves on with each run

	records  int64
	total    int64
	progress func(done, total int64)
}

// NewReplay reads only the kinds and the capabilities that the pass's handlers need.
func NewReplay(pass *Pass) *Replay {
	r := NewFullReplay(pass)
	r.span.Capabilities = pass.inputs
	r.span.Kinds = make([]bool, len(pass.handlers))
	for kind, handlers := range pass.handlers {
		r.span.Kinds[kind] = len(handlers) > 0
	}
	return r
}

// NewFullReplay decodes the whole of every record, and so also checks history.
func NewFullReplay(pass *Pass) *Replay {
	return &Replay{pass: pass, span: history.Span{After: pass.after, ReadAhead: pass.ground.allowsReadAhead()}}
}

// ReportProgress counts the records up to head, so that each run can tell progress how
// far it has got. It does nothing if progress is nil.
func (r *Replay) ReportProgress(from history.Reader, head int64, progress func(done, total int64)) error {
	if progress == nil {
		return nil
	}
	span := r.span
	span.Through = head
	total, err := from.Count(span)
	r.total = total
	r.progress = progress
	return err
}

// Position returns the last seq examined.
func (r *Replay) Position() int64 { return r.span.After }

// Records returns how many records have been read.
func (r *Replay) Records() int64 { return r.records }

var errEnough = errors.New("the run has had its share of records")

// Run folds the records that follow those already read: up to head, or only limit of
// them if that is not zero. It reports whether it reached head.
func (r *Replay) Run(ctx context.Context, from history.Reader, head, limit int64, sink data.Sink) (reached bool, err error) {
	span := r.span
	span.Through = head
	stopAt := r.records + limit
	record := r.pass.record
	err = from.Scan(span, record, func() error {
		if err := r.pass.Apply(sink); err != nil {
			return err
		}
		r.records++
		if r.records == stopAt && record.Header.Seq < head {
			return errEnough
		}
		if r.records%1024 == 0 {
			r.report()
		}
		return ctx.Err()
	})
	if errors.Is(err, errEnough) {
		r.span.After = record.Header.Seq
		return false, nil
	}
	if err != nil {
		return false, err
	}
	r.span.After = head
	r.report()
	return true, nil
}

// Drain sends the sink all that the pass still holds for it.
func (r *Replay) Drain(sink data.Sink) error { return r.pass.Drain(sink) }

// Finish runs to head, and drains.
func (r *Replay) Finish(ctx context.Context, from history.Reader, head int64, sink data.Sink) error {
	if _, err := r.Run(ctx, from, head, 0, sink); err != nil {
		return err
	}
	return r.Drain(sink)
}

func (r *Replay) report() {
	if r.total > 0 {
		r.progress(min(r.records, r.total), r.total)
	}
}
