package rebuild

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
	"github.com/refold/refold/replay/internal/plan"
)

// runPlain rebuilds projections within one write transaction.
func runPlain(s *catalog.Session, job job) (Result, error) {
	b, err := newBuild(s, job)
	if err != nil {
		return Result{}, err
	}
	defer b.close()
	job.Meter.Begin("replaying", replayedAt)
	// Staging may empty a live table, so what is to be kept is read first.
	for _, c := range b.keeper.mirrors {
		if err := c.read(s.Tx); err != nil {
			return Result{}, err
		}
	}
	b.keeper.addTablesTo(b)
	if err := b.stage(s.Tx.Stage); err != nil {
		return Result{}, err
	}
	if err := b.keeper.drain(b.loader(s.Tx)); err != nil {
		return Result{}, err
	}
	if err := b.replayAndRead(s); err != nil {
		return Result{}, err
	}
	if err := b.correctOrReplace(s); err != nil {
		return Result{}, err
	}
	if err := b.publish(s); err != nil {
		return Result{}, err
	}
	err = b.review(s)
	return b.result, err
}

// replayAndRead sums the tables that will be corrected while the replay runs.
func (b *build) replayAndRead(s *catalog.Session) (err error) {
	if b.job.Through == history.Start {
		return nil
	}
	b.tally, err = s.Positions().Tally(history.Start, b.job.end(s))
	if err != nil {
		return err
	}
	var readings []diff.Reading
	for _, p := range b.correctors {
		readings = append(readings, diff.Reading{Table: p.expected, From: s.Tx})
	}
	// Another connection sees the same history, because this one holds the write lock.
	return s.WithReadConn(s.Ctx, func(reader *catalog.Session) error {
		if reader.Head != s.Head {
			const format = "the rebuild's reader is at record %d, and its writer at %d; nothing was changed, so run it again"
			return fmt.Errorf(format, reader.Head, s.Head)
		}
		return diff.SumStoredBeside(readings, func() error { return b.replayAll(reader, b.takeRows(s)) })
	})
}

// takeRows returns the sink of the replay.
func (b *build) takeRows(s *catalog.Session) data.Sink {
	sink := b.expectOr(b.loader(s.Tx))
	return func(change data.Change) error {
		if p := b.corrected[change.Table]; p != nil && b.methodFor(p.existing) == plan.CorrectIfQuick {
			if err := p.giveUpIfHopeless(s.Tx, change.Rows, s.Head); err != nil {
				return err
			}
		}
		return sink(change)
	}
}

// correctOrReplace finds each corrector's corrections, or loads its table afresh if that is quicker.
// The smallest come first, so that they are loaded while the largest are being sorted.
func (b *build) correctOrReplace(s *catalog.Session) error {
	b.job.Meter.Begin("comparing", comparedAt)
	// These reads cannot overlap the staging, since SQLite drops no table while a cursor is open.
	for _, p := range b.correctors {
		if err := p.readIfUnequal(s.Tx); err != nil {
			return err
		}
	}
	bySize := slices.SortedFunc(slices.Values(b.correctors), func(x, y *corrector) int { return cmp.Compare(x.rows(), y.rows()) })
	diffAll := func(replace func(*corrector) error) error {
		for i, p := range bySize {
			if err := b.diff(s.Ctx, p, replace); err != nil {
				return err
			}
			b.job.Meter.Step(int64(i+1), int64(len(bySize)))
		}
		return nil
	}
	return pipeline.Ahead(len(bySize), diffAll, func(p *corrector) error {
		defer p.close()
		b.replaceInstead(p)
		if err := b.stage(s.Tx.Stage); err != nil {
			return err
		}
		return pipeline.WriteBehind(b.loader(s.Tx), func(behind data.Sink) error { return p.whole.Drain(s.Ctx, data.Insert, nil, behind) })
	})
}

// diff finds a corrector's corrections, or else gives it to replace.
func (b *build) diff(ctx context.Context, p *corrector, replace func(*corrector) error) error {
	if b.methodFor(p.existing) == plan.CorrectIfQuick && p.whole == nil {
		// A correction costs several times as much as a row that is loaded in order.
		if err := p.giveUpIfLarge(max(fewCorrections, p.expected.Rows()/8)); err != nil {
			return err
		}
	}
	if p.whole != nil {
		return replace(p)
	}
	return p.findCorrections(ctx, nil)
}

// replayAll runs the whole pipeline: the cursor ahead, the handlers on this goroutine,
// and the writes behind.
func (b *build) replayAll(reader *catalog.Session, sink data.Sink) error {
	backlog := &backlog{meter: b.job.Meter}
	return pipeline.WriteBehind(backlog.countArrived(sink), func(behind data.Sink) error {
		return spill.InOrder(reader.Ctx, behind, func(inOrder data.Sink) error {
			defer backlog.start()
			return b.replay.Finish(reader.Ctx, reader.History(), b.job.end(reader), backlog.countSent(func(change data.Change) error {
				if b.corrected[change.Table] != nil {
					return behind(change) // The diff puts these in order itself.
				}
				return inOrder(change)
			}))
		})
	})
}
