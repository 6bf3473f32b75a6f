package replay

import (
	"context"
	"math"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay/internal/catalog"
)

// KeepUp folds deferred projections, and keeps the others caught up with another program's
// appends, until ctx ends or a record is bad. It works in bounded transactions, each of which moves
// the positions with the rows, so a record is applied once across kills and restarts, however many
// processes call it. It rebuilds a stale projection online, unless OnStale is [RefuseStale].
//
// A record that is bad only for a deferred projection does not end it. That projection is
// [Stopped] there until it is rebuilt, or KeepUp is called again.
func (s *Store) KeepUp(ctx context.Context) error {
	policy := RebuildStaleOnline
	if s.options.OnStale == RefuseStale {
		policy = RefuseStale
	}
	if lacks, _ := s.db.LogLacksIndex(ctx); lacks { // If the log cannot be read, the first step says so.
		s.options.Logger.WarnContext(ctx, "the log's position has no index, so each look for new records reads the whole log")
	}
	c := newCatcher(s, policy)
	return s.onChange(ctx, func() error {
		_, _, err := c.step(ctx, math.MaxInt64) // If it commits anything, that wakes it for the next step.
		if err == nil && s.db.CountsRecords() {
			return lookAgain(recountEvery)
		}
		return err
	})
}

// CatchUp brings every projection to the head, deferred ones too, for a read that must be current.
// Another program's appends leave a projection behind until this store next writes. If all are
// current it takes no write lock. A stale projection is rebuilt if OnStale allows that, and
// is otherwise a [StaleError], as a superseded one is.
func (s *Store) CatchUp(ctx context.Context) error {
	policy := s.options.OnStale
	if policy == LeaveStale {
		policy = RefuseStale
	}
	c := newCatcher(s, policy)
	for target := int64(math.MaxInt64); ; {
		head, worked, err := c.step(ctx, target)
		if err != nil {
			return err
		}
		if !worked {
			return c.firstFailure
		}
		target = min(target, head) // It need not chase the records that come meanwhile.
	}
}

// WaitFor returns once a projection has folded every record through seq, so that a read after it
// sees them. It does no folding itself, so some process must run [Store.KeepUp]. It fails if ctx
// ends, and with a [StaleError] if the projection is [Stopped] short of seq, or [Superseded].
func (s *Store) WaitFor(ctx context.Context, projection string, seq int64) error {
	named, err := s.schema.Only([]string{projection})
	if err != nil {
		return err
	}
	return s.onChange(ctx, func() error {
		_, statuses, err := s.readStatuses(ctx)
		if err != nil {
			return err
		}
		status := statuses[named[0].Index]
		switch {
		case status.State == catalog.Superseded:
			return staleError(status)
		case status.State != catalog.Stale && status.Position >= seq:
			return errEnough
		case status.Failure != nil:
			return staleError(status)
		}
		return nil
	})
}

func (s *Store) readStatuses(ctx context.Context) (head int64, statuses catalog.Statuses, err error) {
	err = s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		head = session.Head
		statuses, err = session.Statuses()
		return err
	})
	return head, statuses, err
}

// catchUpRecords is the most records that one transaction of a catch-up folds.
const catchUpRecords = 4096

// catchUpInline brings the projections that are not deferred to the head, in bounded transactions.
func (s *Store) catchUpInline(ctx context.Context, policy StalePolicy) error {
	for {
		var reached bool
		err := s.write(ctx, policy, func(w *writer) (err error) {
			reached, err = w.catchUp(w.session.Head, fold.Limit{Records: catchUpRecords})
			return err
		})
		if err != nil || reached {
			return err
		}
		if err := s.db.Yield(ctx); err != nil {
			return err
		}
	}
}
