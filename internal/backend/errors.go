package backend

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The failures that callers tell apart.
var (
	ErrNotFound       = errors.New("no such store")
	ErrIncompatible   = errors.New("the schema does not fit the database")
	ErrReadOnly       = errors.New("read-only")
	ErrLocked         = errors.New("the database stayed locked")
	ErrCorrupt        = errors.New("the database is damaged")
	ErrUnavailable    = errors.New("the database cannot be reached")
	ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")
	ErrOutdated       = errors.New("a table is not as it was")
	ErrEnded          = errors.New("the transaction has ended; use a Tx or a Snapshot only inside its function")
)

// Incompatible returns an ErrIncompatible with its reason.
func Incompatible(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrIncompatible, fmt.Sprintf(format, args...))
}

// Locked reports a lock that was not had within the timeout.
func Locked(timeout time.Duration) error {
	const detail = "by another writer or a rebuild; the transaction did not happen, so it is safe to retry"
	return fmt.Errorf("%w for %s, %s", ErrLocked, timeout, detail)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
