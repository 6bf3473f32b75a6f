package replay_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refold/refold/typedtable"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// These tests are of features at work together. The simulation tries far more of that, and checks less of what is said.

// refusing is the stock, which fails on one item. It counts the calls of its handler.
func refusing(code, sku string, calls *atomic.Int64) *projection.Projection {
	return stock(projection.Stamp{Code: code}, 1, func(i item) error {
		calls.Add(1)
		if i.SKU == sku {
			return errors.New("we do not stock " + sku)
		}
		return nil
	})
}

func TestAStoppedProjectionBlocksNoUpkeep(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		picky, _ := watcher("picky", "a", "gun")
		store := db.Open(deferring(shop, picky))
		appendAll(t, store, add("a", secret, 1), add("a", "gun", 1), add("a", "pen", 1))
		Refused(t, store.CatchUp(ctx), "record 2")
		stopped := func(store *replay.Store, warnings []string) {
			t.Helper()
			Refused(t, errors.New(strings.Join(warnings, "\n")), "projection picky was rebuilt only up to", "record 2 (added)")
			Equal(t, states(store), []string{"orders current", "stock current", "stock@deferred behind", "picky stopped"})
			Clean(t, store)
		}
		db.Exec("DELETE FROM lines; DELETE FROM picky")
		stopped(store, Must(store.Rebuild(ctx, options)).Warnings)
		stopped(store, Must(store.Erase(ctx, erasing(1))).Warnings)
		copied := SQLite(t)
		warnings := Must(store.Copy(ctx, copied.Target, replay.CopyOptions{})).Warnings
		stopped(copied.Open(deferring(shop, picky)), warnings)
		Equal(t, Must(store.Explain(ctx, replay.ExplainOptions{Table: "picky", Key: []string{"1"}})).Through, 1)

		options.IfStale = true
		next := db.Open(deferring(build(2, "b", 10), picky), leave)
		stopped(next, Must(next.Rebuild(ctx, options)).Warnings)
		Equal(t, db.Rows("SELECT seq, count FROM picky"), []string{"1|10"})
	})
}

func TestARecordThatCannotBeReadStopsOnlyItsReaders(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		appendAll(t, db.Open(withOldKinds(shopWith())), open("a"), addDozen("a", "pen"), addDozen("a", "error"), open("b"))
		both := deferring(shopWith(), orders, stock(projection.Stamp{}, 1, nil))
		store := db.Open(withOldKinds(both, dozenToItem("a", 12)), leave)
		Must(store.Rebuild(ctx, options))
		Equal(t, states(store), []string{"orders current", "stock stopped"})
		Equal(t, db.Rows(counts), []string{"a|pen|12"})
	})
}

func TestAReadersUnreadableRecordIsNotBlamedOnWhatItConsults(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		openers := projection.New("openers", projection.Stamp{}, func(p *projection.Plan) {
			id, state := projection.Read(p, orderOf), projection.Keep(p, openings)
			p.On(opened, func(h capability.Header) error { state.Put(opening{id.Row().ID, h.Seq}); return nil })
		})
		reader := projection.New("reader", projection.Stamp{}, func(p *projection.Plan) {
			projection.Consult(p, openings)
			p.On(added, func(capability.Header) error { return nil })
		})
		appendAll(t, db.Open(withOldKinds(shopWith())), open("a"), addDozen("a", "error"), open("b"))
		store := db.Open(withOldKinds(deferring(shopWith(), openers, reader), dozenToItem("a", 12)))
		Refused(t, store.CatchUp(ctx), "no such thing")
		Equal(t, states(store), []string{"openers current", "reader stopped"})
		Must(store.Erase(ctx, replay.EraseOptions{Parts: map[int64][]capability.Part{1: {orderOf.With(order{"x"})}}, Reason: "asked"}))
		Equal(t, states(store), []string{"openers current", "reader stopped"})
	})
}

func TestAnErasureDoesNotBreakADeferredProjection(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(deferring(shopWith(), refusing("a", "gone", new(atomic.Int64))))
		appendAll(t, store, add("a", secret, 1))
		Check(t, store.CatchUp(ctx))
		Refused(t, Err(store.Erase(ctx, erasing(1))), "we do not stock gone")
		Equal(t, db.Rows("SELECT sku FROM shop_item"), []string{secret})
	})
}

