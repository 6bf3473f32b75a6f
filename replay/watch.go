package replay

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// Follow returns the records that q picks, those in history and then each new one,
// once and in order, whichever process appends it. It holds no transaction while
// the caller works, so a slow caller blocks no writer, and it resumes after a lost
// connection.
//
// The sequence ends at q's Through or Limit, or else with an error: ctx's, when
// ctx ends.
func (s *Store) Follow(ctx context.Context, q capability.Query) iter.Seq2[capability.Record, error] {
	if q.Descending {
		return data.Failed[capability.Record](errors.New("records can be followed only in rising order"))
	}
	return func(yield func(capability.Record, error) bool) {
		f := follower{Query: q, after: cmp.Or(q.After, link.Start)}
		err := s.onChange(ctx, func() error {
			for more := true; more; {
				var page []capability.Record
				err := s.Read(ctx, func(snapshot *Snapshot) (err error) {
					page, more, err = f.next(snapshot.view)
					return err
				})
				if err != nil {
					return err
				}
				for _, r := range page {
					if !yield(r, nil) {
						return errEnough
					}
				}
				if f.done {
					return errEnough
				}
			}
			return nil
		})
		if err != nil {
			yield(capability.Record{}, err)
		}
	}
}

// follower is a query that moves on, a page at a time.
type follower struct {
	capability.Query
	after int64 // in place of the Query's, whose zero is the start
	done  bool
}

func (f *follower) next(v *view) (page []capability.Record, more bool, err error) {
	const pageRecords, pageBytes = 256, 4 << 20
	// A listing has its rows only as far as its projection has read.
	head := v.head
	for _, table := range v.history.Listings(f.Query) {
		if owner := v.catalogOwner(table); owner != "" {
			head = min(head, v.positions[owner].seq)
		}
	}
	q, size := f.Query, 0
	if q.Limit == 0 || q.Limit > pageRecords {
		q.Limit = pageRecords
	}
	for r, err := range v.history.Records(v, &v.stored, link.Span{After: f.after, Through: head}, q, &size) {
		if err != nil {
			return nil, false, err
		}
		page = append(page, r)
		if more = len(page) == q.Limit || size >= pageBytes; more {
			head = r.Seq
			break
		}
	}
	if len(page) > 0 || head != 0 {
		f.after = max(f.after, head)
	}
	f.done = f.Through != 0 && f.after >= f.Through || f.Limit > 0 && f.Limit == len(page)
	if f.Limit > 0 {
		f.Limit -= len(page)
	}
	return page, more, nil
}

// Watch returns a notice after each commit or rebuild that may have changed any of
// these projection tables, naming those that it may have. Changes made while the
// caller is busy come as one notice. A table may be another program's, or not
// exist yet.
//
// Watching starts with this call, so read the tables after it to miss nothing. The
// sequence ends with an error: ctx's, when ctx ends.
func (s *Store) Watch(ctx context.Context, tables ...string) iter.Seq2[[]string, error] {
	tables = slices.Clone(tables)
	seen, err := s.revisions(ctx)
	if err != nil {
		return data.Failed[[]string](err)
	}
	return func(yield func([]string, error) bool) {
		err := s.onChange(ctx, func() error {
			now, err := s.revisions(ctx)
			if err != nil {
				return err
			}
			changed := slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return now[table] == seen[table] })
			if seen = now; len(changed) > 0 && !yield(changed, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// revisions returns the revision of each projection table.
func (s *Store) revisions(ctx context.Context) (map[string]int64, error) {
	revisions := map[string]int64{}
	return revisions, s.transact(ctx, backend.Snapshot, func(t *session) error {
		for name, p := range t.catalog.Projections {
			for _, table := range p.Tables {
				revisions[table] = t.positions[name].revision
			}
		}
		return nil
	})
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
		var states []ProjectionStatus
		err := s.transact(ctx, backend.Snapshot, func(t *session) (err error) {
			states, err = t.states()
			return err
		})
		if err != nil || !slices.ContainsFunc(states, in(Behind, Stale, Superseded)) {
			return err
		}
		if err := s.catchUp(ctx, policy); err != nil {
			return err
		}
		return backend.Sleep(ctx, s.gap())
	})
}

// onChange calls look now, and again whenever the database may have changed, until
// it returns errEnough or fails for good.
func (s *Store) onChange(ctx context.Context, look func() error) error {
	woken, leave := s.hub.Join()
	defer leave()
	for {
		var again <-chan time.Time
		switch err := look(); {
		case errors.Is(err, errEnough):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrUnavailable), errors.Is(err, ErrLocked), errors.Is(err, ErrUnknownOutcome):
			s.options.Logger.Warn("watching will resume", "error", err)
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
				return errors.New("the store was closed")
			}
		}
	}
}
