package replay

import (
	"context"
	"fmt"

	"github.com/refold/refold/replay/internal/follow"
	"github.com/refold/refold/replay/internal/live"
	"github.com/refold/refold/replay/internal/plan"
)

// KeepUp folds deferred projections, and keeps the others caught up with another program's
// appends, until ctx ends or a record is bad. It works in bounded transactions, each of which moves
// the positions with the rows, so a record is applied once across kills and restarts, however many
// processes call it. It rebuilds a stale projection online, unless OnStale is [RefuseStale].
//
// A record that is bad only for a deferred projection does not end it. That projection is
// [Stopped] there until it is rebuilt, or KeepUp is called again. Any other is Stopped too, and ends
// KeepUp once the rest have caught up.
//
// Handlers run on a snapshot, and one short write then stores their rows. While others append, that is the rows of
// at most 4,096 records, and KeepUp rests for up to 100 ms whenever it has caught up. If two processes fold the
// same records, only the first stores them.
//
// Rebuilds, upgrades, copies and erasures take a stopped projection up to its bad record, and warn of that. If it
// had passed that record before, a rebuild leaves its old rows, and it stays stale. A store that has failed to
// rebuild a stale one waits a minute before it replays again, unless the skip list changes or a value is erased.
func (s *Store) KeepUp(ctx context.Context) error {
	policy := RebuildStaleOnline
	if s.options.OnStale == RefuseStale {
		policy = RefuseStale
	}
	warnings, _ := s.db.FollowingWarnings(ctx) // If the log cannot be read, the first step says so.
	for _, warning := range warnings {
		s.options.Logger.WarnContext(ctx, warning)
	}
	catcher := s.tables.NewCatcher(plan.Request{Cause: plan.CatchUp, Policy: plan.Policy(policy)})
	return s.publicError(s.feed.OnChange(ctx, func() (follow.Next, error) {
		round, err := catcher.Step(ctx)
		if round.Worked {
			return follow.Next{Again: true, Rest: follow.RestAfter(round.CaughtUp)}, err
		}
		return follow.Next{Again: s.db.CountsRecords(), After: live.RecountEvery}, err
	}))
}

// CatchUp brings every projection to the head, deferred ones too, for a read that must be current.
// Another program's appends leave a projection behind until this store next writes. If all are
// current it takes no write lock. A stale projection is rebuilt if OnStale allows that, and
// is otherwise a [StaleError], as a superseded one is. A bad record is returned once the
// projections that can get past it have.
func (s *Store) CatchUp(ctx context.Context) error {
	policy := s.options.OnStale
	if policy == LeaveStale {
		policy = RefuseStale
	}
	return s.publicError(s.tables.NewCatcher(plan.Request{Cause: plan.CatchUp, Policy: plan.Policy(policy)}).Finish(ctx))
}

// WaitFor returns once a projection has folded every record through seq, so that a read after it
// sees them. It does no folding itself, so some process must run [Store.KeepUp]. For a seq past
// the head it waits for that record too. It fails if ctx ends, and with a [StaleError] if the
// projection is [Stopped] short of seq, or [Superseded].
func (s *Store) WaitFor(ctx context.Context, projection string, seq int64) error {
	named, err := s.schema.Only([]string{projection})
	if err != nil {
		return err
	}
	if len(named) == 0 {
		return fmt.Errorf("projection %s has only external tables, which their own program folds; wait for its checkpoint instead", projection)
	}
	return s.publicError(s.feed.WaitFor(ctx, named[0].Index, seq))
}
