package rebuild

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

const (
	// A snapshot is kept for this many records, since it holds back checkpoints.
	snapshotRecords = 8192
	// The switch may be left a tail of this many records.
	shortTail = 32
	// It may write this many corrections to a table that could have been replaced instead.
	mostOnlineCorrections = 10_000
)

// online is a rebuild that spans many transactions, while writers go on with the live
// tables. It takes these steps:
//
//  1. Stage the tables that will be replaced.
//  2. Replay to the head, a snapshot at a time, loading those tables in short transactions.
//  3. Replace after all each table that would need many corrections. Start tracking the others,
//     and then diff each. Copy the tables that are kept for an older build.
//  4. Follow the writers until few records are left.
//  5. Fold those under the write lock, and publish.
//  6. Drop the scratch tables.
type online struct {
	runner runner
	build  *build
	queue  queue
	tails  map[*data.Shape]*tail // one for each corrector
	// marks has each projection's position at the last record read.
	marks []catalog.Position
}

// stageOnline starts an online rebuild. Once the session has committed, finish does the rest.
func stageOnline(s *catalog.Session, job job) (*online, error) {
	b, err := newBuild(s, job)
	if err != nil {
		return nil, err
	}
	return &online{build: b, tails: map[*data.Shape]*tail{}}, b.stage(s.Tx.StageOnline)
}

// finish loads the staged tables, switches to them, and clears up.
func (o *online) finish(ctx context.Context, runner runner) (Result, error) {
	defer o.build.close()
	o.runner = runner
	if err := o.loadAndSwitch(ctx); err != nil {
		err = runner.ifStillLocked(err)
		_ = runner.clearScratch(ctx) // What cannot be cleared now, the next rebuild clears.
		return Result{}, err
	}
	// The switch has been committed, so nothing below can make the rebuild a failure.
	result := &o.build.result
	if err := runner.clearScratch(ctx); err != nil {
		result.Warnings = append(result.Warnings, "its scratch tables are left for the next rebuild to drop: "+err.Error())
	}
	if err := runner.DB.Transact(context.WithoutCancel(ctx), backend.Snapshot, o.build.review); err != nil {
		result.Warnings = append(result.Warnings, "the new rows could not be checked for orphans: "+err.Error())
	}
	return *result, nil
}

func (o *online) loadAndSwitch(ctx context.Context) error {
	if len(o.build.correctors) > 0 {
		o.build.job.Meter.Begin("replaying", replayedAt)
	} else {
		o.build.job.Meter.Begin("replaying", publishedAt) // The tables are loaded meanwhile, so little is left.
	}
	if err := o.checkPages(ctx, o.build.replacements()); err != nil {
		return err
	}
	if err := o.replayToHead(ctx, o.build.expectOr(o.queue.add)); err != nil {
		return err
	}
	o.build.job.Meter.Begin("comparing", writtenAt)
	for _, p := range slices.Clone(o.build.correctors) {
		if o.build.methodFor(p.existing) != plan.CorrectIfQuick {
			continue
		}
		if err := o.replaceIfLarge(ctx, p); err != nil {
			return err
		}
	}
	if err := o.trackAndDiff(ctx); err != nil {
		return err
	}
	o.build.job.Meter.Begin("catching up", comparedAt)
	if err := o.mirrorKept(ctx); err != nil {
		return err
	}
	if err := o.converge(ctx); err != nil {
		return err
	}
	return o.runner.DB.Transact(ctx, backend.Bulk, func(s *catalog.Session) error { return o.runner.ifStillLocked(o.switchOver(s)) })
}

// checkPages refuses to replace a table whose pages are damaged. That would seem to work,
// since the old table is dropped only after the switch, but the file would stay damaged.
func (o *online) checkPages(ctx context.Context, tables []backend.Replacement) error {
	return o.runner.DB.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error {
		for _, r := range tables {
			if r.Existing == nil {
				continue
			}
			faults, err := s.Tx.Verify(r.Table.Name)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(faults, func(f backend.Fault) bool { return f.Pages }); i >= 0 {
				return fmt.Errorf("%w: in table %s: %s", backend.ErrCorrupt, r.Table.Name, faults[i].Detail)
			}
		}
		return nil
	})
}

// replaceIfLarge gives up a corrector that would keep writers waiting at the switch, and loads
// a staged table instead. The rows that writers have added since the replay count as
// differences here, which can only make it give up sooner.
func (o *online) replaceIfLarge(ctx context.Context, p *corrector) error {
	err := o.runner.DB.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error { return p.sumAndRead(s.Tx) })
	if err != nil {
		return err
	}
	if err := p.giveUpIfLarge(mostOnlineCorrections); p.whole == nil || err != nil {
		return err
	}
	defer p.close()
	o.build.replaceInstead(p)
	if err := o.checkPages(ctx, o.build.unstaged); err != nil {
		return err
	}
	return o.stageAndLoad(ctx, func(sink data.Sink) error { return p.whole.Drain(ctx, data.Insert, nil, sink) })
}

// mirrorKept loads the kept tables, whose live ones are followed from then on.
func (o *online) mirrorKept(ctx context.Context) error {
	keeper := o.build.keeper
	if len(keeper.mirrors) == 0 {
		return nil
	}
	for _, c := range keeper.uncorrected(o.build.correctors) { // The others are tracked already.
		if err := o.track(ctx, c.changes.trail); err != nil {
			return err
		}
	}
	for _, c := range keeper.mirrors {
		err := o.runner.DB.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error {
			if err := c.changes.skipNew(s.Tx); err != nil {
				return err
			}
			return c.read(s.Tx)
		})
		if err != nil {
			return err
		}
	}
	keeper.addTablesTo(o.build)
	return o.stageAndLoad(ctx, keeper.drain)
}

