package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
)

// This file is what a subscriber does about a record that it fails on: it waits, passes it over, or tries it again.

// fail notes a failure. It then either passes the record over, or waits, and has the record read again.
// It takes the write lock, so that a message which quotes a value cannot be stored after that value's erasure.
func (sub *subscriber) fail(ctx context.Context, cause *history.RecordError) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(sub.unsaved) > 0 {
		if err := sub.save(ctx); err != nil {
			return err
		}
	}
	name := sub.subscription.Name
	failure := catalog.Failure{Seq: cause.Seq, Message: cause.Error(), Tries: 1}
	if sub.failure != nil && sub.failure.Seq == cause.Seq {
		failure.Tries += sub.failure.Tries
	}
	isUnknown := errors.Is(cause, errUnknownKind)
	hasHadEnough := sub.subscription.MaxFailures > 0 && failure.Tries >= sub.subscription.MaxFailures && !isUnknown
	sub.feed.DB.Logger.WarnContext(ctx, "a subscriber failed", "subscription", name, "error", cause)
	if hasHadEnough || sub.passes[cause.Seq] {
		return sub.passOver(ctx, failure)
	}
	err := sub.feed.DB.Transact(ctx, backend.Write, func(session *catalog.Session) error {
		if session.Generation() != sub.generation {
			failure.Message = fmt.Sprintf("record %d failed, and will be read again", failure.Seq)
		}
		if err := session.Subscriptions().Move(sub.progressTo(sub.reached)); err != nil {
			return err
		}
		return session.Subscriptions().NoteFailure(name, failure)
	})
	if err != nil {
		return err
	}
	sub.noteSaved(sub.reached)
	sub.failure = &failure
	if isUnknown {
		return cause // That gives up the lock.
	}
	return sub.backOff(ctx, sub.subscription.Backoff(failure.Tries))
}

// backOff waits, but not once the catalog has changed, since an operator may have dealt with the record.
func (sub *subscriber) backOff(ctx context.Context, wait time.Duration) error {
	const lookEvery = time.Second
	for changed := false; !changed; wait -= lookEvery {
		if wait <= lookEvery {
			return backend.Sleep(ctx, wait)
		}
		if err := backend.Sleep(ctx, lookEvery); err != nil {
			return err
		}
		_ = sub.feed.DB.Transact(ctx, backend.Snapshot, func(session *catalog.Session) error { // If it fails, the wait goes on.
			changed = session.Generation() != sub.generation
			return nil
		})
	}
	return nil
}

// passOver lists a record, and moves past it. It does nothing if the record is outdated, and so may be sound by now.
func (sub *subscriber) passOver(ctx context.Context, failure catalog.Failure) error {
	var to catalog.Position
	err := sub.feed.DB.Transact(ctx, backend.Write, func(session *catalog.Session) (err error) {
		sub.outdated = session.Generation() != sub.generation
		if sub.outdated {
			return nil
		}
		to, err = positionAt(session, failure.Seq)
		if err != nil {
			return err
		}
		if err := session.Subscriptions().Move(sub.progressTo(to)); err != nil {
			return err
		}
		return session.PassedOver().Put(catalog.Passed{Subscription: sub.subscription.Name, Seq: failure.Seq, Cause: failure.Message})
	})
	if err == nil && !sub.outdated {
		sub.feed.DB.Logger.ErrorContext(ctx, "a subscription has passed over a record", "subscription", sub.subscription.Name, "seq", failure.Seq)
		sub.noteSaved(to)
	}
	return err
}

// unlist takes off the list any of some records that an operator asked to pass over too late. A retry would deliver them again.
func (sub *subscriber) unlist(ctx context.Context, delivered []int64) error {
	return sub.feed.DB.Transact(ctx, backend.Write, func(session *catalog.Session) error {
		list, err := session.PassedOver().Of(sub.subscription.Name)
		if err != nil {
			return err
		}
		for _, p := range slices.DeleteFunc(list, func(p catalog.Passed) bool { return !slices.Contains(delivered, p.Seq) }) {
			sub.feed.DB.Logger.WarnContext(ctx, "a record was delivered before it could be passed over", "subscription", p.Subscription, "seq", p.Seq)
			if err := session.PassedOver().Remove(p); err != nil {
				return err
			}
		}
		return nil
	})
}

// errRetried ends the transaction of a retry that another process has made.
var errRetried = errors.New("the record has had its try")

// hasRetryDue holds once the stored position has passed a record that is to be tried again. Before that,
// a restart would bring the record a second time.
func (sub *subscriber) hasRetryDue() bool {
	return len(sub.retries) > 0 && sub.retries[0].Seq <= sub.saved.After()
}

// retryNext gives one more try to the first of the records that an operator has asked for.
func (sub *subscriber) retryNext(ctx context.Context) error {
	p := sub.retries[0]
	generation := sub.generation
	f := newFollower(sub.subscription.Query)
	f.query.After, f.query.Through = p.Seq-1, p.Seq
	page, _, err := sub.readPage(ctx, f)
	var failure *history.RecordError
	bad, unreadable := errors.AsType[unreadableError](err)
	switch {
	case sub.generation != generation:
		return nil // The list has been read afresh.
	case unreadable:
		failure = bad.RecordError
	case err == nil && f.done: // If not, it waits for a stale listing, whose rebuild will bring it up again.
		failure, err = sub.retry(ctx, p, page)
	}
	if failure != nil {
		err = sub.noteFailedRetry(ctx, p, failure)
	}
	if err != nil && !errors.Is(err, errRetried) {
		return err
	}
	sub.retries = sub.retries[1:]
	return nil
}

// retry delivers a record, unless it is no longer one that the query picks, and takes it off the list.
func (sub *subscriber) retry(ctx context.Context, p catalog.Passed, page []delivery) (*history.RecordError, error) {
	if err := sub.checkMayDeliver(ctx); err != nil {
		return nil, err
	}
	if sub.subscription.HandleInTx != nil {
		return sub.handleInTx(ctx, page, func(session *catalog.Session) error { return settleRetry(session, p, session.PassedOver().Remove) })
	}
	for _, d := range page {
		if failure := sub.handle(ctx, d.record, sub.subscription.Handle); failure != nil {
			return failure, nil
		}
	}
	remove := func(session *catalog.Session) error { return session.PassedOver().Remove(p) }
	return nil, sub.feed.DB.Transact(context.WithoutCancel(ctx), backend.Write, remove)
}

func (sub *subscriber) noteFailedRetry(ctx context.Context, p catalog.Passed, cause *history.RecordError) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	sub.feed.DB.Logger.WarnContext(ctx, "a subscriber failed again", "subscription", p.Subscription, "error", cause)
	return sub.feed.DB.Transact(ctx, backend.Write, func(session *catalog.Session) error {
		p.Retry = false
		p.Cause = cause.Error()
		if session.Generation() != sub.generation {
			p.Cause = "" // It may quote an erased value.
		}
		return settleRetry(session, p, session.PassedOver().Put)
	})
}

// settleRetry records how a retry went, unless another process has done so.
func settleRetry(session *catalog.Session, p catalog.Passed, record func(catalog.Passed) error) error {
	waiting, err := session.PassedOver().IsToBeRetried(p)
	if err != nil {
		return err
	}
	if !waiting {
		return errRetried
	}
	return record(p)
}
