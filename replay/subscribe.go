package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
)

// Subscription is a side effect, such as sending mail, that follows history.
type Subscription struct {
	// Name identifies it in the store, which keeps its position.
	Name string
	// Query picks its records. Its After says where a new subscription starts, so with
	// none it gets all of history. It cannot have a Limit or be Descending.
	Query capability.Query
	// Handle is given each record, outside any transaction. After an error or a panic it
	// is given the same one again, for as long as it takes, and no later one meanwhile.
	Handle func(context.Context, capability.Record) error
	// Backoff says how long to wait after so many failures in a row. Nil starts at about
	// 100 ms, and doubles up to a minute.
	Backoff func(failures int) time.Duration
}

// Subscribe runs a subscription until ctx ends, or it passes its query's Through. It gives each
// record at least once and in order, and resumes after a restart. A record comes twice only if the
// process ended, or lost its connection, between handling it and noting that. No rebuild gives one.
//
// Any number of processes may call it with one name. One runs it, and the rest stand by.
// [Store.Status] shows its position and its last error, and [Store.Drop] forgets it.
func (s *Store) Subscribe(ctx context.Context, subscription Subscription) error {
	if err := errors.Join(subscription.check(), s.db.CheckWritable()); err != nil {
		return fmt.Errorf("subscription %q: %w", subscription.Name, err)
	}
	const standbyPoll = 200 * time.Millisecond
	for {
		done, err := s.subscribeIfFree(ctx, subscription)
		switch {
		case done:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isPassing(err) || errors.Is(err, errTakenOver):
			s.options.Logger.WarnContext(ctx, "a subscription will resume", "subscription", subscription.Name, "error", err)
		case err != nil:
			return err
		}
		if err := backend.Sleep(ctx, standbyPoll); err != nil {
			return err
		}
	}
}

func (s Subscription) check() error {
	if s.Handle == nil {
		return errors.New("it has no Handle")
	}
	if s.Query.Limit != 0 || s.Query.Descending {
		return errors.New("its query cannot have a Limit or be Descending")
	}
	return data.CheckLabel(s.Name)
}

func (s Subscription) backoff(failures int) time.Duration {
	if s.Backoff != nil {
		return s.Backoff(failures)
	}
	longest := min(100*time.Millisecond<<min(failures-1, 10), time.Minute)
	return longest - rand.N(longest/4)
}

func (s *Store) lockSubscription(ctx context.Context, name string) (backend.Lock, error) {
	return s.db.Backend.TryLock(ctx, s.schema.Name+" subscription "+name)
}

// subscribeIfFree runs a subscription unless another process has it. It reports whether that has
// passed its query's Through.
func (s *Store) subscribeIfFree(ctx context.Context, subscription Subscription) (done bool, err error) {
	lock, err := s.lockSubscription(ctx, subscription.Name)
	if lock == nil || err != nil {
		return false, err
	}
	defer lock.Release()
	sub := &subscriber{store: s, subscription: subscription, lock: lock}
	if err := s.transact(ctx, backend.Write, sub.resume); err != nil {
		return false, err
	}
	err = s.onChange(ctx, func() error { return sub.deliverAll(ctx) })
	return err == nil, err
}

// errTakenOver ends a subscriber that no longer has its subscription to itself.
var errTakenOver = errors.New("the subscription's lock was lost")

// subscriber is a subscription while this process runs it.
type subscriber struct {
	store        *Store
	subscription Subscription
	lock         backend.Lock

	// passed is how far it has got, and saved is what the store has been told of that, and when.
	passed, saved catalog.Position
	savedAt       time.Time
	unsaved       bool // a record has been delivered since
	failures      int  // in a row
}

// resume finds the subscription's position, or gives a new one its first.
func (sub *subscriber) resume(session *catalog.Session) error {
	if err := session.Evolve(); err != nil { // An adopted log may have no catalog yet.
		return err
	}
	stored, found := session.Subscription(sub.subscription.Name)
	if !found {
		stored.Position = catalog.Position{Seq: sub.subscription.Query.After}
	}
	sub.passed = catalog.Position{Seq: stored.Position.Seq, Fingerprint: stored.Position.Fingerprint}
	sub.saved = sub.passed
	if stored.Failure != nil {
		sub.failures = 1
	}
	return session.SaveSubscription(stored)
}

// deliverAll delivers the records up to the head.
func (sub *subscriber) deliverAll(ctx context.Context) error {
	if sub.unsaved { // The last try failed, and only one record may be in doubt at a time.
		if err := sub.save(ctx, nil); err != nil {
			return err
		}
	}
	f := sub.newFollower()
	err := sub.deliverPages(ctx, f)
	if err == nil {
		return sub.rest(ctx, f.done)
	}
	bad, unreadable := errors.AsType[*capability.RecordError](err)
	if !unreadable {
		return err
	}
	// A record that cannot be read spoils its page, but those before it are still delivered.
	f = sub.newFollower()
	f.query.Through = bad.Seq - 1
	if err := sub.deliverPages(ctx, f); err != nil {
		return err
	}
	return sub.fail(ctx, bad)
}