func TestNoFailureQuotesAValueAfterItsErasure(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		schema := deferring(shopWith(), refusing("a", secret, new(atomic.Int64)))
		eraser := db.Open(schema, replay.Options{Timeout: -1})
		var seq int64
		erase := func() error { return Err(eraser.Erase(ctx, erasing(seq))) }
		const notes = "SELECT fingerprint FROM refold_positions WHERE projection LIKE 'failure%'"
		erased := false
		atEachStatement(db, schema, func() { erased = erase() == nil }, func(store *replay.Store) {
			erased = false
			seq = Must(eraser.Append(ctx, add("a", secret, 1)))
			err := store.CatchUp(ctx)
			if !erased {
				Refused(t, err, secret)
				Check(t, erase())
			}
			Equal(t, db.Rows(notes), nil)
		})

		seq = Must(eraser.Append(ctx, add("a", secret, 1)))
		running, stop := context.WithCancel(ctx)
		Is(t, eraser.Subscribe(running, replay.Subscription{
			Name:    "mail",
			Handle:  func(context.Context, capability.Record) error { return errors.New("cannot send " + secret) },
			Backoff: func(int) time.Duration { stop(); return time.Minute },
		}), context.Canceled)
		Equal(t, len(db.Rows(notes)), 1)
		Check(t, erase())
		Equal(t, db.Rows(notes), nil)
	})
}

func TestAnErasureReachesReadersAndTheirTwins(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		stock := stock(projection.Stamp{}, 1, nil)
		store := db.Open(shopWith(stock, closing))
		appendAll(t, store, add("a", secret, 1))
		appendAll(t, db.Open(shopWith(stock)), open("a"))
		Check(t, store.CatchUp(ctx))
		Must(store.Erase(ctx, erasing(1)))
		Equal(t, db.Rows("SELECT order_id FROM openings UNION ALL SELECT sku FROM "+db.Tables("refold_private")[0]), []string{"gone", "gone"})
		Clean(t, store)
	})
}

func TestARollingDeployReplaysAReaderOnceForEachBuild(t *testing.T) {
	for _, deferred := range []bool{false, true} {
		Each(t, func(t *testing.T, db DB) {
			var calls atomic.Int64
			deploy := func(code string) *replay.Store {
				seen, _ := watcher("seen", code, "")
				schema := shopWith(refusing("a", "", &calls), seen)
				if deferred {
					schema.Deferred = append(schema.Deferred, seen)
				}
				return db.Open(schema, beside)
			}
			old := deploy("old")
			fill(t, old, 50)
			Check(t, old.CatchUp(ctx))
			builds := []*replay.Store{old, deploy("new")}
			for i := range 14 {
				if i == 4 {
					calls.Store(0)
				}
				appendAll(t, builds[i%2], add("o0", "pen", 1))
				Check(t, builds[i%2].CatchUp(ctx))
			}
			folds := int64(1)
			if db.Postgres && deferred {
				folds = 2 // A batch is folded once more, to gather its reads.
			}
			Equal(t, calls.Load() <= (1+3*folds)*10, true) // Each of ten records goes to the stock, and to at most three twins.
			Clean(t, builds[0])
			Clean(t, builds[1])
		})
	}
}

func TestAnInlineProjectionThatCannotCatchUpIsShownAsStopped(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var calls atomic.Int64
		store := db.Open(shopWith(refusing("a", "gun", &calls), orders))
		appendAll(t, db.Open(shopWith()), add("a", "pen", 1), add("a", "gun", 1), open("a"))
		Equal(t, As[*capability.RecordError](t, store.KeepUp(ctx)).Seq, 2)
		Equal(t, states(store), []string{"stock stopped", "orders current"})
		Refused(t, store.WaitFor(ctx, "stock", 2), "has stopped", "we do not stock gun")
		Equal(t, As[*capability.RecordError](t, Err(store.Append(ctx, open("b")))).Seq, 2)

		calls.Store(0)
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}, Only: []string{"orders"}}))
		appendAll(t, store, add("a", "pen", 1))
		Equal(t, calls.Load(), 1)
		Clean(t, store)
	})
}

