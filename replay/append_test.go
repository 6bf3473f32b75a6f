package replay_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// answer is what one of several callers was told.
type answer struct {
	seq      int64
	err      error
	panicked bool
}

type appendCall func(context.Context) (int64, error)

func appending(store *replay.Store, conflicts []capability.Query, records ...capability.Record) appendCall {
	return func(ctx context.Context) (int64, error) { return store.AppendUnless(ctx, conflicts, records...) }
}

// together makes some calls, which are all in the store's queue, in order, before the first has the lock.
func together(t *testing.T, store *replay.Store, calls ...appendCall) []answer {
	t.Helper()
	answers := make([]answer, len(calls))
	var running sync.WaitGroup
	Check(t, store.Write(ctx, func(*replay.Tx) error {
		for i, call := range calls {
			queued := Waiting(ctx)
			running.Go(func() {
				defer func() { answers[i].panicked = recover() != nil }()
				answers[i].seq, answers[i].err = call(queued)
			})
			<-queued.Asked
		}
		return nil
	}))
	running.Wait()
	return answers
}

func countOf(statements []string, part string) int {
	return len(slices.DeleteFunc(slices.Clone(statements), func(sql string) bool { return !strings.Contains(sql, part) }))
}

func TestConcurrentAppendsShareATransactionAndItsReads(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var log Log
		store := db.Hooked(shop, replay.Options{}, log.Add)
		fill(t, store, 20)
		var calls []appendCall
		for i := range 40 {
			calls = append(calls, appending(store, nil, add(fmt.Sprint("o", i%30), "pen", 1)))
		}
		log.Take()
		for i, got := range together(t, store, append(calls, appending(store, nil, cancel("o3")))...) {
			Equal(t, []any{got.seq, got.err}, []any{int64(61 + i), nil})
		}
		statements := log.Take()
		Equal(t, countOf(statements, "COMMIT")-countOf(statements, "READ COMMITTED"), 2) // One is the Write's.
		if db.Postgres {
			Equal(t, countOf(statements, `FROM "lines" t`), 2) // by key, and by order
		}
		Clean(t, store)
	})
}

// explosive panics as it is stored.
type explosive struct{ Armed bool }

func (e explosive) MarshalText() ([]byte, error) {
	if e.Armed {
		panic("bang")
	}
	return []byte("safe"), nil
}

func (*explosive) UnmarshalText([]byte) error { return nil }

func TestEachMemberOfAGroupGetsItsOwnAnswer(t *testing.T) {
	type charge struct {
		Fuse explosive `db:"fuse,text"`
	}
	chargeOf := capability.New[charge]("charge")
	charged := capability.NewKind("charged", chargeOf)
	Each(t, func(t *testing.T, db DB) {
		leaving, leave := context.WithCancel(ctx)
		schema := shopWith(orders, stock(projection.Stamp{}, 1, func(i item) error {
			switch i.SKU {
			case "gun":
				panic("not that")
			case "hat":
				leave()
			}
			return nil
		}))
		schema.Kinds = append(schema.Kinds, charged)
		store := db.Open(schema)
		fill(t, store, 1)
		db.Exec("CREATE UNIQUE INDEX one_of_each ON lines (count) WHERE count > 50")
		got := together(t, store,
			appending(store, nil, open("a"), add("a", "pen", 99)),
			appending(store, nil, add("b", "pen", 1), add("b", "gun", 1)),
			appending(store, nil, open("o0")),
			appending(store, nil, cancel("b")),
			appending(store, nil, charged.New(chargeOf.With(charge{explosive{true}}))),
			func(queued context.Context) (int64, error) {
				return store.Append(Ending(queued, leaving), add("c", "hat", 1))
			},
			appending(store, nil, added.New(orderOf.With(order{"d"}))),
			appending(store, nil, add("e", "pen", 77), add("e", "ink", 77)),
			appending(store, nil, open("f")),
			appending(store, []capability.Query{{Limit: -1}}, open("g")),
		)
		Refused(t, got[1].err, "not that")
		Is(t, got[2].err, replay.ErrDuplicateKey)
		Refused(t, got[3].err, "the order has no lines")
		Equal(t, got[4].panicked, true)
		Refused(t, got[6].err, "requires a row")
		Equal(t, strings.Contains(strings.ToLower(got[7].err.Error()), "unique"), true)
		Refused(t, got[9].err, "negative")
		Check(t, errors.Join(got[0].err, got[8].err))

		// The members go again in any order, so the one that was cancelled may be in a group that commits.
		seqs, rows := []int64{1, 2, 3, got[0].seq - 1, got[0].seq, got[8].seq}, []string{"a|pen|99", "o0|ink|2", "o0|pen|1"}
		if got[5].err == nil {
			seqs, rows = append(seqs, got[5].seq), slices.Insert(rows, 1, "c|hat|1")
		} else {
			Is(t, got[5].err, context.Canceled)
		}
		Equal(t, db.Rows(counts), rows)
		Equal(t, seqsOf(store, capability.Query{}), slices.Sorted(slices.Values(seqs)))
		Clean(t, store)
	})
}