func (o *online) track(ctx context.Context, trail backend.Trail) error {
	return o.runner.writeThenYield(ctx, backend.Bulk, func(tx backend.Tx) error { return tx.Track(trail) })
}

// stageAndLoad stages the tables that have been added to the build, and loads what drain gives.
func (o *online) stageAndLoad(ctx context.Context, drain func(data.Sink) error) error {
	if err := o.runner.writeThenYield(ctx, backend.Bulk, func(tx backend.Tx) error { return o.build.stage(tx.StageOnline) }); err != nil {
		return err
	}
	return drain(func(change data.Change) error {
		if err := o.queue.add(change); err != nil {
			return err
		}
		return o.writeQueue(ctx)
	})
}

// followOr returns a sink that gives each tail its table's rows, and load the rest.
func (o *online) followOr(load data.Sink) data.Sink {
	return func(change data.Change) error {
		if t := o.tails[change.Table]; t != nil {
			return t.fold(change)
		}
		return load(change)
	}
}

// replayToHead folds a share of the records in each snapshot, and writes what is queued
// between snapshots, until it reaches the head of one.
func (o *online) replayToHead(ctx context.Context, sink data.Sink) error {
	for reached := false; !reached; {
		err := o.runner.DB.ReadSettled(ctx, func(s *catalog.Session) (err error) {
			reached, err = o.replaySome(s, fold.Limit{Records: snapshotRecords, Enough: o.queue.full}, sink)
			return err
		})
		if err != nil {
			return err
		}
		if err := o.writeQueue(ctx); err != nil {
			return err
		}
	}
	return nil
}

// replaySome folds records up to a limit. At the head it drains.
func (o *online) replaySome(s *catalog.Session, limit fold.Limit, sink data.Sink) (reached bool, err error) {
	if err := o.checkSameHistory(s); err != nil {
		return false, err
	}
	from := o.build.replay.Position()
	reached, err = o.build.replay.Run(s.Ctx, s.History(), o.build.job.end(s), limit, sink)
	if err != nil {
		return false, err
	}
	passed, err := s.Positions().Tally(from, o.build.replay.Position())
	if err != nil {
		return false, err
	}
	o.build.tally += passed
	o.marks, err = o.mark(s)
	if err != nil || !reached {
		return false, err
	}
	return true, o.build.replay.Drain(sink)
}

func (o *online) writeQueue(ctx context.Context) error {
	for !o.queue.empty() {
		err := o.runner.writeThenYield(ctx, backend.Unordered, func(tx backend.Tx) error {
			return o.queue.writeForOneTurn(o.build.loader(tx))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *online) trackAndDiff(ctx context.Context) error {
	for _, p := range o.build.correctors {
		o.tails[p.shape] = newTail(p)
	}
	for i, p := range o.build.correctors {
		o.build.job.Meter.Step(int64(i), int64(len(o.build.correctors)))
		t := o.tails[p.shape]
		if err := o.track(ctx, t.changes.trail); err != nil {
			return err
		}
		err := o.runner.DB.ReadSettled(ctx, func(s *catalog.Session) error {
			// With the replay at this snapshot's head, what writers have added is no difference.
			if _, err := o.replaySome(s, fold.Limit{}, o.followOr(o.queue.add)); err != nil {
				return err
			}
			return t.diff(s)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// converge follows the writers until what they add meanwhile is little, or has stopped
// getting less.
func (o *online) converge(ctx context.Context) error {
	lastAdded := int64(math.MaxInt64)
	for {
		before := o.build.replay.Records()
		if err := o.replayToHead(ctx, o.followOr(o.queue.add)); err != nil {
			return err
		}
		err := o.runner.DB.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error { return o.readTrails(s, o.queue.add) })
		if err != nil {
			return err
		}
		if err := o.writeQueue(ctx); err != nil {
			return err
		}
		added := o.build.replay.Records() - before
		if added <= shortTail || added >= lastAdded {
			return nil
		}
		lastAdded = added
	}
}

// readTrails follows what writers have changed, and gives load the changes to kept tables.
func (o *online) readTrails(s *catalog.Session, load data.Sink) error {
	for _, t := range o.tails {
		if err := t.readTrail(s.Tx); err != nil {
			return err
		}
	}
	for _, c := range o.build.keeper.mirrors {
		if err := c.follow(s.Tx, load); err != nil {
			return err
		}
	}
	return nil
}

// switchOver folds the last records under the write lock, and publishes.
func (o *online) switchOver(s *catalog.Session) error {
	if err := s.Health().CheckKindsKnown(); err != nil {
		return err
	}
	if _, err := o.replaySome(s, fold.Limit{}, o.followOr(o.build.loader(s.Tx))); err != nil {
		return err
	}
	if err := o.readTrails(s, o.build.loader(s.Tx)); err != nil {
		return err
	}
	for _, t := range o.tails {
		if err := t.reconcile(s.Ctx); err != nil {
			return err
		}
	}
	return o.build.publish(s)
}

func (o *online) mark(s *catalog.Session) ([]catalog.Position, error) {
	var marks []catalog.Position
	for _, p := range o.build.job.Projections {
		position, err := s.Positions().At(p, o.build.replay.Position())
		if err != nil {
			return nil, err
		}
		marks = append(marks, position)
	}
	return marks, nil
}

// checkSameHistory fails if an adopted log no longer has the last record read.
func (o *online) checkSameHistory(s *catalog.Session) error {
	if o.marks == nil {
		return nil
	}
	now, err := o.mark(s)
	if err == nil && !slices.Equal(now, o.marks) {
		return errors.New("the log was truncated or replaced during the rebuild; run it again")
	}
	return err
}
