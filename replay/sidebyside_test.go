package replay_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

var (
	beside        = replay.Options{SideBySide: true}
	besideAndIdle = replay.Options{SideBySide: true, OnStale: replay.LeaveStale}
)

// wordyLine is a line with its count retyped.
type wordyLine struct {
	lineKey
	Count string `db:"count"`
}

var wordyLines = typedtable.New[lineKey, wordyLine]("lines")

// wordy is a later stock, under some name, which writes a count as so many strokes.
func wordy(name string) *projection.Projection {
	return projection.New(name, projection.Stamp{Version: 2}, func(p *projection.Plan) {
		id, what, state := projection.Read(p, orderOf), projection.Read(p, itemOf), projection.Keep(p, wordyLines)
		p.On(added, func(capability.Header) error {
			key := lineKey{id.Row().ID, what.Row().SKU}
			was, _ := state.Get(key)
			state.Put(wordyLine{key, was.Count + strings.Repeat("/", int(what.Row().Count))})
			return nil
		})
	})
}

// counting is the first shop, and counts the calls of its handler.
func counting(calls *atomic.Int64) replay.Schema {
	return shopWith(orders, stock(projection.Stamp{Version: 1, Code: "a"}, 1, func(item) error {
		calls.Add(1)
		return nil
	}))
}

// addPen appends a pen, and returns the count that the build then has by a typed read, which
// plain SQL must agree with.
func addPen(t *testing.T, store *replay.Store) (count int64) {
	t.Helper()
	Check(t, store.Write(ctx, func(tx *replay.Tx) error {
		Must(tx.Append(add("o0", "pen", 1)))
		pens, _, err := lines.Get(tx, lineKey{"o0", "pen"})
		count = pens.Count
		var bySQL int64
		query := "SELECT count FROM " + tx.TableName("lines") + " WHERE order_id = 'o0' AND sku = 'pen'"
		Check(t, tx.SQL().QueryRowxContext(ctx, query).Scan(&bySQL))
		Equal(t, bySQL, count)
		return err
	}))
	return count
}

func keptNames(store *replay.Store) (names []string) {
	for _, p := range Must(store.Status(ctx)).Projections {
		if p.State == replay.Retired {
			names = append(names, p.Name)
		}
	}
	return names
}

func TestASupersededBuildGoesOnInKeptTables(t *testing.T) {
	for name, later := range map[string]struct {
		schema replay.Schema
		pens   string
	}{
		"other rows": {build(1, "b", 10), "40"},
		"retyped":    {shopWith(orders, wordy("stock")), "////"},
		"renamed":    {shopWith(orders, wordy("inventory")), "////"},
	} {
		t.Run(name, func(t *testing.T) {
			bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
				var calls atomic.Int64
				old := db.Open(counting(&calls), beside)
				fill(t, old, 20)
				calls.Store(0)
				options.IfStale = true
				Must(db.Open(later.schema, besideAndIdle).Rebuild(ctx, options))
				next := db.Open(later.schema, beside)

				Equal(t, addPen(t, old), 2)
				appendAll(t, next, add("o0", "pen", 1))
				Equal(t, addPen(t, db.Open(counting(&calls), beside)), 4)
				Equal(t, calls.Load(), 3) // It replayed nothing, even after a restart.
				Check(t, next.CatchUp(ctx))
				Equal(t, db.Rows("SELECT count FROM lines WHERE order_id = 'o0' AND sku = 'pen'"), []string{later.pens})
				Equal(t, states(old)[:2], []string{"orders current", "stock current"})
				Clean(t, old)
				Clean(t, next)

				Equal(t, len(keptNames(next)), 1)
				Refused(t, old.Drop(ctx, keptNames(next)...), "works in")
				Check(t, next.Drop(ctx, keptNames(next)...))
				Equal(t, db.Tables("refold_kept"), nil)
				Equal(t, addPen(t, old), 5) // It has to replay now, and leaves the later build alone.
				Equal(t, states(next)[1], later.schema.Projections[1].Name()+" behind")
				Clean(t, old)
				Clean(t, next)
			})
		})
	}
}

func TestKeptTablesAreRepairedAndTakenBack(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		old := db.Open(shop, beside)
		fill(t, old, 2)
		next := db.Open(build(2, "b", 10), beside)
		db.Exec("DELETE FROM " + db.Tables("refold_kept")[0])
		Equal(t, Must(old.Compare(ctx, replay.CompareOptions{})).Equal, false)
		Must(old.Rebuild(ctx, options))
		Equal(t, []int64{addPen(t, old), addPen(t, next)}, []int64{2, 30})

		plain := db.Open(shop)
		Equal(t, As[*replay.StaleError](t, Err(plain.Append(ctx, open("x")))).State, replay.Superseded)
		Must(plain.Rebuild(ctx, options))
		Equal(t, db.Tables("refold_kept"), nil)
		Equal(t, addPen(t, old), 4)
		Equal(t, db.Rows(counts)[1], "o0|pen|4")
	})
}