func TestNoOneIsRefusedForARecordThatIsNotAppended(t *testing.T) {
	leaving, leave := context.WithCancel(ctx)
	store := SQLite(t).Open(shopWith(stock(projection.Stamp{}, 1, func(i item) error {
		if i.SKU == "hat" {
			leave()
		}
		return nil
	})))
	fill(t, store, 1)
	got := together(t, store,
		appending(store, nil, open("a")),
		func(queued context.Context) (int64, error) {
			return store.Append(Ending(queued, leaving), cancel("o0"))
		},
		appending(store, nil, add("b", "hat", 1), cancel("o0")))
	Check(t, got[1].err) // It gave up too late, and is told so.
	Refused(t, got[2].err, "the order has no lines")
}

func TestNoMemberIsAcknowledgedBeforeTheCommit(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var commits atomic.Int64
		broken := errors.New("no commit")
		store := db.Hooked(shop, replay.Options{}, func(sql string) error {
			if sql == "COMMIT" && commits.Add(-1) < -100 {
				return broken
			}
			return nil
		})
		commits.Store(-99)
		for _, got := range together(t, store, appending(store, nil, open("a")), appending(store, nil, open("b")), appending(store, nil, open("c"))) {
			Is(t, got.err, broken)
		}
		Equal(t, seqsOf(store, capability.Query{}), nil)
	})
}

func TestAQueuedAppendCanGiveUp(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop, replay.Options{Timeout: time.Minute})
		var running sync.WaitGroup
		Check(t, store.Write(ctx, func(*replay.Tx) error {
			// The first leads, and the others wait for it.
			leaving, leave := context.WithCancel(ctx)
			left := make(chan error)
			for i, gives := range []bool{true, false, true} {
				queued := Waiting(ctx)
				if gives {
					go func() { left <- Err(store.Append(Ending(queued, leaving), open(fmt.Sprint(i)))) }()
				} else {
					running.Go(func() { Must(store.Append(queued, open("patient"))) })
				}
				<-queued.Asked
			}
			leave()
			Is(t, <-left, context.Canceled)
			Is(t, <-left, context.Canceled)
			return nil
		}))
		running.Wait()
		Equal(t, db.Rows("SELECT order_id FROM openings"), []string{"patient"})

		hasty := db.Open(shop, replay.Options{Timeout: 20 * time.Millisecond})
		Check(t, store.Write(ctx, func(*replay.Tx) error {
			for i := range 5 {
				running.Go(func() { Is(t, Err(hasty.Append(ctx, open(fmt.Sprint(i)))), replay.ErrLocked) })
			}
			running.Wait()
			return nil
		}))
	})
}

func TestAMemberThatLeavesAStuckGroupTakesNoOneWithIt(t *testing.T) {
	db := Postgres(t)
	store := db.Open(shop)
	fill(t, store, 2)
	owner := db.Connect()
	defer owner.Close()
	holder := Must(owner.BeginTx(ctx, nil))
	defer holder.Rollback() //nolint:errcheck // It wrote nothing.
	Must(holder.Exec("SELECT FROM lines WHERE order_id = 'o0' FOR UPDATE"))
	leaving, leave := context.WithCancel(ctx)
	go func() {
		for len(db.Rows("SELECT 1 FROM pg_stat_activity WHERE application_name = current_schema() AND wait_event_type = 'Lock'")) == 0 {
			time.Sleep(time.Millisecond)
		}
		leave()
	}()
	got := together(t, store, appending(store, nil, add("o1", "pen", 1)), func(queued context.Context) (int64, error) {
		return store.Append(Ending(queued, leaving), add("o0", "pen", 1))
	})
	Check(t, got[0].err)
	Is(t, got[1].err, context.Canceled)
	Equal(t, db.Rows("SELECT count FROM lines WHERE sku = 'pen' ORDER BY order_id"), []string{"1", "2"})
}

