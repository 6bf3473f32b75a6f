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
	ErrReplaced       = errors.New("the store is not the one that was opened")
	ErrClosed         = errors.New("the store was closed")
	ErrOutdated       = errors.New("a table is not as it was")
	ErrUnhandledKind  = errors.New("no projection handles this kind")
	ErrEnded          = errors.New("the transaction has ended; use a Tx or a Snapshot only inside its function")
)

// NoHistoryError is the ErrNotFound of a database that exists, and does not hold the history.
type NoHistoryError struct{ Detail string }

func (e NoHistoryError) Error() string { return ErrNotFound.Error() + ": " + e.Detail }
func (e NoHistoryError) Unwrap() error { return ErrNotFound }

// Incompatible returns an ErrIncompatible with its reason.
func Incompatible(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrIncompatible, fmt.Sprintf(format, args...))
}

// BeyondRepair marks damage to history or to the catalog, which a copy would meet too.
type BeyondRepair struct{ Err error }

func (e BeyondRepair) Error() string { return e.Err.Error() + "; restore a backup" }
func (e BeyondRepair) Unwrap() error { return e.Err }

// Lost returns an ErrCorrupt that only a backup repairs.
func Lost(format string, args ...any) error {
	return BeyondRepair{fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))}
}

// LostIfCorrupt marks an ErrCorrupt as one that only a backup repairs.
func LostIfCorrupt(err error) error {
	if _, marked := errors.AsType[BeyondRepair](err); marked || !errors.Is(err, ErrCorrupt) {
		return err
	}
	return BeyondRepair{err}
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
