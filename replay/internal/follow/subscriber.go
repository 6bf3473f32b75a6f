package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
)

// This file is a subscriber's loop: it reads pages of records, and keeps the position.

// errLockLost ends a subscriber that no longer has its subscription to itself.
var errLockLost = errors.New("the subscription's lock was lost")

var errUnknownKind = errors.New("the build that runs the subscription lacks this kind; run one that has it, or list it in RetiredKinds")

// subscriber is a subscription while this process runs it.
type subscriber struct {
	feed         *Feed
	subscription Subscription
	lock         backend.Lock

	// reached is how far it has got, and saved is what the store has been told of that, and when.
	reached, saved catalog.Position
	savedAt        time.Time
	unsaved        []int64 // the records that have been delivered since
	// failure is the one that the store has a note of, or nil.
	failure *catalog.Failure

	// generation is the catalog's when the page was read. Once outdated, its records may have been erased.
	generation int64
	outdated   bool
	// passes has the records to pass over, and retries those to try again, as of that generation.
	passes  map[int64]bool
	retries []catalog.Passed
}

// resume finds the subscription's position, or gives a new one its first.
func (sub *subscriber) resume(session *catalog.Session) (err error) {
	if err := session.Evolve(); err != nil { // An adopted log may have no catalog yet.
		return err
	}
	name := sub.subscription.Name
	stored, found := session.Subscriptions().Position(name)
	if after := sub.subscription.Query.After; !found && after != history.Start {
		stored.Seq = after
	}
	sub.reached = catalog.Position{Seq: stored.Seq, Fingerprint: stored.Fingerprint}
	sub.saved = sub.reached
	if !found {
		return session.Subscriptions().Start(name, sub.reached)
	}
	sub.failure, err = session.Subscriptions().Failure(name)
	return err
}

// deliverAll delivers the records up to the head.
func (sub *subscriber) deliverAll(ctx context.Context) (Next, error) {
	if err := sub.saveIfFull(ctx); err != nil { // The last try may have failed.
		return Next{}, err
	}
	before := sub.reached.Seq
	f := sub.newFollower()
	finished, err := sub.deliverPages(ctx, f)
	bad, unreadable := errors.AsType[unreadableError](err)
	if unreadable {
		// A record that cannot be read spoils its page, but those before it are still delivered.
		f = sub.newFollower()
		f.query.Through = bad.Seq - 1
		finished, err = sub.deliverPages(ctx, f)
	}
	switch {
	case err != nil:
		return Next{}, err
	case !finished:
		return Next{Again: true}, nil
	case unreadable:
		return Next{Again: true}, sub.fail(ctx, bad.RecordError)
	}
	next, err := sub.saveIfDue(ctx, f.done)
	if sub.hasRetryDue() {
		return Next{Again: true}, err
	}
	if sub.subscription.Batch > 1 {
		next.Rest = RestAfter(sub.reached.Seq - before)
	}
	return next, err
}

// deliverPages reads each page in a snapshot of its own, and delivers it outside that. It reports
// false if the records must be read again, from the last that was delivered.
func (sub *subscriber) deliverPages(ctx context.Context, f *follower) (finished bool, err error) {
	for more := true; more; {
		var page []delivery
		page, more, err = sub.readPage(ctx, f)
		if sub.hasRetryDue() {
			return false, sub.retryNext(ctx)
		}
		if err != nil {
			return false, err
		}
		page = slices.DeleteFunc(page, func(d delivery) bool { return sub.passes[d.position.Seq] })
		whole, err := sub.deliverPage(ctx, page)
		if err != nil {
			return false, err
		}
		if !whole {
			return false, nil
		}
		if f.query.After != history.Start {
			sub.reached = catalog.Position{Seq: f.query.After, Fingerprint: f.mark}
		}
	}
	return true, nil
}

// newFollower marks only headers, since a stored fingerprint must outlast a change to the capabilities.
func (sub *subscriber) newFollower() *follower {
	f := newFollower(sub.subscription.Query)
	f.query.After = sub.reached.After()
	f.mark = sub.reached.Fingerprint
	return f
}

// delivery is a record, with the position that its subscriber has after it.
type delivery struct {
	record   history.Record
	position catalog.Position
}

