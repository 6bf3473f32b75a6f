package replay

import (
	"fmt"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/advice"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
	"github.com/refold/refold/replay/internal/rebuild"
	"github.com/refold/refold/replay/internal/worker"
)

// Errors to test for with [errors.Is]. A bad record is a [*capability.RecordError].
var (
	// ErrNotFound means that the target is not a store of this schema.
	ErrNotFound = backend.ErrNotFound
	// ErrLocked means that a lock was not had within the timeout. The transaction
	// did not happen, so it is safe to retry.
	ErrLocked = backend.ErrLocked
	// ErrCorrupt means that the database is damaged. If its history is whole,
	// [Store.Copy] rescues it.
	ErrCorrupt = backend.ErrCorrupt
	// ErrUnavailable means that the server could not be reached, or the connection
	// was lost before a commit. The transaction did not happen.
	ErrUnavailable = backend.ErrUnavailable
	// ErrUnknownOutcome means that the connection was lost during a commit, which
	// may have happened. Retry only what is idempotent.
	ErrUnknownOutcome = backend.ErrUnknownOutcome
	// ErrReplaced means that the store is no longer the one that was opened: its file was
	// deleted or replaced, or its history went back. Close it, and open it again.
	ErrReplaced = backend.ErrReplaced
	// ErrIncompatible means that the schema does not fit the database: it would
	// misread history, a table's name is taken, or the format is newer.
	ErrIncompatible = backend.ErrIncompatible
	// ErrReadOnly refuses a write to a store opened read-only, or an append to an
	// adopted log.
	ErrReadOnly = backend.ErrReadOnly
	// ErrConflict refuses a call of [Store.AppendUnless], since one of its queries picked a record.
	ErrConflict = live.ErrConflict
	// ErrDuplicateKey is the cause of a [*capability.RecordError] whose record added a row with a
	// key that its table had already.
	ErrDuplicateKey = data.ErrDuplicateKey
	// ErrWorkerFailed means that the program in [Options].Worker crashed, fell silent or broke the protocol.
	ErrWorkerFailed = worker.ErrFailed
	// ErrNoSuchPart refuses to erase a capability that a record does not have, or a record that does not exist.
	ErrNoSuchPart = history.ErrNoSuchPart
)

// BadRecordsError lists the records that must be skipped, or whose handlers must be mended, for a
// rebuild to succeed. [errors.As] also finds the first of them in it.
type BadRecordsError struct {
	// Records is in order. One may be listed because it depends on an earlier one.
	Records []*capability.RecordError
	// More says that the search stopped after 10,000 of them.
	More bool
}

// Error names the first record, and counts them all.
func (e *BadRecordsError) Error() string {
	if len(e.Records) == 1 {
		return e.Records[0].Error()
	}
	return fmt.Sprintf("%v; it is the first of %d bad records", e.Records[0], len(e.Records))
}

// Unwrap returns the first record's error.
func (e *BadRecordsError) Unwrap() error { return e.Records[0] }

// StaleError refuses work that needs a projection which is [Stale], [Superseded] or [Stopped].
type StaleError struct{ ProjectionStatus }

// Error names the projection, why it cannot be used, and the way on.
func (e *StaleError) Error() string {
	step := advice.ForUnusable(e.Name, e.State == Superseded)
	if e.State == Superseded {
		const format = "projection %s is superseded: %s; use that build or, to go back to this one, %s"
		return fmt.Sprintf(format, e.Name, e.Reason, step)
	}
	if e.State == Stopped {
		return fmt.Sprintf("projection %s has stopped: %s; mend its handler, or skip that record", e.Name, e.Reason)
	}
	return fmt.Sprintf("projection %s is stale: %s; %s", e.Name, e.Reason, step)
}

// publicError turns an error of the core into the one that callers know. Every error passes through
// it on its way out of this package.
func (s *Store) publicError(err error) error {
	err = s.schema.BlameDuplicate(err)
	switch e := err.(type) { //nolint:errorlint // The core never wraps these.
	case *history.RecordError:
		return (*capability.RecordError)(e)
	case *catalog.UnusableError:
		return &StaleError{publicStatus(e.Status)}
	case *rebuild.OtherTablesError:
		return (*OtherTablesError)(e)
	case *rebuild.BadRecordsError:
		public := &BadRecordsError{More: e.More}
		for _, bad := range e.Records {
			public.Records = append(public.Records, (*capability.RecordError)(bad))
		}
		return public
	}
	return err
}