func about(id string, after int64) []capability.Query {
	return []capability.Query{{After: after, Where: []capability.Match{orderOf.Where(typedtable.Eq("id", id))}}}
}

func TestAConflictRefusesEveryRecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 2)
		_, err := store.AppendUnless(ctx, append(about("new", 0), about("o0", 2)...), open("new"), add("o0", "pen", 1))
		Is(t, err, replay.ErrConflict)
		Refused(t, err, "record 3 (added)")
		Equal(t, Must(store.AppendUnless(ctx, about("o0", 3), open("new"), add("o0", "pen", 1))), 8)
		Is(t, Err(store.AppendUnless(ctx, about("o0", 3))), replay.ErrConflict)
		Equal(t, Must(store.AppendUnless(ctx, about("o0", 8))), 0)
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{8}}))
		Equal(t, Must(store.AppendUnless(ctx, about("o0", 3), open("later"))), 9)
		Refused(t, Err(store.AppendUnless(ctx, []capability.Query{{Where: []capability.Match{orderOf.Where(typedtable.Eq("di", 1))}}})), `no column "di"`)
		Clean(t, store)
	})
}

// Whatever order a group gives its members, each must win just if its queries pick nothing at its place in history.
func TestAConditionSeesTheEarlierMembersOfItsGroup(t *testing.T) {
	oldAdded := capability.NewKind("old added", orderOf)
	schema := shop
	schema.Kinds = append(slices.Clone(schema.Kinds), oldAdded)
	schema.Upcasters = []*projection.Upcaster{projection.Upcast(oldAdded, added, projection.Stamp{}, func(old capability.Record) ([]capability.Part, error) {
		id, _ := orderOf.Of(old)
		return []capability.Part{orderOf.With(id), itemOf.With(item{SKU: "ink", Count: 2})}, nil
	})}
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(schema)
		random := rand.New(rand.NewPCG(1, 2))
		id := func() string { return fmt.Sprint("o", random.IntN(12)) }
		won, lost := 0, 0
		for round := range 12 {
			head := Must(store.Status(ctx)).Head
			var calls []appendCall
			var queries []capability.Query
			for i := range 12 {
				q := []capability.Query{
					about(id(), 0)[0],
					{Kinds: []*capability.Kind{opened}},
					{Kinds: []*capability.Kind{added}, Where: []capability.Match{orderOf.Where(typedtable.In("id", id(), id()))}},
					{Where: []capability.Match{itemOf.Where(typedtable.Ge("count", 2), typedtable.Eq("sku", "ink"))}},
					{Where: []capability.Match{capability.ListedIn(openings)}},
					{Seqs: []int64{head + 3}},
				}[random.IntN(6)]
				q.After = head
				r := []capability.Record{add(id(), "pen", 3), add(id(), "ink", 1), oldAdded.New(orderOf.With(order{id()})), open(fmt.Sprint(round, ".", i))}
				queries = append(queries, q)
				calls = append(calls, appending(store, []capability.Query{q}, r[random.IntN(4)]))
			}
			for i, got := range together(t, store, calls...) {
				picked := seqsOf(store, queries[i])
				if got.err != nil {
					Is(t, got.err, replay.ErrConflict)
					Equal(t, len(picked) > 0, true)
					lost++
				} else {
					Equal(t, len(picked) == 0 || picked[0] >= got.seq, true)
					won++
				}
			}
		}
		Equal(t, won > 30 && lost > 30, true)
		Clean(t, store)
	})
}

func TestACommandDoesNotDecideOnRowsThatLag(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		Must(store.Append(ctx, open("a")))
		Must(db.Open(shopWith(orders)).Append(ctx, add("a", "pen", 1))) // This build lacks the stock.
		read := func() (count, asOf int64) {
			Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
				Equal(t, s.AsOf(), 2)
				found, _, err := lines.Get(s, lineKey{"a", "pen"})
				count, asOf = found.Count, s.AsOf()
				return err
			}))
			return count, asOf
		}
		count, asOf := read()
		Equal(t, []int64{count, asOf}, []int64{0, 1})
		Is(t, Err(store.AppendUnless(ctx, about("a", asOf), add("a", "pen", 1))), replay.ErrConflict)
		count, asOf = read() // Even a refused append catches the projection up.
		Equal(t, []int64{count, asOf}, []int64{1, 2})
	})
}
