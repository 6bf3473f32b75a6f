package replay

import (
	"context"
	"errors"
	"time"

	"github.com/refold/refold/internal/backend"
)

// This file is the loop of everything that waits for the store to change.

var errEnough = errors.New("the watcher wants no more")

// lookAgain is how a watcher asks for another look after so long, even if nothing changes.
type lookAgain time.Duration

func (lookAgain) Error() string { return "the watcher wants another look" }

// isTransient reports an error that a later try may well not meet.
func isTransient(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrLocked) || errors.Is(err, ErrUnknownOutcome)
}

// onChange calls look now, and again whenever the database may have changed, until
// it returns errEnough or fails for good.
func (s *Store) onChange(ctx context.Context, look func() error) error {
	woken, leave := s.watchers.Join()
	defer leave()
	for {
		var again <-chan time.Time
		err := look()
		wait, wanted := errors.AsType[lookAgain](err)
		switch {
		case errors.Is(err, errEnough):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case wanted:
			again = time.After(time.Duration(wait))
		case isTransient(err):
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
