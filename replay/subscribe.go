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
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/follow"
	"github.com/refold/refold/replay/internal/live"
)

// Subscription is a side effect, such as sending mail, that follows history.
//
// It does not pass a record whose kind its build lacks, since a later build may want that one. It shows an error,
// and leaves the lock to a build that has the kind, unless Options.RetiredKinds lists it. With capability.ListedIn
// it goes only as far as the listing has, and waits while that is stale. So does Store.Follow. Store.Copy copies
// positions and the records passed over, and the bus's export does not.
//
// With Batch, up to that many records that were read before an erasure may be delivered after it. If a batch of
// HandleInTx fails, its records are handled again one by one, and only those failures count. On PostgreSQL, a
// process that loses its connection loses the subscription's lock, and may still be finishing its batch as the
// next process starts.
//
// MaxFailures cannot tell a poison record from an outage, in which it passes over every record. A record that is
// passed over while its batch is in flight may be delivered all the same, and then leaves the list. A process of
// the second release neither passes over nor retries.
type Subscription struct {
	// Name identifies it in the store, which keeps its position.
	Name string
	// Query picks its records. Its After says where a new subscription starts, so with
	// none it gets all of history. It cannot have a Limit or be Descending.
	Query capability.Query
	// Handle is given each record, outside any transaction. After an error or a panic it
	// is given the same one again, and no later one meanwhile.
	Handle func(context.Context, capability.Record) error
	// Backoff says how long to wait after so many failures in a row. Nil starts at about
	// 100 ms, and doubles up to a minute.
	Backoff func(failures int) time.Duration
	// HandleInTx takes the place of Handle. It runs as the function of a [Store.Write] does, in the
	// transaction that moves the position. So what it appends or writes there happens exactly
	// once, though it may be called again for a record whose transaction did not commit.
	HandleInTx func(context.Context, *Tx, capability.Record) error
	// Batch, if above 1, stores the position only after so many records, and on catching up. That
	// many may then come again after a kill. With HandleInTx, up to that many share a transaction.
	Batch int
	// MaxFailures, unless zero, passes over a record after so many failures in a row, as
	// [Store.PassOver] does.
	MaxFailures int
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
	opened := follow.Subscription{
		Name:        subscription.Name,
		Query:       openQuery(subscription.Query),
		Backoff:     subscription.backoff,
		Batch:       max(1, subscription.Batch),
		MaxFailures: subscription.MaxFailures,
	}
	if subscription.Handle != nil {
		opened.Handle = func(ctx context.Context, r history.Record) error { return subscription.Handle(ctx, publicRecord(r)) }
	} else {
		opened.HandleInTx = func(ctx context.Context, w *live.Writer, r history.Record) error {
			return s.withTx(w, func(tx *Tx) error { return subscription.HandleInTx(ctx, tx, publicRecord(r)) })
		}
	}
	return s.publicError(s.feed.Subscribe(ctx, opened))
}

// PassOver has one subscription go on without some records that it has yet to get past or, given
// none, without the one that it is failing on. It returns their seqs. Projections and other
// subscriptions are not affected. [Store.Status] lists such records until they have been retried.
func (s *Store) PassOver(ctx context.Context, subscription string, seqs ...int64) (passed []int64, err error) {
	err = s.transact(ctx, backend.Write, func(session *catalog.Session) (err error) {
		passed, err = follow.PassOver(session, subscription, seqs)
		return err
	})
	return passed, err
}

// Retry asks a subscription to try again some records that it passed over or, given none, all of
// them. It returns their seqs, and does not wait. Whichever process runs the subscription gives each one
// try, out of its order. A record that fails again stays listed.
func (s *Store) Retry(ctx context.Context, subscription string, seqs ...int64) (asked []int64, err error) {
	err = s.transact(ctx, backend.Write, func(session *catalog.Session) (err error) {
		asked, err = follow.Retry(session, subscription, seqs)
		return err
	})
	return asked, err
}

func (s Subscription) check() error {
	if s.Handle == nil && s.HandleInTx == nil {
		return errors.New("it has no Handle")
	}
	if s.Handle != nil && s.HandleInTx != nil {
		return errors.New("it has both Handle and HandleInTx; set one")
	}
	if s.Batch < 0 || s.MaxFailures < 0 {
		return errors.New("its Batch and its MaxFailures cannot be negative")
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