func TestARebuildThatFailsIsNotRepeatedAtEachCall(t *testing.T) {
	for _, deferred := range []bool{false, true} {
		Each(t, func(t *testing.T, db DB) {
			appendAll(t, db.Open(shopWith()), add("a", "pen", 1), add("a", "gun", 1))
			var calls atomic.Int64
			schema := shopWith(orders, refusing("a", "gun", &calls))
			use := func(store *replay.Store) error { return Err(store.Append(ctx, open("a"))) }
			if deferred {
				schema.Deferred = schema.Projections[1:]
				use = func(store *replay.Store) error { return store.CatchUp(ctx) }
			}
			operator := db.Open(schema, leave)
			Must(operator.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
			store := db.Open(schema)
			Must(operator.Rebuild(ctx, replay.RebuildOptions{Unskip: []int64{2}, Only: []string{"orders"}}))
			calls.Store(0)
			for range 5 {
				Equal(t, As[*capability.RecordError](t, use(store)).Seq, 2)
			}
			Equal(t, calls.Load(), 2)
			Refused(t, errors.New(Must(store.Status(ctx)).Projections[1].Reason), "we do not stock gun")
			Must(operator.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}, Only: []string{"orders"}}))
			Check(t, use(store))
		})
	}
}

func TestACatchUpEndsWhenASkipHasLapsed(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	write("sold", annPaysTwo)
	write("sold", `'{"who'`)
	schema := adopt(log, capability.Payload[sale]("data"))
	schema.Deferred = schema.Projections
	store := db.Open(schema)
	Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
	db.Exec(`UPDATE events SET data = '{"w' WHERE pos = 2; DELETE FROM refold_positions WHERE projection <> ''`)
	limited, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	Equal(t, As[*capability.RecordError](t, store.CatchUp(limited)).Seq, 2)
}

func TestASubscriptionWaitsForAStaleListing(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		none := projection.New("orders", projection.Stamp{}, func(p *projection.Plan) { projection.Emit(p, openings) })
		appendAll(t, db.Open(shopWith(none)), open("a"), open("b"))
		var looks atomic.Int64
		store := db.Hooked(shopWith(orders), leave, func(string) error { looks.Add(1); return nil })
		var m mailer
		subscription := m.subscription("mail", 2)
		subscription.Query.Where = []capability.Match{capability.ListedIn(openings)}
		ended := make(chan error, 1)
		go func() { ended <- store.Subscribe(ctx, subscription) }()
		other := db.Open(shopWith(), leave)
		for looks.Store(0); looks.Load() < 100 && len(ended) == 0; { // Each commit has it look again.
			appendAll(t, other, add("a", "pen", 1))
		}
		Must(db.Open(shopWith(orders), leave).Rebuild(ctx, replay.RebuildOptions{}))
		Check(t, <-ended)
		Equal(t, m.seqs, []int64{1, 2})
	})
}

func TestUnskippingNamesTheSubscriptionsThatHavePassed(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"))
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
		var m mailer
		Check(t, store.Subscribe(ctx, m.subscription("early", 1)))
		Check(t, store.Subscribe(ctx, m.subscription("late", 2)))
		warnings := Must(store.Rebuild(ctx, replay.RebuildOptions{Unskip: []int64{1, 2}})).Warnings
		Equal(t, len(warnings), 1)
		Refused(t, errors.New(warnings[0]), "subscription late has gone past record 2,", "After 1")
	})
}

func TestASubscriberNeverMovesItsSuccessorBack(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		appendAll(t, store, open("a"), open("b"), open("c"), open("d"))
		m := mailer{fail: func(seq int64) error {
			if seq == 1 { // Its lock is lost, and another process gets this far.
				return db.TryExec("UPDATE refold_positions SET seq = 3 WHERE projection = 'subscription,mail'")
			}
			return nil
		}}
		Check(t, store.Subscribe(ctx, m.subscription("mail", 4)))
		Equal(t, m.seqs, []int64{1, 4})
	})
}

func TestKeptCopiesGoWithTheirBuilds(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		first := db.Open(build(1, "", 1), beside)
		fill(t, first, 1)
		for version := 2; version < 7; version++ {
			Check(t, db.Open(build(version, "", 1), beside).Close())
		}
		Equal(t, len(db.Tables("refold_kept")), 2) // The first build is running, and the fifth is for a rollback.
		Equal(t, states(first)[1], "stock current")
		idle, readOnly := db.Open(build(1, "", 1), besideAndIdle), db.Open(build(1, "", 1), replay.Options{SideBySide: true, ReadOnly: true})
		read := func() error {
			return readOnly.Read(ctx, func(s *replay.Snapshot) error { return ending(lines.Select(s, typedtable.Query{})) })
		}
		Check(t, first.Close())
		Must(db.Open(build(6, "", 1), beside).Rebuild(ctx, replay.RebuildOptions{}))
		Check(t, read())
		Check(t, idle.Close())
		db.Open(build(7, "", 1), beside)
		Equal(t, len(db.Tables("refold_kept")), 1)
		Equal(t, states(db.Open(build(6, "", 1), besideAndIdle))[1], "stock current")
		Refused(t, read(), "kept tables have expired")
		db.Open(build(1, "", 1), beside)
		Check(t, read())
	})
}

