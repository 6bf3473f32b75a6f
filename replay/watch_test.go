package replay_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func pull[T any](t *testing.T, seq iter.Seq2[T, error]) func() T {
	next, stop := iter.Pull2(seq)
	t.Cleanup(stop)
	return func() T {
		item, err, _ := next()
		Check(t, err)
		return item
	}
}

func TestFollowGivesEachRecordOnceAndInOrder(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		writer, reader := db.Open(shop), db.Open(shop, readOnly)
		fill(t, writer, 100)
		next := pull(t, reader.Follow(t.Context(), capability.Query{After: 2}))
		Equal(t, next().Seq, 3)
		// The follower is stalled in mid-page, and blocks nothing.
		Refused(t, writer.Write(ctx, func(tx *replay.Tx) error { return errors.Join(Err(tx.Append(open("undone"))), errors.New("no")) }))
		Must(writer.Rebuild(ctx, replay.RebuildOptions{}))
		for seq := int64(4); seq <= 300; seq++ {
			Equal(t, next().Seq, seq)
		}
		go func() { _, _ = writer.Append(ctx, open("late")) }()
		r := next()
		id, _ := orderOf.Of(r)
		Equal(t, []any{r.Seq, id.ID}, []any{int64(301), "late"})

		of := []capability.Match{orderOf.Where(typedtable.Eq("id", "o7"))}
		Equal(t, len(All(reader.Follow(ctx, capability.Query{Where: of, Through: 200}))), 3)
		Equal(t, len(All(reader.Follow(ctx, capability.Query{Limit: 260}))), 260)
		stopped, stop := context.WithCancel(ctx)
		stop()
		Is(t, ending(reader.Follow(stopped, capability.Query{})), context.Canceled)
	})
}

func TestWatchNamesTablesThatMayHaveChanged(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		first := db.Open(shopWith(orders))
		next := pull(t, first.Watch(t.Context(), "lines", "openings", "never"))
		appendAll(t, first, open("a"))
		appendAll(t, first, open("b"))
		Equal(t, next(), []string{"openings"})
		full := db.Open(shop)
		Equal(t, next(), []string{"lines"})
		Refused(t, full.Write(ctx, func(tx *replay.Tx) error { return errors.Join(Err(tx.Append(open("undone"))), errors.New("no")) }))
		appendAll(t, full, add("a", "pen", 1))
		Equal(t, next(), []string{"lines"})
		Must(full.Rebuild(ctx, replay.RebuildOptions{Only: []string{"orders"}}))
		Equal(t, next(), []string{"openings"})
	})
}

func TestWatchingCostsAnAppendNothing(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var log Log
		store := db.Hooked(shop, replay.Options{}, log.Add)
		fill(t, store, 1)
		statements := func() int {
			log.Take()
			appendAll(t, store, add("o0", "pen", 1))
			// The listener's poll is no part of the append.
			return len(slices.DeleteFunc(log.Take(), func(sql string) bool { return sql == "PRAGMA data_version" }))
		}
		alone, tables := statements(), []string{"lines"}
		for i := range 1000 {
			tables = append(tables, fmt.Sprint("absent_", i))
		}
		next := pull(t, store.Watch(t.Context(), tables...))
		statements()
		Equal(t, next(), []string{"lines"})
		Equal(t, statements(), alone)
	})
}

func TestClosingEndsAWatcher(t *testing.T) {
	store := SQLite(t).Open(shop)
	changes := store.Watch(ctx, "lines")
	go store.Close()
	Refused(t, ending(changes), "closed")
}

// ending reads a sequence, and returns the error that ends it, if one does.
func ending[T any](seq iter.Seq2[T, error]) error {
	for _, err := range seq {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestFollowWaitsForAListingThatLags(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		full := db.Open(shop)
		appendAll(t, full, open("a"))
		appendAll(t, db.Open(shopWith()), open("b"))
		listed := capability.Query{Where: []capability.Match{capability.ListedIn(openings)}}
		next := pull(t, full.Follow(t.Context(), listed))
		Equal(t, next().Seq, 1)
		appendAll(t, full, open("c"))
		Equal(t, next().Seq, 2)
	})
}