func (sub *subscriber) readPage(ctx context.Context, f *follower) (page []delivery, more bool, err error) {
	err = sub.feed.read(ctx, func(v *live.View) (err error) {
		if err := sub.refresh(v.Session); err != nil {
			return err
		}
		page, more, err = sub.readDeliveries(f, v)
		return err
	})
	if bad, isBad := errors.AsType[*history.RecordError](err); isBad {
		return nil, false, unreadableError{bad}
	}
	return page, more, err
}

// unreadableError is a record that a page cannot be read past. A write may meet other bad records, which are not the subscriber's.
type unreadableError struct{ *history.RecordError }

// refresh takes in what operators have asked, if the catalog has changed.
func (sub *subscriber) refresh(session *catalog.Session) error {
	sub.outdated = false
	if session.Generation() == sub.generation {
		return nil
	}
	list, err := session.PassedOver().Of(sub.subscription.Name)
	if err != nil {
		return err
	}
	sub.generation = session.Generation()
	sub.passes = map[int64]bool{}
	for _, p := range list {
		sub.passes[p.Seq] = true
	}
	sub.retries = slices.DeleteFunc(list, func(p catalog.Passed) bool { return !p.Retry })
	return nil
}

func (sub *subscriber) readDeliveries(f *follower, v *live.View) (page []delivery, more bool, err error) {
	// A later build may want a record whose kind this one lacks, so the position must not pass it.
	unknown, err := v.Session.Health().FirstUnknown(f.query.After, sub.feed.MayMatter)
	if err != nil {
		return nil, false, err
	}
	if unknown.Kind != "" && unknown.Seq <= f.query.Through {
		return nil, false, &history.RecordError{Seq: unknown.Seq, Kind: unknown.Kind, Err: errUnknownKind}
	}
	records, more, err := f.nextPage(v)
	for _, r := range records {
		position, err := positionAt(v.Session, r.Header.Seq)
		if err != nil {
			return nil, false, err
		}
		page = append(page, delivery{r, position})
	}
	return page, more, err
}

func positionAt(session *catalog.Session, seq int64) (catalog.Position, error) {
	mark, err := session.History().Fingerprint(nil, seq)
	return catalog.Position{Seq: seq, Fingerprint: mark}, err
}

// saveIfDue saves the position of a subscriber that has caught up. If it has only looked past records that
// it does not want, it does so just now and then, or each append would cost a second commit.
func (sub *subscriber) saveIfDue(ctx context.Context, done bool) (Next, error) {
	const pause = time.Second
	if sub.reached == sub.saved {
		return Next{Done: done}, nil
	}
	wait := pause - time.Since(sub.savedAt)
	if wait > 0 && !done && len(sub.unsaved) == 0 && sub.failure == nil {
		return Next{Again: true, After: wait}, nil
	}
	return Next{Done: done}, sub.save(ctx)
}

func (sub *subscriber) saveIfFull(ctx context.Context) error {
	if len(sub.unsaved) < sub.subscription.Batch {
		return nil
	}
	return sub.save(ctx)
}

// save stores the position, unless another process has moved it.
func (sub *subscriber) save(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	generation, err := sub.feed.DB.MoveSubscription(ctx, sub.progressTo(sub.reached))
	if err != nil {
		return err
	}
	sub.outdated = generation != sub.generation
	delivered := sub.unsaved
	sub.noteSaved(sub.reached)
	if !sub.outdated || len(delivered) == 0 {
		return nil
	}
	return sub.unlist(ctx, delivered)
}

// progressTo returns the step from the stored position to another.
func (sub *subscriber) progressTo(to catalog.Position) catalog.Progress {
	ends := sub.failure != nil && sub.failure.Seq <= to.Seq
	return catalog.Progress{Subscription: sub.subscription.Name, From: sub.saved, To: to, EndsFailure: ends}
}

// noteSaved is told once the step to a position has been committed.
func (sub *subscriber) noteSaved(to catalog.Position) {
	if sub.progressTo(to).EndsFailure {
		sub.failure = nil
	}
	sub.reached = to
	sub.saved = to
	sub.unsaved = nil
	sub.savedAt = time.Now()
}