func TestTheOnlyCopyStaysThoughItsBuildCameLate(t *testing.T) {
	db := SQLite(t)
	later := db.Open(build(2, "", 1), beside)
	Check(t, db.Open(build(1, "", 1), beside).Close())
	Must(later.Rebuild(ctx, replay.RebuildOptions{}))
	Equal(t, len(db.Tables("refold_kept")), 1)
}

// atEachStatement calls try again and again. Each time, the store that it is given calls meddle before a later statement.
func atEachStatement(db DB, schema replay.Schema, meddle func(), try func(*replay.Store)) {
	var left atomic.Int64
	store := db.Hooked(schema, leave, func(string) error {
		if left.Add(-1) == 0 {
			meddle()
		}
		return nil
	})
	for n := int64(1); left.Load() <= 0; n++ {
		left.Store(n)
		try(store)
	}
}

func TestACatchUpDuringAComparisonIsNoDrift(t *testing.T) {
	db := SQLite(t)
	schema := deferring(shopWith(), stock(projection.Stamp{}, 1, nil))
	other := db.Open(schema)
	atEachStatement(db, schema, func() { Must(0, other.CatchUp(ctx)) }, func(store *replay.Store) {
		appendAll(t, other, add("a", "pen", 1))
		Clean(t, store)
	})
}

func TestAnOnlineRebuildRefusesAKeyThatIsRepeatedMeanwhile(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		operator := db.Open(shopWith(orders), leave)
		appendAll(t, operator, open("a"))
		other := db.Open(shopWith(), replay.Options{Timeout: -1})
		var repeat int64
		refusals := 0
		atEachStatement(db, shopWith(orders), func() { repeat, _ = other.Append(ctx, open("a")) }, func(store *replay.Store) {
			repeat = 0
			// With the first row gone, the table's own key cannot refuse the second.
			db.Exec("DELETE FROM openings; DELETE FROM refold_positions WHERE projection = 'orders'")
			appendAll(t, other, add("a", "pen", 1))
			report, err := store.Rebuild(ctx, replay.RebuildOptions{IfStale: true, Online: true})
			if err != nil {
				Equal(t, As[*capability.RecordError](t, err).Seq, repeat)
				refusals++
			} else if repeat != 0 && report.Head >= repeat {
				t.Fatalf("record %d repeats a key, and the rebuild went past it: %v", repeat, db.Rows("SELECT * FROM openings"))
			}
			if repeat != 0 {
				Must(operator.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{repeat}, IfStale: true}))
			}
		})
		Equal(t, refusals > 10, true)
	})
}

func TestARestoreIsNotBlockedByAStaleDeferredProjection(t *testing.T) {
	db, backup := SQLite(t), SQLite(t)
	store := db.Open(deferring(shopWith(), refusing("a", "", new(atomic.Int64))))
	appendAll(t, store, add("a", "gun", 1))
	Must(store.Copy(ctx, backup.Target, replay.CopyOptions{}))
	later := deferring(shopWith(), refusing("b", "gun", new(atomic.Int64)))
	report := Must(replay.Restore(ctx, db.Target, later, replay.RestoreOptions{From: backup.Target}))
	Refused(t, errors.New(strings.Join(report.Warnings, "\n")), "projection stock is stale")
}

func TestARestoreNamesASkipListOfTheSameLength(t *testing.T) {
	db, backup := SQLite(t), SQLite(t)
	store := db.Open(shop)
	appendAll(t, store, open("a"), open("b"))
	Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{1}}))
	Must(store.Copy(ctx, backup.Target, replay.CopyOptions{}))
	Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}, Unskip: []int64{1}}))
	report := Must(replay.Restore(ctx, db.Target, shop, replay.RestoreOptions{From: backup.Target}))
	Refused(t, errors.New(strings.Join(report.Warnings, "\n")), "the skip list is the copy's now")
}

func TestACopyEndsAtTheEarlierOfASeqAndATime(t *testing.T) {
	store := SQLite(t).Open(shop)
	appendAll(t, store, open("a"), open("b"))
	options := replay.CopyOptions{Until: new(int64(1)), UntilTime: time.Now().Add(time.Hour)}
	Equal(t, Must(store.Copy(ctx, SQLite(t).Target, options)).Head, 1)
}
