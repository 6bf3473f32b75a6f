package replay_test

import (
	"context"
	"errors"
	"fmt"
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

func TestABatchStoresItsPositionSeldom(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 10)
		var stored []int64
		running, stop := context.WithCancel(ctx)
		m := mailer{fail: func(seq int64) error {
			stored = append(stored, Must(store.Status(ctx)).Subscriptions[0].Position)
			if seq == 16 {
				stop()
			}
			return nil
		}}
		batched := m.subscription("mail", 30)
		batched.Batch = 4
		Is(t, store.Subscribe(running, batched), context.Canceled)
		Check(t, store.Subscribe(ctx, batched))
		Equal(t, stored, []int64{0, 0, 0, 0, 10, 10, 16, 16, 16, 16}) // A clean stop repeats nothing.
	})
}

func TestASubscriberOnAServerGoesOnBesideTheWriteLock(t *testing.T) {
	store := Postgres(t).Open(shop)
	var m mailer
	Check(t, store.Subscribe(ctx, m.subscription("mail", Must(store.Append(ctx, open("a"))))))
	appendAll(t, store, open("b"), open("c"))
	locked := make(chan bool)
	m.fail = func(seq int64) error {
		if seq == 2 {
			locked <- true
			<-locked
		}
		return nil
	}
	m.start(t, store, "mail")
	<-locked
	Check(t, store.Write(ctx, func(*replay.Tx) error {
		locked <- true
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 3})
		return nil
	}))
}

func awaitPassed(t *testing.T, store *replay.Store, want ...replay.PassedRecord) {
	t.Helper()
	Eventually(t, fmt.Sprint("the list is ", want), func() bool { return slices.Equal(Must(store.Status(ctx)).PassedOver, want) })
}

func TestAPoisonRecordIsPassedOverAndTriedAgain(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"), open("d"), open("e"))
		var mended atomic.Bool
		var tries atomic.Int64
		m := mailer{fail: func(seq int64) error {
			if seq%2 == 0 && !mended.Load() {
				return fmt.Errorf("try %d", tries.Add(1))
			}
			return nil
		}}
		impatient := m.subscription("mail", 5)
		impatient.MaxFailures = 3
		Check(t, store.Subscribe(ctx, impatient))
		second, fourth := replay.PassedRecord{"mail", 2, "record 2 (opened): try 3", false}, replay.PassedRecord{"mail", 4, "record 4 (opened): try 6", false}
		awaitPassed(t, store, second, fourth)
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 5})
		var other mailer
		Check(t, store.Subscribe(ctx, other.subscription("other", 5)))
		Equal(t, [][]int64{m.seqs, other.seqs}, [][]int64{{1, 3, 5}, {1, 2, 3, 4, 5}})

		Refused(t, Err(store.Retry(ctx, "mail", 3)), "has not passed over record 3")
		Refused(t, Err(store.Retry(ctx, "male")), "no subscription named")
		Equal(t, Must(store.Retry(ctx, "mail", 4)), []int64{4})
		Equal(t, Must(store.Status(ctx)).PassedOver[1].Retrying, true)
		stop := m.start(t, store, "mail")
		fourth.Error = "record 4 (opened): try 7"
		awaitPassed(t, store, second, fourth)

		copied := SQLite(t)
		Must(store.Copy(ctx, copied.Target, replay.CopyOptions{Until: new(int64(3))}))
		awaitPassed(t, copied.Open(shop), replay.PassedRecord{Subscription: "mail", Seq: 2})
		Must(store.Erase(ctx, replay.EraseOptions{Parts: map[int64][]capability.Part{2: {orderOf.With(order{"x"})}}, Reason: "asked"}))
		awaitPassed(t, store, replay.PassedRecord{Subscription: "mail", Seq: 2}, replay.PassedRecord{Subscription: "mail", Seq: 4})

		mended.Store(true)
		Equal(t, Must(store.Retry(ctx, "mail")), []int64{2, 4})
		awaitPassed(t, store)
		stop()
		Equal(t, m.seqs, []int64{1, 3, 5, 2, 4})
	})
}

func TestAnOperatorPassesOverARecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"), open("d"))
		m := mailer{fail: func(seq int64) error {
			if seq == 2 {
				return errors.New("no")
			}
			return nil
		}}
		patient := m.subscription("mail", 4)
		patient.Backoff = func(int) time.Duration { return time.Hour }
		ended := make(chan error)
		go func() { ended <- store.Subscribe(ctx, patient) }()
		awaitSubscription(t, store, replay.SubscriptionStatus{"mail", 1, "record 2 (opened): no"})
		Refused(t, Err(store.PassOver(ctx, "mail", 1)), "past record 1 already")
		Refused(t, Err(store.PassOver(ctx, "mail", 9)), "no record 9")
		Must(store.PassOver(ctx, "mail", 4))
		Equal(t, Must(store.PassOver(ctx, "mail")), []int64{2})
		Check(t, <-ended)
		Equal(t, m.seqs, []int64{1, 3})
		awaitSubscription(t, store, replay.SubscriptionStatus{Name: "mail", Position: 4})
		awaitPassed(t, store, replay.PassedRecord{"mail", 2, "record 2 (opened): no", false}, replay.PassedRecord{Subscription: "mail", Seq: 4})
		Refused(t, Err(store.PassOver(ctx, "mail")), "is not failing")
		Check(t, store.Drop(ctx, "mail"))
		Equal(t, db.Rows("SELECT projection FROM refold_positions WHERE projection LIKE '%mail'"), nil)
	})
}

func TestManyPassedRecordsCostOtherTransactionsLittle(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shop)
	fill(t, store, 30)
	m := mailer{fail: func(int64) error { return errors.New("down") }}
	hasty := m.subscription("mail", 90)
	hasty.MaxFailures = 1
	Check(t, store.Subscribe(ctx, hasty))
	passed := Must(store.Status(ctx)).PassedOver
	Equal(t, []any{len(passed), passed[19].Error, passed[20].Error}, []any{30, "", "record 61 (opened): down"})
	Equal(t, db.Rows("SELECT count(*) FROM refold_positions WHERE history = 'shop'"), []string{"14"})
}

// Whichever statement fails, and whoever else runs it, each order gets its gift once.
func TestAProcessManagerActsExactlyOnce(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var statements atomic.Int64
		statements.Store(-1000)
		store := db.Hooked(shop, replay.Options{}, func(string) error {
			if n := statements.Add(1); n > 0 && n%53 == 0 {
				return replay.ErrUnavailable
			}
			return nil
		})
		sound := db.Open(shop)
		fill(t, sound, 30)
		statements.Store(0)
		refuses := true
		gifts := replay.Subscription{Name: "gifts", Query: capability.Query{Kinds: []*capability.Kind{opened}, Through: 90}, Batch: 3, MaxFailures: 5}
		gifts.Backoff = func(int) time.Duration { return 0 }
		gifts.HandleInTx = func(_ context.Context, tx *replay.Tx, r capability.Record) error {
			id, _ := orderOf.Of(r)
			_, err := tx.Append(add(id.ID, "gift", 1))
			if err == nil && id.ID == "o7" && refuses {
				_, err = tx.Append(open("o7")) // This duplicate shows only once the handler has returned.
			}
			return err
		}
		Check(t, store.Subscribe(ctx, gifts))
		const given = "SELECT count(*), max(count) FROM lines WHERE sku = 'gift'"
		Equal(t, db.Rows(given), []string{"29|1"})
		Equal(t, Must(sound.Retry(ctx, "gifts")), []int64{22})
		refuses = false
		Check(t, store.Subscribe(ctx, gifts))
		Equal(t, db.Rows(given), []string{"30|1"})
		Clean(t, sound)
	})
}

func TestARecordThatWasPassedOverTooLateIsNotListed(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"), open("d"), open("e"))
		m := mailer{fail: func(seq int64) error {
			if seq == 2 {
				Equal(t, Must(store.PassOver(ctx, "mail", 5, 1, 3, 1)), []int64{1, 3, 5})
			}
			return nil
		}}
		batched := m.subscription("mail", 5)
		batched.Batch = 3
		Check(t, store.Subscribe(ctx, batched))
		Equal(t, m.seqs, []int64{1, 2, 3, 4})
		awaitPassed(t, store, replay.PassedRecord{Subscription: "mail", Seq: 5})
	})
}
