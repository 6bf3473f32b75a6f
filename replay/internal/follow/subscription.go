package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
)

// This file sees that one process at a time runs a subscription.

// Subscription is a side effect that follows history. replay.Subscription documents its fields.
type Subscription struct {
	Name  string
	Query history.Query
	// One of these two is set. The second is given the write transaction that moves the position.
	Handle             func(context.Context, history.Record) error
	HandleInTx         func(context.Context, *live.Writer, history.Record) error
	Batch, MaxFailures int
	Backoff            func(failures int) time.Duration
}

// Subscribe runs a subscription, or stands by for it, until ctx ends or it passes its query's Through.
func (f *Feed) Subscribe(ctx context.Context, subscription Subscription) error {
	for {
		pause := 200 * time.Millisecond
		done, err := f.subscribeIfFree(ctx, subscription)
		switch {
		case done:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errUnknownKind):
			pause = 5 * time.Second // That leaves the lock to a build that has the kind.
		case isTransient(err) || errors.Is(err, errLockLost) || errors.Is(err, catalog.ErrMoved):
			f.DB.Logger.WarnContext(ctx, "a subscription will resume", "subscription", subscription.Name, "error", err)
		case err != nil:
			return err
		}
		if err := backend.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (f *Feed) lockSubscription(ctx context.Context, name string) (backend.Lock, error) {
	return f.DB.Backend.TryLock(ctx, f.DB.Schema.Name+" subscription "+name)
}

// subscribeIfFree runs a subscription unless another process has it. It reports whether that has
// passed its query's Through.
func (f *Feed) subscribeIfFree(ctx context.Context, subscription Subscription) (done bool, err error) {
	lock, err := f.lockSubscription(ctx, subscription.Name)
	if err != nil {
		return false, err
	}
	if lock == nil {
		return false, nil
	}
	defer lock.Release()
	sub := &subscriber{feed: f, subscription: subscription, lock: lock}
	if err := f.DB.Transact(ctx, backend.Write, sub.resume); err != nil {
		return false, err
	}
	err = f.OnChange(ctx, func() (Next, error) { return sub.deliverAll(ctx) })
	if len(sub.unsaved) > 0 { // It is noted even if ctx has ended, so that a clean stop repeats nothing.
		_ = sub.save(ctx)
	}
	return err == nil, err
}

// DropSubscription forgets one that is not running. It needs the lock only for a moment, since one
// that starts after that waits for the write lock.
func (f *Feed) DropSubscription(session *catalog.Session, name string) error {
	lock, err := f.lockSubscription(session.Ctx, name)
	if err != nil {
		return err
	}
	if lock == nil {
		return fmt.Errorf("subscription %s is running; stop it first", name)
	}
	lock.Release()
	return session.Subscriptions().Drop(name)
}
