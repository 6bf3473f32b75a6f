package replay_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// These count statements, bytes and steps of a plan. The benchmark measures the time.

func count(statements []string, part string) int {
	return len(slices.DeleteFunc(statements, func(sql string) bool { return !strings.Contains(sql, part) }))
}

func TestAWriteReadsALargeGroupOnce(t *testing.T) {
	var log Log
	store := SQLite(t).Hooked(shop, replay.Options{BufferRows: 100}, log.Add)
	var records []capability.Record
	for i := range 1000 {
		records = append(records, add("o", fmt.Sprint(i), 1))
	}
	appendAll(t, store, records...)
	log.Take()
	Check(t, store.Write(ctx, func(tx *replay.Tx) error {
		for i := range 20 {
			Must(tx.Append(add("o", fmt.Sprint("new", i), 1)))
			Equal(t, len(All(lines.Select(tx, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("order_id", "o")}}))), 1001+i)
		}
		return nil
	}))
	Equal(t, len(slices.DeleteFunc(log.Take(), func(sql string) bool { return !strings.HasSuffix(sql, `t."order_id" = $1`) })), 1)
	Clean(t, store)
}

func TestAReadDoesNotSpellOutTheSkipList(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var log Log
		store := db.Hooked(shopWith(), replay.Options{}, log.Add)
		fill(t, store, 100)
		var skipped []int64
		for seq := int64(2); seq < 299; seq++ {
			skipped = append(skipped, seq)
		}
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: skipped}))
		log.Take()
		Equal(t, seqsOf(store, capability.Query{Limit: 2}), []int64{1, 299})
		Equal(t, seqsOf(store, capability.Query{Limit: 3, Descending: true}), []int64{300, 299, 1})
		Equal(t, count(log.Take(), "298"), 0)
	})
}

func TestStatisticsOfATinyStoreDoNotMisleadThePlanner(t *testing.T) {
	db := SQLite(t)
	var log Log
	store := db.Hooked(shop, replay.Options{}, log.Add)
	scans := func() int {
		log.Take()
		seqsOf(store, capability.Query{})
		statements := log.Take()
		read := statements[slices.IndexFunc(statements, func(sql string) bool { return strings.Contains(sql, `JOIN "shop_item"`) })]
		return count(db.Rows("EXPLAIN QUERY PLAN "+read, 1), "SCAN c")
	}
	appendAll(t, store, add("o", "pen", 1))
	db.Exec("ANALYZE")
	Equal(t, scans(), 2)
	appendAll(t, store, add("o", "ink", 1))
	Equal(t, scans(), 0)

	db.Exec("ANALYZE")
	db.Open(shop)
	Equal(t, db.Rows("SELECT tbl FROM sqlite_stat1 WHERE tbl NOT LIKE 'refold%'"), nil)
}

func TestTheWALShrinksOnceItsReadersHaveGone(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shopWith())
	large := add("o", strings.Repeat("s", 8<<20), 1)
	Check(t, store.Read(ctx, func(*replay.Snapshot) error {
		for range 9 {
			appendAll(t, store, large)
		}
		return nil
	}))
	Equal(t, Must(os.Stat(db.Target+"-wal")).Size() > 64<<20, true)
	for range 3 {
		appendAll(t, store, open("o"))
	}
	Equal(t, Must(os.Stat(db.Target+"-wal")).Size() <= 32<<20, true)
}

func TestAnOnlineRebuildOfSmallTablesRenamesNothing(t *testing.T) {
	var log Log
	store := SQLite(t).Hooked(shop, replay.Options{}, log.Add)
	fill(t, store, 10)
	Must(store.Rebuild(ctx, replay.RebuildOptions{Online: true}))
	Equal(t, count(log.Take(), "RENAME"), 0)
	Clean(t, store)
}

func TestAnOnlineRebuildWritesWideRowsAsItGoes(t *testing.T) {
	var log Log
	store := SQLite(t).Hooked(shop, replay.Options{}, log.Add)
	var records []capability.Record
	for i := range 8000 {
		records = append(records, open(fmt.Sprintf("%01900d", i)))
	}
	appendAll(t, store, records...)
	log.Take()
	Must(store.Rebuild(ctx, replay.RebuildOptions{Online: true, Only: []string{"orders"}}))
	statements := log.Take()
	firstWrite := slices.IndexFunc(statements, func(sql string) bool { return strings.Contains(sql, `INTO "refold_new_`) })
	Equal(t, count(statements[firstWrite:], `JOIN "shop_order"`) >= 3, true) // The rest of history, and then twice its tail.
	Clean(t, store)
}
