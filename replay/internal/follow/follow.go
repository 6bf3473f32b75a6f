// Package follow delivers changes as they are committed: records to followers and subscribers, and
// notices to the watchers of tables. Each of those is a loop on its caller's goroutine, which looks
// in a short snapshot and then waits, holding no transaction.
package follow

import (
	"context"
	"errors"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/wake"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
)

// Feed is the changes to one store. It is safe for concurrent use.
type Feed struct {
	DB     *catalog.Database
	Tables *live.Tables
	Hub    *wake.Hub
	// MayMatter says whether a later build could want a kind that this one lacks.
	MayMatter func(kind string) bool
}

// Next is what a watcher wants after a look. The zero Next waits for a change.
type Next struct {
	Done bool
	// Again asks for another look After so long, even if nothing changes.
	Again bool
	After time.Duration
	// Rest comes before the next look, whatever changes meanwhile.
	Rest time.Duration
}

// RestAfter returns the rest of background work that has caught up with so many new records. Where appends
// come fast, that makes its batches larger, and leaves them more of the machine. It delays a lone one by nothing.
func RestAfter(records int64) time.Duration {
	const each, most = time.Millisecond, 100
	return each * time.Duration(min(max(0, records-1), most))
}

// isTransient reports an error that a later try may well not meet.
func isTransient(err error) bool {
	return errors.Is(err, backend.ErrUnavailable) || errors.Is(err, backend.ErrLocked) || errors.Is(err, backend.ErrUnknownOutcome)
}

// OnChange calls look now, and again whenever the database may have changed, until it is done or
// fails for good.
func (f *Feed) OnChange(ctx context.Context, look func() (Next, error)) error {
	woken, leave := f.Hub.Join()
	defer leave()
	for {
		var again <-chan time.Time
		next, err := look()
		switch {
		case err == nil && next.Done:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isTransient(err):
			f.DB.Logger.WarnContext(ctx, "watching will resume", "error", err)
			again = time.After(200 * time.Millisecond)
		case err != nil:
			return err
		case next.Again:
			again = time.After(next.After)
		}
		if next.Rest > 0 {
			_ = backend.Sleep(ctx, next.Rest) // If ctx ends, the wait below says so.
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

// WaitFor returns once the projection at an index of the schema has folded every record through seq.
func (f *Feed) WaitFor(ctx context.Context, index int, seq int64) error {
	return f.OnChange(ctx, func() (Next, error) {
		var statuses catalog.Statuses
		err := f.DB.Transact(ctx, backend.Snapshot, func(session *catalog.Session) (err error) {
			statuses, err = session.Statuses()
			return err
		})
		if err != nil {
			return Next{}, err
		}
		status := statuses[index]
		switch {
		case status.State == catalog.Superseded:
			return Next{}, &catalog.UnusableError{Status: status}
		case status.State != catalog.Stale && status.Position >= seq:
			return Next{Done: true}, nil
		case status.Failure != nil && (status.State == catalog.Stale || status.Failure.Seq <= seq):
			return Next{}, &catalog.UnusableError{Status: status}
		}
		return Next{}, nil
	})
}
