package follow

import (
	"context"
	"errors"
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
)

// This file gives records to a subscription's handler, outside a transaction or in one.

// deliverPage reports false if it stopped short, so that the rest must be read again.
func (sub *subscriber) deliverPage(ctx context.Context, page []delivery) (whole bool, err error) {
	size := 1
	if sub.subscription.HandleInTx != nil {
		size = sub.subscription.Batch
	}
	for len(page) > 0 {
		some := page[:min(size, len(page))]
		failure, err := sub.deliver(ctx, some)
		switch {
		case err != nil:
			return false, err
		case sub.outdated:
			return false, nil
		case failure != nil && len(some) > 1:
			size = 1 // Nothing of that transaction is left. One at a time, the failure finds its record.
		case failure != nil:
			return false, sub.fail(ctx, failure)
		default:
			page = page[len(some):]
		}
	}
	return true, nil
}

// deliver gives the handler some records, and moves on unless it fails.
func (sub *subscriber) deliver(ctx context.Context, some []delivery) (*history.RecordError, error) {
	if err := sub.checkMayDeliver(ctx); err != nil {
		return nil, err
	}
	to := some[len(some)-1].position
	if sub.subscription.HandleInTx != nil {
		move := func(session *catalog.Session) error { return session.Subscriptions().Move(sub.progressTo(to)) }
		failure, err := sub.handleInTx(ctx, some, move)
		if failure == nil && err == nil && !sub.outdated {
			sub.noteSaved(to)
		}
		return failure, err
	}
	if failure := sub.handle(ctx, some[0].record, sub.subscription.Handle); failure != nil {
		return failure, nil
	}
	sub.reached = to
	sub.unsaved = append(sub.unsaved, to.Seq)
	return nil, sub.saveIfFull(ctx)
}

// checkMayDeliver checks the lock once for each batch, which is as many records as may come twice.
func (sub *subscriber) checkMayDeliver(ctx context.Context) error {
	if len(sub.unsaved) > 0 {
		return ctx.Err()
	}
	if err := sub.lock.Check(); err != nil {
		return fmt.Errorf("%w: %s", errLockLost, err.Error())
	}
	return ctx.Err()
}

// handleInTx has note store that some records have been handled, and handles them in the same transaction.
// It does neither if they are outdated, so that no erased value comes back in what the handler appends.
func (sub *subscriber) handleInTx(ctx context.Context, some []delivery, note func(*catalog.Session) error) (*history.RecordError, error) {
	var failure *history.RecordError
	handling := false
	err := sub.feed.Tables.Write(ctx, func(w *live.Writer) error {
		sub.outdated = w.Session().Generation() != sub.generation
		if sub.outdated {
			return nil
		}
		if err := note(w.Session()); err != nil {
			return err
		}
		handling = len(some) > 0
		handler := func(ctx context.Context, r history.Record) error { return sub.subscription.HandleInTx(ctx, w, r) }
		for _, d := range some {
			failure = sub.handle(ctx, d.record, handler)
			if failure != nil {
				return unlessDisconnected(w.Session(), failure)
			}
		}
		return nil
	})
	switch {
	case failure != nil && errors.Is(err, failure):
		return failure, nil
	case err != nil && handling && !isTransient(err): // A row that the handler caused has been refused.
		return blame(some[0].record, err), nil
	}
	return nil, err
}

// unlessDisconnected returns a handler's failure, unless its transaction has lost its connection. That is no fault of the record's.
func unlessDisconnected(session *catalog.Session, failure error) error {
	err := session.Ping()
	if errors.Is(err, backend.ErrUnavailable) {
		return err
	}
	return failure
}

// handle calls a handler, and returns its error or its panic, or nil.
func (sub *subscriber) handle(ctx context.Context, r history.Record, handler func(context.Context, history.Record) error) (failure *history.RecordError) {
	var err error
	ctx, end := sub.feed.DB.Observer.Start(ctx, observe.Deliver)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the subscriber panicked: %v", value)
		}
		end(observe.Outcome{Err: err, Records: 1, Subject: observe.Subscription(sub.subscription.Name)})
		if err != nil {
			failure = blame(r, err)
		}
	}()
	err = handler(ctx, r)
	return nil
}

func blame(r history.Record, err error) *history.RecordError {
	return &history.RecordError{Seq: r.Header.Seq, Kind: r.Header.Kind, Err: err}
}
