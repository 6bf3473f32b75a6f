package replay_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// mailer subscribes to opened orders, and keeps the seqs that it is given.
type mailer struct {
	mutex sync.Mutex
	seqs  []int64
	fail  func(seq int64) error
}

func (m *mailer) subscription(name string, through int64) replay.Subscription {
	return replay.Subscription{
		Name:    name,
		Query:   capability.Query{Kinds: []*capability.Kind{opened}, Through: through},
		Backoff: func(int) time.Duration { return time.Millisecond },
		Handle: func(_ context.Context, r capability.Record) error {
			if m.fail != nil {
				if err := m.fail(r.Seq); err != nil {
					return err
				}
			}
			m.mutex.Lock()
			defer m.mutex.Unlock()
			m.seqs = append(m.seqs, r.Seq)
			return nil
		},
	}
}

// start runs a subscription until stop is called.
func (m *mailer) start(t *testing.T, store *replay.Store, name string) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- store.Subscribe(running, m.subscription(name, 0)) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Is(t, <-ended, context.Canceled)
	})
	t.Cleanup(stop)
	return stop
}

func awaitSubscription(t *testing.T, store *replay.Store, want replay.SubscriptionStatus) {
	t.Helper()
	Eventually(t, "the subscription gets to "+want.Error, func() bool {
		return slices.Contains(Must(store.Status(ctx)).Subscriptions, want)
	})
}

func TestASubscriberGetsEachRecordInOrder(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 2)
		var m mailer
		stopFirst := m.start(t, store, "mail")
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 6})
		stopSecond, stopThird := m.start(t, store, "mail"), m.start(t, db.Open(shop), "mail")
		Must(store.Rebuild(ctx, replay.RebuildOptions{}))
		appendAll(t, store, open("a"))
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 7})
		Refused(t, store.Drop(ctx, "mail"), "is running")
		stopFirst()
		appendAll(t, store, open("b"))
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 8})
		stopSecond()
		stopThird()
		Equal(t, m.seqs, []int64{1, 4, 7, 8})

		backup := SQLite(t)
		backup.Target = filepath.Join(t.TempDir(), "copy.db")
		Must(store.Copy(ctx, backup.Target, replay.CopyOptions{}))
		Check(t, backup.Open(shop).Subscribe(ctx, m.subscription("mail", 8)))
		Check(t, store.Drop(ctx, "mail"))
		Check(t, store.Subscribe(ctx, m.subscription("mail", 4)))
		Equal(t, m.seqs, []int64{1, 4, 7, 8, 1, 4})
	})
}

func TestAFailingSubscriberTriesAgain(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"), open("d"))
		var mended atomic.Bool
		var other mailer
		m := mailer{fail: func(seq int64) error {
			if seq == 3 {
				panic("no such address")
			}
			if seq == 2 && !mended.Load() {
				return errors.New("the server is down")
			}
			return nil
		}}
		stop := m.start(t, store, "mail")
		other.start(t, store, "other")
		awaitSubscription(t, store, replay.SubscriptionStatus{"mail", 1, "record 2 (opened): the server is down"})
		awaitSubscription(t, store, replay.SubscriptionStatus{"other", 4, ""})
		mended.Store(true)
		awaitSubscription(t, store, replay.SubscriptionStatus{"mail", 2, "record 3 (opened): the subscriber panicked: no such address"})
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{3}}))
		awaitSubscription(t, store, replay.SubscriptionStatus{"mail", 4, ""})
		stop()
		Equal(t, m.seqs, []int64{1, 2, 4})
	})
}

func TestASubscriberResumesAfterLosingItsConnections(t *testing.T) {
	db := Postgres(t)
	store := db.Open(shop)
	var m mailer
	m.start(t, store, "one")
	stop := m.start(t, store, "two")
	appendAll(t, store, open("a"))
	for _, name := range []string{"one", "two"} {
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: name, Position: 1})
	}
	const ours = " FROM pg_stat_activity WHERE application_name = current_schema() AND pid <> pg_backend_pid()"
	Equal(t, db.Rows("SELECT count(*), count(backend_xmin)"+ours+" AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1)"), []string{"1|0"})
	db.Exec("SELECT pg_terminate_backend(pid, 5000)" + ours)
	store = db.Open(shop)
	appendAll(t, store, open("b"))
	for _, name := range []string{"one", "two"} {
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: name, Position: 2})
	}
	stop()
	Equal(t, m.seqs, []int64{1, 1, 2, 2})
}

func TestASubscriberLeavesAnUnknownKindToALaterBuild(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		older := db.Open(replay.Schema{Name: "shop", Kinds: []*capability.Kind{opened}})
		later := db.Open(shopWith())
		appendAll(t, later, open("a"), add("a", "pen", 1), open("b"))
		var m mailer
		stop := m.start(t, older, "mail")
		const lacks = "record 2 (added): the build that runs the subscription lacks this kind; run one that has it, or list it in RetiredKinds"
		awaitSubscription(t, later, replay.SubscriptionStatus{"mail", 1, lacks})
		Check(t, later.Subscribe(ctx, m.subscription("mail", 3)))
		stop()
		Equal(t, m.seqs, []int64{1, 3})
	})
}
