package replay

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/replay/internal/catalog"
)

// Watch returns a notice after each commit or rebuild that may have changed any of
// these projection tables, naming those that it may have. Changes made while the
// caller is busy come as one notice. A table may be another program's, or not
// exist yet.
//
// Watching starts with this call, so read the tables after it to miss nothing. The
// sequence ends with an error: ctx's, when ctx ends.
func (s *Store) Watch(ctx context.Context, tables ...string) iter.Seq2[[]string, error] {
	tables = slices.Clone(tables)
	seen, err := s.revisions(ctx, tables)
	if err != nil {
		return data.Failed[[]string](err)
	}
	return func(yield func([]string, error) bool) {
		err := s.onChange(ctx, func() error {
			now, err := s.revisions(ctx, tables)
			if err != nil {
				return err
			}
			changed := slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return now[table] == seen[table] })
			seen = now
			if len(changed) > 0 && !yield(changed, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// revisions returns the revision of each table, which is 0 for one that no projection has.
func (s *Store) revisions(ctx context.Context, tables []string) (map[string]int64, error) {
	revisions := map[string]int64{}
	err := s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		for _, table := range tables {
			if position, owned := session.PositionOfTable(table); owned {
				revisions[table] = position.Revision
			}
		}
		return nil
	})
	return revisions, err
}

// KeepUp keeps the projections caught up with another program's appends, until ctx
// ends or a record is bad. It works in bounded transactions, each of which moves
// the positions with the rows, so a record is applied once across kills and
// restarts. It rebuilds a stale projection online, unless OnStale is [RefuseStale].
func (s *Store) KeepUp(ctx context.Context) error {
	policy := RebuildStaleOnline
	if s.options.OnStale == RefuseStale {
		policy = RefuseStale
	}
	return s.onChange(ctx, func() error {
		worked, err := s.catchUpIfNeeded(ctx, policy)
		if err != nil || !worked {
			return err
		}
		return s.db.Yield(ctx)
	})
}

// CatchUp brings every projection to the head, for a read that must be current. Another
// program's appends leave a projection behind until this store next writes. If all are
// current it takes no write lock. A stale projection is rebuilt if OnStale allows that, and
// is otherwise a [StaleError], as a superseded one is.
func (s *Store) CatchUp(ctx context.Context) error {
	policy := s.options.OnStale
	if policy == LeaveStale {
		policy = RefuseStale
	}
	_, err := s.catchUpIfNeeded(ctx, policy)
	return err
}

func (s *Store) catchUpIfNeeded(ctx context.Context, policy StalePolicy) (needed bool, err error) {
	err = s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		statuses, err := session.Statuses()
		needed = statuses.Any(catalog.Behind, catalog.Stale, catalog.Superseded)
		return err
	})
	if err != nil || !needed {
		return false, err
	}
	return true, s.catchUp(ctx, policy)
}

var errEnough = errors.New("the watcher wants no more")

// onChange calls look now, and again whenever the database may have changed, until
// it returns errEnough or fails for good.
func (s *Store) onChange(ctx context.Context, look func() error) error {
	woken, leave := s.watchers.Join()
	defer leave()
	for {
		var again <-chan time.Time
		err := look()
		switch {
		case errors.Is(err, errEnough):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrUnavailable), errors.Is(err, ErrLocked), errors.Is(err, ErrUnknownOutcome):
			s.options.Logger.WarnContext(ctx, "watching will resume", "error", err)
			again = time.After(200 * time.Millisecond)
		case err != nil:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-again:
		case _, open := <-woken:
			if !open {
				return backend.ErrClosed
			}
		}
	}
}
