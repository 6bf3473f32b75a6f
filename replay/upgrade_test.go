package replay_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

func TestAnUpgradeWritesOnlyWhatDiffers(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		options.IfStale = true
		fill(t, db.Open(shop), 3)
		var log Log
		report := Must(db.Hooked(build(1, "b", 1), leave, log.Add).Rebuild(ctx, options))
		Equal(t, report.Changes, []replay.TableChanges{{Name: "lines"}})
		Equal(t, report.Tables, []replay.TableReport{{"lines", "stock", 6}})
		for _, sql := range log.Take() {
			if strings.Contains(sql, `"lines"`) && !strings.Contains(sql, "SELECT") && !strings.Contains(sql, "TRIGGER") {
				t.Errorf("it ran %s", sql)
			}
		}

		db.Exec(`DELETE FROM lines WHERE order_id = 'o0'; UPDATE lines SET count = 9 WHERE order_id <> 'o1' OR sku = 'pen';
			INSERT INTO lines VALUES ('x', 'y', 1, '[]')`)
		store := db.Open(build(1, "c", 1), leave)
		Equal(t, Must(store.Rebuild(ctx, options)).Changes, []replay.TableChanges{{Name: "lines", Added: 2, Removed: 1, Changed: 3}})
		Clean(t, store)
	})
}

func TestAnUpgradeReplacesATableInWhichMostRowsDiffer(t *testing.T) {
	for _, online := range []bool{false, true} {
		db := SQLite(t)
		old := db.Open(shop)
		fill(t, old, 6000)
		db.Exec("CREATE INDEX mine ON lines (sku)")
		wrote := false
		store := db.Hooked(build(2, "b", 10), leave, func(sql string) error {
			if online && !wrote && strings.Contains(sql, "integrity_check") {
				wrote = true
				appendAll(t, old, add("o0", "pen", 5), cancel("o1"))
			}
			return nil
		})
		report := Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true, Online: online}))
		Equal(t, wrote, online)
		Equal(t, report.Changes, []replay.TableChanges{})
		Equal(t, []string{fmt.Sprint(report.Tables[0].Rows)}, db.Rows("SELECT count(*) FROM lines"))
		Equal(t, db.Rows("SELECT tbl_name FROM sqlite_schema WHERE name = 'mine'"), []string{"lines"})
		Clean(t, store)
	}
}

// randomBuild has a handler that differs from another's in its keys, its values and what it removes.
func randomBuild(random *rand.Rand, version int) replay.Schema {
	suffix, factor, most := []string{"", "", "'s"}[random.IntN(3)], 1+random.Int64N(2), 3+random.Int64N(6)
	return shopWith(projection.New("stock", projection.Stamp{Version: version}, func(p *projection.Plan) {
		id, what := projection.Read(p, orderOf), projection.Read(p, itemOf)
		state, out := projection.Keep(p, lines), projection.Emit(p, openings)
		p.On(added, func(h capability.Header) error {
			key := lineKey{id.Row().ID, what.Row().SKU + suffix}
			was, _ := state.Get(key)
			if was.Count > most {
				state.Delete(key)
				out.Add(opening{fmt.Sprint(h.Seq), factor})
				return nil
			}
			state.Put(line{lineKey: key, Count: was.Count + factor*what.Row().Count})
			return nil
		})
	}))
}

// randomWrite appends a record, or damages the rows.
func randomWrite(random *rand.Rand, db DB, store *replay.Store) error {
	order := fmt.Sprint("o", random.IntN(4))
	damage := []string{
		"DELETE FROM lines WHERE order_id = $1",
		"UPDATE lines SET count = count + 1 WHERE order_id = $1",
		"INSERT INTO lines VALUES ($1, 'pen', 2, '[]') ON CONFLICT DO NOTHING",
		"INSERT INTO lines VALUES ($1, 'stray', 2, '[]') ON CONFLICT DO NOTHING",
		"DELETE FROM openings WHERE order_id < $1 AND seq = 1",
	}
	if !db.Postgres {
		damage = append(damage, "INSERT OR REPLACE INTO lines VALUES ($1, 'ink', 1, '[]')")
	}
	return store.Write(ctx, func(tx *replay.Tx) error {
		if random.IntN(3) == 0 {
			return Err(tx.SQL().ExecContext(ctx, damage[random.IntN(len(damage))], order))
		}
		return Err(tx.Append(add(order, []string{"pen", "ink"}[random.IntN(2)], 1+random.Int64N(3))))
	})
}

