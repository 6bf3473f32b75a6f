package replay

import (
	"context"
	"math"
	"time"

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

// catcher brings projections up to date, a step at a time.
type catcher struct {
	store  *Store
	policy StalePolicy
	groups [][]*catalog.Projection // of deferred projections
	// failed has each deferred projection that has failed under this catcher. One that another
	// left stopped gets one more try.
	failed       map[string]bool
	firstFailure error
	recounted    time.Time
	started      bool // it has given the new deferred projections their tables
}

func newCatcher(s *Store, policy StalePolicy) *catcher {
	return &catcher{store: s, policy: policy, groups: s.schema.DeferredGroups(), failed: map[string]bool{}}
}

// step does some of the work that is needed to reach a seq. It reports the head that it found, and
// whether there was any such work.
func (c *catcher) step(ctx context.Context, target int64) (head int64, worked bool, err error) {
	if err := c.recountIfDue(ctx); err != nil {
		return 0, false, err
	}
	head, statuses, err := c.store.readStatuses(ctx)
	if err != nil {
		return 0, false, err
	}
	for i, status := range statuses {
		if status.State == catalog.Behind && status.Position >= target {
			statuses[i].State = catalog.Current
		}
	}
	if statuses.Inline().Any(catalog.Behind, catalog.Stale, catalog.Superseded) {
		worked = true
		if err := c.store.catchUpInline(ctx, c.policy); err != nil {
			return 0, false, err
		}
	}
	for _, group := range c.groups {
		stepped, err := c.stepGroup(ctx, group, statuses)
		if err != nil {
			return 0, false, err
		}
		worked = worked || stepped
	}
	if !worked {
		return head, false, nil
	}
	return head, true, c.store.db.Yield(ctx)
}

// recountEvery is how often a catcher looks for records that came too late for their projections.
const recountEvery = 25 * time.Second

// recountIfDue rebuilds the projections below whose positions the number of records has changed.
// Counting is too slow for every transaction to do.
func (c *catcher) recountIfDue(ctx context.Context) error {
	s := c.store
	if !s.db.CountsRecords() || time.Since(c.recounted) < recountEvery {
		return nil
	}
	var statuses catalog.Statuses
	err := s.transactUncached(ctx, backend.Snapshot, func(session *catalog.Session) (err error) {
		statuses, err = session.Statuses()
		return err
	})
	if err != nil {
		return err
	}
	for i, status := range statuses {
		if status.State == catalog.Stale && status.Built && (status.Failure == nil || !c.failed[status.Name]) {
			s.options.Logger.WarnContext(ctx, "a projection is stale", "projection", status.Name, "reason", status.Reason)
			if err := c.rebuildStale(ctx, s.schema.Projections[i], status); err != nil {
				return err
			}
		}
	}
	c.recounted = time.Now()
	return nil
}

func (c *catcher) rebuildStale(ctx context.Context, p *catalog.Projection, status catalog.Status) error {
	if p.Deferred {
		return c.rebuildDeferred(ctx, p, status)
	}
	if !c.store.mayRebuild(Stale, c.policy) {
		return staleError(status)
	}
	options := RebuildOptions{IfStale: true, Online: c.policy == RebuildStaleOnline}
	_, err := c.store.rebuild(ctx, c.store.inline, options, catalog.Stale)
	return err
}
