package rebuild

import (
	"cmp"
	"context"
	"errors"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
)

// maxBadRecords bounds the work of a dry run whose handler fails on every record.
const maxBadRecords = 10_000

// BadRecordsError lists the records that a dry run has found bad. More says that it stopped looking.
type BadRecordsError struct {
	Records []*history.RecordError
	More    bool
}

func (e *BadRecordsError) Error() string { return e.Records[0].Error() }

func (o *operation) runDry(ctx context.Context, request Request) error {
	err := o.tryAndRollBack(ctx, request, func(s *catalog.Session, job job) error {
		result, err := runPlain(s, job)
		o.result.add(result)
		return err
	})
	if _, isBad := errors.AsType[*history.RecordError](err); isBad && request.FindBadRecords {
		// A handler that fails only now and then may not do so a second time.
		return cmp.Or(o.tryAndRollBack(ctx, request, findBadRecords), err)
	}
	return err
}

var errDryRun = errors.New("a dry run rolls back")

// tryAndRollBack calls try with each step, in a transaction that is ready for the rebuild.
func (o *operation) tryAndRollBack(ctx context.Context, request Request, try func(*catalog.Session, job) error) error {
	err := o.DB.TransactUncached(ctx, backend.Bulk, func(s *catalog.Session) error {
		if err := dropScratch(s.Tx); err != nil {
			return err
		}
		if err := o.editSkipList(s, request.Skips); err != nil {
			return err
		}
		steps, err := o.prepare(s)
		if err != nil {
			return err
		}
		for _, step := range steps {
			if err := try(s, o.newJob(step)); err != nil {
				return err
			}
		}
		return errDryRun
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	return err
}

// findBadRecords fails with a BadRecordsError, if there is any such record.
func findBadRecords(s *catalog.Session, job job) error {
	found, err := fold.FindBadRecords(s.Ctx, s.History(), s.Head, catalog.WholeShares(job.Projections), job.MemoryBudget, maxBadRecords)
	if len(found) == 0 {
		return err
	}
	return &BadRecordsError{Records: found, More: len(found) == maxBadRecords}
}
