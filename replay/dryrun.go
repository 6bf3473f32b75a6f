package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/rebuild"
)

// maxBadRecords bounds the work of a dry run whose handler fails on every record.
const maxBadRecords = 10_000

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

func (r *rebuildRequest) runDry(ctx context.Context) (result rebuild.Result, err error) {
	err = r.tryAndRollBack(ctx, func(session *catalog.Session, job rebuild.Job) (err error) {
		result, err = rebuild.Plain(session, job)
		return err
	})
	if _, isBad := errors.AsType[*history.RecordError](err); isBad && r.options.FindBadRecords {
		// A handler that fails only now and then may not do so a second time.
		err = cmp.Or(r.tryAndRollBack(ctx, findBadRecords), err)
	}
	return result, err
}

var errDryRun = errors.New("a dry run rolls back")

// tryAndRollBack runs try in a transaction that is ready for the rebuild.
func (r *rebuildRequest) tryAndRollBack(ctx context.Context, try func(*catalog.Session, rebuild.Job) error) error {
	err := r.store.db.TransactUncached(ctx, backend.Bulk, func(session *catalog.Session) error {
		if err := rebuild.DropScratch(session.Tx); err != nil {
			return err
		}
		if err := r.editSkipList(session); err != nil {
			return err
		}
		job, err := r.chooseJob(session)
		if err != nil {
			return err
		}
		return cmp.Or(try(session, job), errDryRun)
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	return err
}

// findBadRecords fails with a BadRecordsError, if there is any such record.
func findBadRecords(session *catalog.Session, job rebuild.Job) error {
	found, err := fold.FindBadRecords(session.Ctx, session.History(), session.Head, catalog.WholeShares(job.Projections), maxBadRecords)
	if len(found) == 0 {
		return err
	}
	failure := &BadRecordsError{More: len(found) == maxBadRecords}
	for _, bad := range found {
		failure.Records = append(failure.Records, (*capability.RecordError)(bad))
	}
	return failure
}