func (sub *subscriber) deliverPages(ctx context.Context, f *follower) error {
	for more := true; more; {
		var page []delivery
		err := sub.store.readSettled(ctx, sub.store.withSnapshot(func(snapshot *Snapshot) (err error) {
			page, more, err = readDeliveries(f, snapshot.view)
			return err
		}))
		if err != nil {
			return err
		}
		for _, d := range page {
			if err := sub.deliver(ctx, d); err != nil {
				return err
			}
		}
		if f.query.After != history.Start {
			sub.passed = catalog.Position{Seq: f.query.After, Fingerprint: f.mark}
		}
	}
	return nil
}

// newFollower marks only headers, since a stored fingerprint must outlast a change to the capabilities.
func (sub *subscriber) newFollower() *follower {
	f := newFollower(sub.subscription.Query)
	f.query.After = sub.passed.After()
	f.mark = sub.passed.Fingerprint
	return f
}

// delivery is a record, with the position that its subscriber has after it.
type delivery struct {
	record   capability.Record
	position catalog.Position
}

func readDeliveries(f *follower, v *view) (page []delivery, more bool, err error) {
	records, more, err := f.nextPage(v)
	for _, r := range records {
		mark, err := v.session.History().Fingerprint(f.marked, r.Seq)
		if err != nil {
			return nil, false, err
		}
		page = append(page, delivery{r, catalog.Position{Seq: r.Seq, Fingerprint: mark}})
	}
	return page, more, err
}

func (sub *subscriber) deliver(ctx context.Context, d delivery) error {
	if err := sub.lock.Check(); err != nil {
		return fmt.Errorf("%w: %s", errTakenOver, err.Error())
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := sub.handle(ctx, d.record); err != nil {
		return sub.fail(ctx, &capability.RecordError{Seq: d.record.Seq, Kind: d.record.Kind, Err: err})
	}
	sub.passed = d.position
	sub.unsaved = true
	// It is noted even if ctx has just ended, so that a clean stop repeats nothing.
	return sub.save(context.WithoutCancel(ctx), nil)
}

func (sub *subscriber) handle(ctx context.Context, r capability.Record) (err error) {
	ctx, end := sub.store.observer.Start(ctx, observe.Deliver)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the subscriber panicked: %v", value)
		}
		end(observe.Outcome{Err: err, Records: 1, Subject: observe.Subscription(sub.subscription.Name)})
	}()
	return sub.subscription.Handle(ctx, r)
}

// fail notes a failure, and waits. The record is then read again, in case it has been skipped.
func (sub *subscriber) fail(ctx context.Context, cause *capability.RecordError) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	sub.store.options.Logger.WarnContext(ctx, "a subscriber failed", "subscription", sub.subscription.Name, "error", cause)
	if err := sub.save(ctx, &catalog.Failure{Seq: cause.Seq, Message: cause.Error()}); err != nil {
		return err
	}
	if err := backend.Sleep(ctx, sub.subscription.backoff(sub.failures)); err != nil {
		return err
	}
	return lookAgain(0)
}

// rest notes how far the subscriber has looked past records that it does not want. It does so only
// now and then, or each append would cost a second commit.
func (sub *subscriber) rest(ctx context.Context, done bool) error {
	const pause = time.Second
	if wait := pause - time.Since(sub.savedAt); sub.passed != sub.saved && wait > 0 && !done {
		return lookAgain(wait)
	}
	if sub.passed != sub.saved {
		if err := sub.save(ctx, nil); err != nil {
			return err
		}
	}
	if done {
		return errEnough
	}
	return nil
}

// save stores the position, unless another process has moved it.
func (sub *subscriber) save(ctx context.Context, failure *catalog.Failure) error {
	err := sub.store.transact(ctx, backend.Write, func(session *catalog.Session) error {
		stored, _ := session.Subscription(sub.subscription.Name)
		if stored.Position.Seq != sub.saved.Seq && stored.Position.Seq != sub.passed.Seq {
			return errTakenOver
		}
		return session.SaveSubscription(catalog.Subscription{Name: stored.Name, Position: sub.passed, Failure: failure})
	})
	if err != nil {
		return err
	}
	sub.saved = sub.passed
	sub.unsaved = false
	sub.savedAt = time.Now()
	sub.failures++
	if failure == nil {
		sub.failures = 0
	}
	return nil
}
