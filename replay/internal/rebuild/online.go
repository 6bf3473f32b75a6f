package rebuild

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/replay/internal/catalog"
)

const (
	// A snapshot is kept for this many records, since it holds back checkpoints.
	snapshotRecords = 8192
	// The switch may be left a tail of this many records.
	shortTail = 32
)

// Online is a rebuild that spans many transactions, while writers go on with the live
// tables. It takes these steps:
//
//  1. Stage the tables that will be replaced.
//  2. Replay to the head, a snapshot at a time, loading those tables in short transactions.
//  3. Start tracking the tables that will be patched, and then diff each.
//  4. Follow the writers until few records are left.
//  5. Fold those under the write lock, and publish.
//  6. Drop the scratch tables.
type Online struct {
	build  *build
	staged backend.Staged
	queue  queue
	tails  map[*data.Shape]*tail // one for each patch
	// marks has each projection's position at the last record read.
	marks []catalog.Position
}

// StageOnline starts an online rebuild. Once the session has committed, Finish does the rest.
func StageOnline(s *catalog.Session, job Job) (*Online, error) {
	b, err := newBuild(s, job)
	if err != nil {
		return nil, err
	}
	staged, err := s.Tx.StageOnline(b.replacements)
	if err != nil {
		return nil, err
	}
	o := &Online{build: b, staged: staged, tails: map[*data.Shape]*tail{}}
	scratch := slices.Clone(s.Scratch())
	for _, r := range b.replacements {
		scratch = append(scratch, r.NewName, r.AuxName)
	}
	for _, p := range b.patches {
		t := newTail(p, b.scratch.Next("log"))
		o.tails[p.shape] = t
		scratch = append(scratch, t.log.Name)
	}
	return o, s.SetScratch(scratch)
}

// Finish loads the staged tables, switches to them, and clears up.
func (o *Online) Finish(ctx context.Context, db *catalog.Database, logger *slog.Logger) (Result, error) {
	defer o.build.close()
	err := o.loadAndSwitch(ctx, db)
	// The outcome is settled. What cannot be cleared now, the next rebuild clears.
	afterErr := ClearScratch(ctx, db)
	if err == nil {
		afterErr = errors.Join(afterErr, db.Transact(context.WithoutCancel(ctx), backend.Snapshot, o.build.findOrphans))
	}
	if afterErr != nil {
		logger.Warn("after an online rebuild", "error", afterErr)
	}
	return o.build.result, err
}

func (o *Online) loadAndSwitch(ctx context.Context, db *catalog.Database) error {
	if err := o.replayToHead(ctx, db, o.build.expectOr(o.queue.add)); err != nil {
		return err
	}
	if err := o.trackAndDiff(ctx, db); err != nil {
		return err
	}
	if err := o.converge(ctx, db); err != nil {
		return err
	}
	return db.Transact(ctx, backend.Bulk, o.switchOver)
}

// followOr returns a sink that gives each tail its table's rows, and load the rest.
func (o *Online) followOr(load data.Sink) data.Sink {
	return func(change data.Change) error {
		if t := o.tails[change.Table]; t != nil {
			return t.fold(change)
		}
		return load(change)
	}
}

// replayToHead folds a share of the records in each snapshot, and writes what is queued
// between snapshots, until it reaches the head of one.
func (o *Online) replayToHead(ctx context.Context, db *catalog.Database, sink data.Sink) error {
	for reached := false; !reached; {
		err := db.Transact(ctx, backend.Snapshot, func(s *catalog.Session) (err error) {
			reached, err = o.replaySome(s, snapshotRecords, sink)
			return err
		})
		if err != nil {
			return err
		}
		if err := o.writeQueue(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

// replaySome folds up to limit records, or all if that is zero. At the head it drains.
func (o *Online) replaySome(s *catalog.Session, limit int64, sink data.Sink) (reached bool, err error) {
	if err := o.checkSameHistory(s); err != nil {
		return false, err
	}
	reached, err = o.build.replay.Run(s.Ctx, s.History(), s.Head, limit, sink)
	if err != nil {
		return false, err
	}
	o.marks, err = o.mark(s)
	if err != nil || !reached {
		return false, err
	}
	return true, o.build.replay.Drain(sink)
}

func (o *Online) writeQueue(ctx context.Context, db *catalog.Database) error {
	for !o.queue.empty() {
		err := db.WriteThenYield(ctx, backend.Unordered, func(tx backend.Tx) error {
			return o.queue.writeForOneTurn(o.build.loader(o.staged, tx))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *Online) trackAndDiff(ctx context.Context, db *catalog.Database) error {
	for _, p := range o.build.patches {
		t := o.tails[p.shape]
		if err := db.WriteThenYield(ctx, backend.Bulk, func(tx backend.Tx) error { return tx.Track(t.log) }); err != nil {
			return err
		}
		err := db.Transact(ctx, backend.Snapshot, func(s *catalog.Session) error {
			// With the replay at this snapshot's head, what writers have added is no difference.
			if _, err := o.replaySome(s, 0, o.followOr(o.queue.add)); err != nil {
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
func (o *Online) converge(ctx context.Context, db *catalog.Database) error {
	lastAdded := int64(math.MaxInt64)
	for {
		before := o.build.replay.Records()
		if err := o.replayToHead(ctx, db, o.followOr(o.queue.add)); err != nil {
			return err
		}
		if err := db.Transact(ctx, backend.Snapshot, o.readLogs); err != nil {
			return err
		}
		added := o.build.replay.Records() - before
		if added <= shortTail || added >= lastAdded {
			return nil
		}
		lastAdded = added
	}
}

func (o *Online) readLogs(s *catalog.Session) error {
	for _, t := range o.tails {
		if err := t.readLog(s.Tx); err != nil {
			return err
		}
	}
	return nil
}

// switchOver folds the last records under the write lock, and publishes.
func (o *Online) switchOver(s *catalog.Session) error {
	if _, err := o.replaySome(s, 0, o.followOr(o.build.loader(o.staged, s.Tx))); err != nil {
		return err
	}
	if err := o.readLogs(s); err != nil {
		return err
	}
	for _, t := range o.tails {
		if err := t.settle(s.Ctx); err != nil {
			return err
		}
	}
	return o.build.publish(s, o.staged)
}

func (o *Online) mark(s *catalog.Session) ([]catalog.Position, error) {
	var marks []catalog.Position
	for _, p := range o.build.job.Projections {
		position, err := s.PositionAt(p, o.build.replay.Position())
		if err != nil {
			return nil, err
		}
		marks = append(marks, position)
	}
	return marks, nil
}

// checkSameHistory fails if an adopted log no longer has the last record read.
func (o *Online) checkSameHistory(s *catalog.Session) error {
	if o.marks == nil {
		return nil
	}
	now, err := o.mark(s)
	if err == nil && !slices.Equal(now, o.marks) {
		return errors.New("the log was truncated or replaced during the rebuild; run it again")
	}
	return err
}