func TestThreeBuildsSideBySide(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		first := db.Open(shop, beside)
		fill(t, first, 1)
		second, third := db.Open(build(1, "b", 10), beside), db.Open(build(1, "c", 100), beside)
		Equal(t, []int64{addPen(t, first), addPen(t, second), addPen(t, third)}, []int64{2, 30, 400})
		Equal(t, len(keptNames(third)), 2)

		Must(third.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
		Equal(t, []int64{addPen(t, first), addPen(t, second), addPen(t, third)}, []int64{4, 50, 600})
		Equal(t, len(keptNames(third)), 2)

		// After a rollback, the builds that are still running settle, and do not take turns.
		Must(db.Open(shop).Rebuild(ctx, replay.RebuildOptions{}))
		Equal(t, []int64{addPen(t, second), addPen(t, third), addPen(t, first)}, []int64{70, 800, 9})
		Equal(t, []int64{addPen(t, second), addPen(t, third), addPen(t, first)}, []int64{100, 1100, 12})
		Equal(t, db.Rows(counts)[1], "o0|pen|1100")
	})
}

func TestAKeptTableIsListedAndWatched(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		old := db.Open(shopWith(orders), beside)
		appendAll(t, old, open("a"))
		empty := projection.New("orders", projection.Stamp{Version: 2}, func(p *projection.Plan) { projection.Emit(p, openings) })
		db.Open(shopWith(empty), beside)
		changes := old.Watch(ctx, "openings")
		appendAll(t, old, open("b"))
		for changed, err := range changes {
			Equal(t, Must(changed, err), []string{"openings"})
			break
		}
		listed := capability.Query{Where: []capability.Match{capability.ListedIn(openings)}, Limit: 2}
		Equal(t, seqsOf(old, listed), []int64{1, 2})
		Equal(t, len(All(old.Follow(ctx, listed))), 2)
		Equal(t, As[*capability.RecordError](t, Err(old.Append(ctx, open("a")))).Projection, "orders")
	})
}

// A snapshot that began before the switch would find no rows in a table that replaced its own.
func TestAnOpenSnapshotKeepsItsRowsSideBySide(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		old := db.Open(shop, beside)
		fill(t, old, 1)
		next := db.Open(shopWith(orders, wordy("stock")), replay.Options{SideBySide: true, OnStale: replay.LeaveStale, Timeout: -1})
		Check(t, old.Read(ctx, func(s *replay.Snapshot) error {
			_, err := next.Rebuild(ctx, replay.RebuildOptions{IfStale: true})
			Equal(t, errors.Is(err, replay.ErrLocked), db.Postgres)
			Equal(t, len(All(lines.Select(s, typedtable.Query{}))), 2)
			return nil
		}))
	})
}

func TestEveryStatementOfASideBySideUpgradeCanFail(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		old := db.Open(shop, beside)
		fill(t, old, 1)
		var left atomic.Int64
		fault := errors.New("injected")
		next := db.Hooked(shopWith(orders, wordy("inventory")), besideAndIdle, func(string) error {
			if left.Add(-1) == 0 {
				return fault
			}
			return nil
		})
		options.IfStale = true
		pens := int64(1)
		for ; !slices.Contains(states(old), "inventory retired"); pens++ {
			Equal(t, db.Tables("refold_kept"), nil)
			left.Store(pens)
			if _, err := next.Rebuild(ctx, options); err != nil {
				Is(t, err, fault)
			}
			Equal(t, addPen(t, old), pens+1)
		}
		left.Store(-1)
		Equal(t, pens > 30, true)
		Check(t, next.CatchUp(ctx))
		Equal(t, db.Rows("SELECT length(count) FROM lines WHERE sku = 'pen'"), []string{fmt.Sprint(pens)})
		Clean(t, old)
	})
}

// The old build writes before statements of the upgrade, whenever it can have the lock.
func TestKeptTablesHaveEveryWriteUpToTheSwitch(t *testing.T) {
	for _, later := range []replay.Schema{build(2, "b", 10), shopWith(orders, wordy("inventory"))} {
		Each(t, func(t *testing.T, db DB) {
			old := db.Open(shop, replay.Options{SideBySide: true, Timeout: -1})
			fill(t, old, 200)
			written, tracked, switched := 0, false, false
			next := db.Hooked(later, besideAndIdle, func(sql string) error {
				tracked = tracked || strings.Contains(sql, "TABLE refold_log")
				switched = switched || strings.Contains(sql, `INSERT INTO "refold_catalog"`)
				if !tracked || switched || written == 200 || !strings.HasPrefix(sql, "SELECT") {
					return nil
				}
				err := old.Write(ctx, func(tx *replay.Tx) error {
					Must(tx.Append(cancel(fmt.Sprint("o", written))))
					return Err(tx.Append(add("more", "pen", 1)))
				})
				if errors.Is(err, replay.ErrLocked) {
					return nil
				}
				written++
				return err
			})
			Must(next.Rebuild(ctx, replay.RebuildOptions{IfStale: true, Online: true}))
			if written < 10 || written == 200 {
				t.Fatalf("the old build wrote %d times", written)
			}
			Equal(t, states(old)[:2], []string{"orders current", "stock current"})
			Clean(t, old)
		})
	}
}

