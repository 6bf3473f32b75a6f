package rebuild

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay/internal/catalog"
)

const (
	// A snapshot is kept for this many records, since it holds back checkpoints.
	snapshotRecords = 8192
	// The switch may be left a tail of this many records.
	shortTail = 32
)

// Online is a rebuild that spans many transactions. It loads staged tables while writers
// go on with the live ones, and then switches to them in one short transaction.
type Online struct {
	build  *build
	staged backend.StagedOnline
	queue  queue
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
	scratch := slices.Clone(s.Scratch())
	for _, r := range b.replacements {
		scratch = append(scratch, r.NewName, r.AuxName)
	}
	return &Online{build: b, staged: staged}, s.SetScratch(scratch)
}

// Finish loads the staged tables, switches to them, and clears up.
func (o *Online) Finish(ctx context.Context, db *catalog.Database, logger *slog.Logger) (Result, error) {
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
	if err := o.converge(ctx, db); err != nil {
		return err
	}
	transact := func(mode backend.Mode, fn func(backend.Tx) error) error { return db.WriteThenYield(ctx, mode, fn) }
	if err := o.staged.PrepareSwitch(transact); err != nil {
		return err
	}
	if err := o.converge(ctx, db); err != nil {
		return err
	}
	return db.Transact(ctx, backend.Bulk, o.switchOver)
}

// converge loads until the tail that writers add meanwhile is short, or has stopped
// getting shorter.
func (o *Online) converge(ctx context.Context, db *catalog.Database) error {
	lastTail := int64(math.MaxInt64)
	for {
		before := o.build.replay.Records()
		reached, err := o.loadSome(ctx, db)
		if err != nil {
			return err
		}
		if !reached {
			continue
		}
		tail := o.build.replay.Records() - before
		if tail <= shortTail || tail >= lastTail {
			return nil
		}
		lastTail = tail
	}
}

// loadSome folds one snapshot's share of records, and then writes their rows. It reports
// whether it reached that snapshot's head.
func (o *Online) loadSome(ctx context.Context, db *catalog.Database) (reached bool, err error) {
	replay := o.build.replay
	err = db.Transact(ctx, backend.Snapshot, func(s *catalog.Session) (err error) {
		if err := o.checkSameHistory(s); err != nil {
			return err
		}
		reached, err = replay.Run(ctx, s.History(), s.Head, snapshotRecords, o.queue.add)
		if err != nil {
			return err
		}
		o.marks, err = o.mark(s)
		return err
	})
	if err == nil && reached {
		err = replay.Drain(o.queue.add)
	}
	for err == nil && !o.queue.empty() {
		err = db.WriteThenYield(ctx, backend.Unordered, func(tx backend.Tx) error {
			return o.queue.writeForOneTurn(o.build.loader(o.staged, tx))
		})
	}
	return reached, err
}

// switchOver folds the last records under the write lock, and publishes.
func (o *Online) switchOver(s *catalog.Session) error {
	if err := o.checkSameHistory(s); err != nil {
		return err
	}
	if err := o.build.replay.Finish(s.Ctx, s.History(), s.Head, o.build.loader(o.staged, s.Tx)); err != nil {
		return err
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
