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

	records        int64
	first          int64 // the seq of the first of them
	total          int64
	countedThrough int64 // the seq at which total was counted
	progress       func(done, total int64)
}

// NewReplay reads only the kinds and the capabilities that the pass's handlers need.
func NewReplay(pass *Pass) *Replay {
	r := &Replay{pass: pass, span: pass.neededSpan()}
	r.span.ReadAhead = true
	return r
}

// NewFullReplay decodes the whole of every record, and so also checks history.
func NewFullReplay(pass *Pass) *Replay {
	return &Replay{pass: pass, span: history.Span{After: pass.after, ReadAhead: true}}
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
	r.countedThrough = head
	r.progress = progress
	return err
}

// Close closes the pass.
func (r *Replay) Close() { r.pass.Close() }

// Position returns the last seq examined.
func (r *Replay) Position() int64 { return r.span.After }

// Records returns how many records have been read.
func (r *Replay) Records() int64 { return r.records }

// First returns the seq of the first record that was read, or 0.
func (r *Replay) First() int64 { return r.first }

// Limit ends a run before the head. The zero Limit does not.
type Limit struct {
	Records int
	// Enough, if set, is asked after each record.
	Enough func() bool
}

var errEnough = errors.New("the run has had its share of records")

// Run folds the records that follow those already read, up to head or the limit. It
// reports whether it reached head.
func (r *Replay) Run(ctx context.Context, from history.Reader, head int64, limit Limit, sink data.Sink) (reached bool, err error) {
	span := r.span
	span.Through = head
	span.Limit = limit.Records
	record := r.pass.record
	through, err := from.Scan(span, record, func() error {
		if err := r.pass.Apply(sink); err != nil {
			return err
		}
		if r.records == 0 {
			r.first = record.Header.Seq
		}
		r.records++
		if r.records%1024 == 0 {
			r.report(r.records)
		}
		if limit.Enough != nil && limit.Enough() {
			return errEnough
		}
		return ctx.Err()
	})
	if errors.Is(err, errEnough) {
		through = record.Header.Seq
	} else if err != nil {
		return false, err
	}
	r.span.After = through
	if through >= r.countedThrough {
		r.report(r.total)
		r.total = 0 // Later runs are of records that were not counted.
	}
	return through == head, nil
}

// Drain sends the sink all that the pass still holds for it.
func (r *Replay) Drain(sink data.Sink) error { return r.pass.Drain(sink) }

// Finish runs to head, and drains.
func (r *Replay) Finish(ctx context.Context, from history.Reader, head int64, sink data.Sink) error {
	if _, err := r.Run(ctx, from, head, Limit{}, sink); err != nil {
		return err
	}
	return r.Drain(sink)
}

func (r *Replay) report(done int64) {
	if r.total > 0 {
		r.progress(min(done, r.total), r.total)
	}
}
