package replay

import (
	"context"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay/internal/catalog"
)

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