// TestAnUpgradeEqualsARebuildFromNothing has the old build write before statements of the
// upgrade, whenever it can have the lock.
func TestAnUpgradeEqualsARebuildFromNothing(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		options.IfStale = true
		random := rand.New(rand.NewPCG(1, 2))
		impatient := replay.Options{Timeout: -1, RelaxedSync: true}
		schema := randomBuild(random, 1)
		during := 0
		for version := 2; version < 12; version++ {
			patient := db.Open(schema)
			for range 8 {
				Check(t, randomWrite(random, db, patient))
			}
			old := db.Open(schema, impatient)
			schema = randomBuild(random, version)
			var turn sync.Mutex
			upgrading := true
			next := db.Hooked(schema, leave, func(string) error {
				turn.Lock()
				defer turn.Unlock()
				if !upgrading || random.IntN(4) > 0 {
					return nil
				}
				err := randomWrite(random, db, old)
				if _, superseded := errors.AsType[*replay.StaleError](err); superseded || errors.Is(err, replay.ErrLocked) {
					return nil
				}
				during++
				return err
			})
			report := Must(next.Rebuild(ctx, options))
			upgrading = false
			got := db.Dump(next)
			for _, table := range report.Tables {
				Equal(t, table.Rows, int64(len(got[table.Name])))
			}

			db.Exec("DROP TABLE lines; DROP TABLE openings")
			Must(next.Rebuild(ctx, replay.RebuildOptions{}))
			Equal(t, got, db.Dump(next))
			Check(t, errors.Join(patient.Close(), old.Close(), next.Close()))
		}
		Equal(t, during > 20, true)
		Equal(t, db.Tables("refold_"), []string{"refold_catalog", "refold_format", "refold_positions"})
	})
}

func TestCatchUpMakesAReadCurrent(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop, replay.Options{Timeout: -1})
		other := db.Open(shopWith(orders))
		appendAll(t, other, add("o", "pen", 3))
		Equal(t, db.Rows(counts), nil)
		Is(t, db.Open(shop, readOnly).CatchUp(ctx), replay.ErrReadOnly)
		Check(t, store.CatchUp(ctx))
		Equal(t, db.Rows(counts), []string{"o|pen|3"})

		Check(t, other.Write(ctx, func(*replay.Tx) error { return store.CatchUp(ctx) })) // It needs no lock now.
		Equal(t, As[*replay.StaleError](t, db.Open(build(2, "b", 1), leave).CatchUp(ctx)).State, replay.Stale)
		db.Open(build(2, "b", 1))
		Equal(t, As[*replay.StaleError](t, store.CatchUp(ctx)).State, replay.Superseded)
	})
}

func TestABuildMayRefuseKindsThatItDoesNotKnow(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		older := replay.Schema{Name: "shop", Kinds: []*capability.Kind{opened}, Projections: []*projection.Projection{orders}}
		strict := replay.Options{RefuseUnknownKinds: true}
		newer := db.Open(shopWith())
		store := db.Open(older, strict)
		appendAll(t, store, open("o")) // The other kinds are declared, and have no record yet.

		appendAll(t, newer, add("o", "pen", 1))
		for _, err := range []error{
			Err(store.Append(ctx, open("p"))),
			Err(store.Rebuild(ctx, replay.RebuildOptions{})),
			Err(store.Rebuild(ctx, replay.RebuildOptions{Online: true})),
			ending(store.Follow(ctx, capability.Query{Limit: 1})),
		} {
			Is(t, err, replay.ErrIncompatible)
			Refused(t, err, `"added"`, "RetiredKinds")
		}
		Equal(t, seqsOf(db.Open(older, strict), capability.Query{}), []int64{1})

		strict.RetiredKinds = []string{"added"}
		appendAll(t, db.Open(older, strict), open("p"))
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
		appendAll(t, store, open("q"))
	})
}

func TestAnOnlineUpgradeSeesARowReplacedByPlainSQL(t *testing.T) {
	db := SQLite(t)
	fill(t, db.Open(shop), 1)
	looks := 0
	store := db.Hooked(build(1, "b", 1), leave, func(sql string) error {
		if !strings.HasPrefix(sql, `SELECT count(*) FROM "refold_log_`) {
			return nil
		}
		looks++
		if looks != 2 { // The first look is the diff's.
			return nil
		}
		return db.TryExec("INSERT OR REPLACE INTO lines VALUES ('o0', 'pen', 7, '[]')")
	})
	report := Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true, Online: true}))
	Equal(t, report.Changes, []replay.TableChanges{{Name: "lines", Changed: 1}})
	Equal(t, db.Rows(counts), []string{"o0|ink|2", "o0|pen|1"})
}

func TestAnUpgradeReplacesOneTableAndCorrectsALargerOne(t *testing.T) {
	db := SQLite(t)
	fill(t, db.Open(shop), 6000)
	db.Exec("UPDATE openings SET seq = -seq; UPDATE lines SET count = 99 WHERE order_id LIKE '%777'")
	db.Exec("DELETE FROM refold_positions WHERE projection <> ''")
	store := db.Open(shop, leave)
	report := Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true}))
	Equal(t, len(report.Changes) == 1 && report.Changes[0].Name == "lines" && report.Changes[0].Changed > 0, true)
	Clean(t, store)
}
