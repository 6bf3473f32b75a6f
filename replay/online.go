package replay

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const (
	// A snapshot is kept for this many records, since it holds back checkpoints.
	snapshotRecords = 8192
	// The write lock is kept for about turnTime, writing sliceRows between looks at
	// the clock.
	turnTime  = 10 * time.Millisecond
	sliceRows = 1024
	// The switch may be left a tail of this many records.
	shortTail = 32
)

// gap is how long to leave the write lock between transactions: longer than a
// waiter sleeps. Other programs wait as SQLite does, with a growing sleep.
func (s *Store) gap() time.Duration {
	if s.layout.Adopted {
		return 2 * turnTime
	}
	return 3 * time.Millisecond
}

// online is a build that spans many transactions.
type online struct {
	*Store
	*build
	queue []data.Change
	marks []position // of each fold, at the last record read
}

// finishOnline loads a staged build while writers go on, and switches to it.
func (s *Store) finishOnline(ctx context.Context, b *build) error {
	o := &online{Store: s, build: b}
	err := o.run(ctx)
	// The outcome is settled. What cannot be cleared now, the next rebuild clears.
	after := s.clearScratch(ctx)
	if err == nil {
		after = errors.Join(after, s.transact(context.WithoutCancel(ctx), backend.Snapshot, b.findOrphans))
	}
	if after != nil {
		s.options.Logger.Warn("after an online rebuild", "error", after)
	}
	return s.explain(err)
}

func (o *online) run(ctx context.Context) error {
	if err := o.converge(ctx); err != nil {
		return err
	}
	turn := func(mode backend.Mode, fn func(backend.Tx) error) error { return o.turn(ctx, mode, fn) }
	if err := o.stagedOnline.PrepareSwitch(turn); err != nil {
		return err
	}
	if err := o.converge(ctx); err != nil {
		return err
	}
	return o.transact(ctx, backend.Bulk, func(t *session) error {
		if err := o.sameHistory(t); err != nil {
			return err
		}
		if err := o.finish(t, o.loadInto(t.tx)); err != nil {
			return err
		}
		return o.publish(t)
	})
}

// converge loads until the tail that writers add meanwhile is short, or has stopped
// getting shorter.
func (o *online) converge(ctx context.Context) error {
	o.sink = func(c data.Change) error {
		o.queue = append(o.queue, c)
		return nil
	}
	for last := int64(math.MaxInt64); ; {
		before, reached := o.records, false
		err := o.transact(ctx, backend.Snapshot, func(t *session) (err error) {
			if err := o.sameHistory(t); err != nil {
				return err
			}
			if reached, err = o.replay(t, t.head, snapshotRecords); err != nil {
				return err
			}
			o.marks, err = o.mark(t)
			return err
		})
		if err == nil {
			err = o.drain(reached)
		}
		for err == nil && len(o.queue) > 0 {
			err = o.turn(ctx, backend.Unordered, o.writeSome)
		}
		if tail := o.records - before; err != nil || reached && (tail <= shortTail || tail >= last) {
			return err
		} else if reached {
			last = tail
		}
	}
}

// writeSome writes from the queue for one turn.
func (o *online) writeSome(tx backend.Tx) error {
	load := o.loadInto(tx)
	for start := time.Now(); len(o.queue) > 0 && time.Since(start) < turnTime; {
		c := o.queue[0]
		if n := c.Rows.Len(); n > sliceRows {
			o.queue[0].Rows, c.Rows = c.Rows.Slice(sliceRows, n), c.Rows.Slice(0, sliceRows)
		} else {
			o.queue = slices.Delete(o.queue, 0, 1)
		}
		if err := load(c); err != nil {
			return err
		}
	}
	return nil
}

// turn runs fn in a transaction, and then leaves a gap for other writers.
func (s *Store) turn(ctx context.Context, mode backend.Mode, fn func(backend.Tx) error) error {
	tx, err := s.begin(ctx, mode)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return backend.Sleep(ctx, s.gap())
}

func (o *online) mark(t *session) (marks []position, err error) {
	for _, f := range o.folds {
		at, err := t.positionAt(f.declared, o.span.After)
		if err != nil {
			return nil, err
		}
		marks = append(marks, at)
	}
	return marks, nil
}

// sameHistory fails if an adopted log no longer has the last record read.
func (o *online) sameHistory(t *session) error {
	if o.marks == nil {
		return nil
	}
	now, err := o.mark(t)
	if err == nil && !slices.Equal(now, o.marks) {
		return errors.New("the log was truncated or replaced during the rebuild; run it again")
	}
	return err
}

// clearScratch drops what an online rebuild left, a table to a transaction. Its
// caller holds the rebuild lock.
func (s *Store) clearScratch(ctx context.Context) error {
	var scratch []string
	err := s.transact(ctx, backend.Snapshot, func(t *session) error {
		scratch = t.catalog.Scratch
		return nil
	})
	for i := 0; err == nil && i < len(scratch); i++ {
		err = s.turn(ctx, backend.Unordered, func(tx backend.Tx) error { return tx.Drop(scratch[i]) })
	}
	if err != nil || len(scratch) == 0 {
		return err
	}
	return s.transact(ctx, backend.Write, func(t *session) error {
		c := t.catalog.clone()
		c.Scratch = nil
		return t.save(c)
	})
}
