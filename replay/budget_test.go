package replay_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// spillFiles counts the files that this process has open in a folder, with a name or without.
func spillFiles(folder string) (n int) {
	for _, descriptor := range Must(filepath.Glob("/proc/self/fd/*")) {
		if path, _ := os.Readlink(descriptor); strings.HasPrefix(path, filepath.Join(folder, "refold-spill-")) {
			n++
		}
	}
	return n
}

// A file that outlived its replay could hold a value that is erased later.
func TestNoFileOfStateOutlivesItsReplay(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it looks in /proc")
	}
	db, folder := SQLite(t), t.TempDir()
	t.Setenv("TMPDIR", folder)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // The collector would close a file that was forgotten.
	most, failing := 0, false
	watch := func(i item) error {
		most = max(most, spillFiles(folder))
		if failing && i.SKU == "ink" {
			return os.ErrInvalid
		}
		return nil
	}
	store := db.Open(shopWith(stock(projection.Stamp{}, 1, watch)), replay.Options{MemoryBudget: 1})
	appendAll(t, store, add("a", secret, 1), add("a", "pen", 1), add("b", "ink", 1))
	for name, run := range map[string]func() error{
		"rebuild": func() error { return Err(store.Rebuild(ctx, replay.RebuildOptions{})) },
		"online":  func() error { return Err(store.Rebuild(ctx, replay.RebuildOptions{Online: true})) },
		"dry run": func() error { return Err(store.Rebuild(ctx, replay.RebuildOptions{DryRun: true})) },
		"compare": func() error { return Err(store.Compare(ctx, replay.CompareOptions{})) },
		"copy":    func() error { return Err(store.Copy(ctx, SQLite(t).Target, replay.CopyOptions{})) },
		"erase":   func() error { return Err(store.Erase(ctx, erasing(1))) },
	} {
		for _, failing = range []bool{true, false} {
			most = 0
			err := run()
			if left := spillFiles(folder); most == 0 || left > 0 || failing != (err != nil) {
				t.Errorf("%s had %d files, and left %d: %v", name, most, left, err)
			}
		}
	}
	Equal(t, Must(os.ReadDir(folder)), []os.DirEntry{})
}

func TestLargeGroupsAreListedWithinAnyBudget(t *testing.T) {
	// For each count, it notes the first and the last line that has it, and how many do.
	tally := projection.New("tally", projection.Stamp{}, func(p *projection.Plan) {
		id, what := projection.Read(p, orderOf), projection.Read(p, itemOf)
		state, out := projection.Keep(p, lines), projection.Emit(p, openings)
		withCount := projection.ListBy[int64](state, "count")
		p.On(added, func(h capability.Header) error {
			key := lineKey{id.Row().ID, what.Row().SKU}
			if what.Row().Count == 0 {
				state.Delete(key)
				return nil
			}
			state.Put(line{lineKey: key, Count: what.Row().Count})
			all := withCount(what.Row().Count)
			out.Add(opening{fmt.Sprint(h.Seq, all[0].SKU, len(all), all[len(all)-1].SKU), h.Seq})
			return nil
		})
	})
	db, random := SQLite(t), rand.New(rand.NewPCG(1, 2))
	counts := map[string]int64{}
	var records []capability.Record
	want := map[string]bool{}
	for seq := int64(1); seq <= 1500; seq++ {
		sku, count := fmt.Sprintf("sku-%03d", random.IntN(200)), random.Int64N(3)
		records = append(records, add("o", sku, count))
		counts[sku] = count
		first, last, n := sku, sku, 0
		for other := range counts {
			if counts[other] == count {
				first, last, n = min(first, other), max(last, other), n+1
			}
		}
		if count > 0 {
			want[fmt.Sprint(seq, first, n, last)] = true
		}
	}
	appendAll(t, db.Open(shopWith(tally)), records...)
	for _, budget := range []int64{1, 3000, 0, -1} {
		store := db.Open(shopWith(tally), replay.Options{MemoryBudget: budget})
		Clean(t, store)
		Must(store.Rebuild(ctx, replay.RebuildOptions{}))
		got := map[string]bool{}
		for _, text := range db.Rows("SELECT order_id FROM openings") {
			got[text] = true
		}
		Equal(t, got, want)
	}
}