// penCounter is a projection that counts each pen factor times, under some name.
func penCounter(name string, version int, factor int64) replay.Schema {
	return shopWith(projection.New(name, projection.Stamp{Version: version, Code: fmt.Sprint(factor)}, func(p *projection.Plan) {
		state := projection.Keep(p, lines)
		p.On(added, func(capability.Header) error {
			was, _ := state.Get(lineKey{"o0", "pen"})
			state.Put(line{lineKey: lineKey{"o0", "pen"}, Count: was.Count + factor})
			return nil
		})
	}))
}

// Each build is deployed in turn. All go on with their own counts, and one has the declared table.
func TestTheNewestBuildHasTheDeclaredNames(t *testing.T) {
	type deploy struct {
		name    string
		version int
		factor  int64
	}
	for name, c := range map[string]struct {
		deploys []deploy
		newest  int64
	}{
		"only renamed at first": {[]deploy{{"a", 1, 1}, {"b", 1, 1}, {"b", 2, 10}}, 10},
		"renamed and back":      {[]deploy{{"a", 1, 1}, {"b", 1, 10}, {"a", 1, 100}}, 100},
		"a fix of the old name": {[]deploy{{"a", 1, 1}, {"b", 2, 10}, {"a", 1, 100}}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			db := SQLite(t)
			var stores []*replay.Store
			for _, d := range c.deploys {
				stores = append(stores, db.Open(penCounter(d.name, d.version, d.factor), beside))
			}
			for i := range int64(6) {
				Equal(t, addPen(t, stores[i%3]), (i+1)*c.deploys[i%3].factor)
			}
			for _, store := range stores {
				Check(t, store.CatchUp(ctx))
			}
			Equal(t, db.Rows("SELECT count FROM lines"), []string{fmt.Sprint(6 * c.newest)})
		})
	}
}

func TestARollbackCanBeRolledForward(t *testing.T) {
	for _, later := range []replay.Schema{penCounter("a", 1, 10), penCounter("a", 2, 10), penCounter("b", 1, 10)} {
		Each(t, func(t *testing.T, db DB) {
			old := db.Open(penCounter("a", 1, 1), beside)
			db.Exec("CREATE VIEW mine AS SELECT count FROM lines")
			addPen(t, db.Open(later, beside))
			back := db.Open(penCounter("a", 1, 1), replay.Options{Timeout: -1})
			Check(t, old.Read(ctx, func(s *replay.Snapshot) error {
				Equal(t, errors.Is(Err(back.Rebuild(ctx, replay.RebuildOptions{})), replay.ErrLocked), db.Postgres)
				return ending(lines.Select(s, typedtable.Query{}))
			}))
			Must(back.Rebuild(ctx, replay.RebuildOptions{Online: true}))
			Equal(t, db.Rows("SELECT * FROM mine"), []string{"1"})

			Equal(t, addPen(t, db.Open(later, beside)), 20)
			Equal(t, addPen(t, old), 3)
			Equal(t, db.Rows("SELECT * FROM mine"), []string{"20"})
		})
	}
}

func TestASingleReadNoticesThatItsTableHasMoved(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		older := db.Open(shop, beside)
		fill(t, older, 1)
		ink := func(store *replay.Store) (int64, error) {
			found, _, err := lines.Get(store.Latest(ctx), lineKey{"o0", "ink"})
			return found.Count, err
		}
		Equal(t, Must(ink(older)), 2)
		later := db.Open(build(2, "b", 10), beside)
		Equal(t, []int64{Must(ink(older)), Must(ink(later))}, []int64{2, 20})
		Equal(t, len(All(lines.Select(older.Latest(ctx), typedtable.Query{}))), 2)
		for _, err := range lines.Select(later.Latest(ctx), typedtable.Query{}) {
			Check(t, err)
			break
		}
		strict := db.Open(build(2, "b", 10), replay.Options{OnStale: replay.RefuseStale})
		Equal(t, Must(ink(strict)), 20)
		db.Exec("DELETE FROM refold_positions WHERE projection = 'stock'")
		_ = As[*replay.StaleError](t, Err(ink(strict)))
	})
}
