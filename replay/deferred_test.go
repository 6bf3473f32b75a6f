package replay_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// sighting notes how many of an item an order had, once a record had added some.
type sighting struct {
	Seq   int64 `db:"seq,key"`
	Count int64 `db:"count"`
	Alike int   `db:"alike"` // how many lines had that count
}

// watcher consults the stock's lines, and refuses one item.
func watcher(name, code, refused string) (*projection.Projection, *typedtable.Table[int64, sighting]) {
	sightings := typedtable.New[int64, sighting](name)
	return projection.New(name, projection.Stamp{Code: code}, func(p *projection.Plan) {
		id, what := projection.Read(p, orderOf), projection.Read(p, itemOf)
		stock, out := projection.Consult(p, lines), projection.Keep(p, sightings)
		withCount := projection.ListBy[int64](stock, "count")
		p.On(added, func(h capability.Header) error {
			if what.Row().SKU == refused {
				return errors.New("we do not stock that")
			}
			now, _ := stock.Get(lineKey{id.Row().ID, what.Row().SKU})
			out.Put(sighting{h.Seq, now.Count, len(withCount(now.Count))})
			return nil
		})
	}), sightings
}

func deferring(schema replay.Schema, deferred ...*projection.Projection) replay.Schema {
	schema.Deferred = deferred
	return schema
}

func keepUp(t *testing.T, store *replay.Store) {
	running, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- store.KeepUp(running) }()
	t.Cleanup(func() {
		stop()
		Is(t, <-ended, context.Canceled)
	})
}

func TestAProjectionConsultsAnother(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		seen, _ := watcher("seen", "", "")
		with := func(upstream *projection.Projection) replay.Schema { return shopWith(seen, upstream) }
		first := stock(projection.Stamp{Code: "a"}, 1, nil)
		store := db.Open(with(first))
		appendAll(t, store, add("a", "pen", 1), add("b", "pen", 1), add("a", "pen", 2))
		appendAll(t, store, cancel("b"), add("c", "ink", 1))
		const all = "SELECT * FROM seen ORDER BY 1"
		want := []string{"1|1|1", "2|1|2", "3|3|1", "5|1|1"}
		Equal(t, db.Rows(all), want)

		db.Exec("DELETE FROM seen; UPDATE lines SET count = 99")
		Equal(t, Must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{"seen"}})).Tables, []replay.TableReport{{"seen", "seen", 4}})
		Equal(t, db.Rows(all), want)
		Equal(t, Must(store.Compare(ctx, replay.CompareOptions{Only: []string{"seen"}})).Equal, true)
		Must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{"stock"}}))

		// A build without the reader moves its upstream on, so the reader cannot be caught up.
		appendAll(t, db.Open(shopWith(first)), add("a", "pen", 1), add("a", "pen", 1))
		Equal(t, states(store), []string{"stock current", "seen stale"})
		Check(t, store.CatchUp(ctx))
		Equal(t, db.Rows(all), append(want, "6|4|1", "7|5|1"))

		changed := with(stock(projection.Stamp{Code: "b"}, 10, nil))
		Equal(t, states(db.Open(changed, leave))[:2], []string{"stock stale", "seen stale"})
		Clean(t, db.Open(changed))
		Equal(t, db.Rows(all)[0], "1|10|1")
	})
}

func TestConsultingIsRefusedWhereItCannotWork(t *testing.T) {
	seen, sightings := watcher("seen", "", "")
	circular := projection.New("stock", projection.Stamp{}, func(p *projection.Plan) {
		projection.Keep(p, lines)
		projection.Consult(p, sightings)
	})
	emitting := projection.New("stock", projection.Stamp{}, func(p *projection.Plan) { projection.Emit(p, lines) })
	for says, schema := range map[string]replay.Schema{
		"seen consults stock consults seen": shopWith(seen, circular),
		"declares with Keep":                shopWith(seen, emitting),
		"must be deferred too":              deferring(shopWith(seen), stock(projection.Stamp{}, 1, nil)),
	} {
		Refused(t, Err(SQLite(t).TryOpen(schema)), says)
	}
	defer func() { Equal(t, strings.Contains(fmt.Sprint(recover()), "no index starts with (sku)"), true) }()
	projection.New("p", projection.Stamp{}, func(p *projection.Plan) { projection.ListBy[string](projection.Keep(p, lines), "sku") })
}

func TestADeferredProjectionStopsAloneAtABadRecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		picky, sightings := watcher("picky", "a", "gun")
		easy, _ := watcher("easy", "", "")
		fill(t, db.Open(shop), 1)
		store := db.Open(deferring(shop, picky, easy))
		appendAll(t, store, add("o0", "pen", 1), add("o0", "gun", 1), add("o0", "pen", 1))
		Equal(t, db.Rows("SELECT count(*) FROM picky"), []string{"0"})
		Refused(t, store.Write(ctx, func(tx *replay.Tx) error { return ending(sightings.Select(tx, typedtable.Query{})) }), "deferred")

		keepUp(t, store)
		Check(t, store.WaitFor(ctx, "picky", 4))
		Refused(t, store.WaitFor(ctx, "picky", 5), "record 5 (added)", "we do not stock that")
		Check(t, store.WaitFor(ctx, "easy", Must(store.Append(ctx, add("o0", "pen", 1)))))
		Equal(t, db.Rows("SELECT seq, count FROM picky ORDER BY 1"), []string{"2|1", "3|2", "4|2"})
		Equal(t, db.Rows("SELECT count FROM easy WHERE seq > 5 ORDER BY seq"), []string{"3", "4"})
		status := Must(store.Status(ctx)).Projections[3]
		Equal(t, []any{status.Name, status.State, status.Position}, []any{"picky", replay.Stopped, int64(4)})
		Check(t, store.WaitFor(ctx, "picky", 4))
		Refused(t, db.Open(deferring(shop, picky, easy), replay.Options{OnStale: replay.RefuseStale}).CatchUp(ctx), "we do not stock that")
		Clean(t, store)

		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{5}}))
		Check(t, store.WaitFor(ctx, "picky", Must(store.Append(ctx, add("o0", "pen", 1)))))
		Clean(t, store)
	})
}

func TestAMendedDeferredProjectionGoesOn(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		refusing := func(code, sku string) replay.Schema {
			return deferring(shopWith(orders), stock(projection.Stamp{Code: code}, 1, func(i item) error {
				if i.SKU == sku {
					return errors.New("refused")
				}
				return nil
			}))
		}
		store := db.Open(refusing("a", "ink"))
		fill(t, store, 2)
		Equal(t, As[*capability.RecordError](t, store.CatchUp(ctx)).Seq, 3)
		Equal(t, states(store), []string{"orders current", "stock stopped"})
		Equal(t, Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true})).Tables, nil)

		// A later build that fails in its rebuild leaves the rows, and appends go on.
		worse := db.Open(refusing("b", "pen"))
		Equal(t, As[*capability.RecordError](t, worse.CatchUp(ctx)).Seq, 2)
		appendAll(t, worse, open("more"))
		Equal(t, db.Rows(counts), []string{"o0|pen|1"})
		Equal(t, strings.Contains(Must(worse.Status(ctx)).Projections[1].Reason, "cannot get past record 2"), true)

		mended := db.Open(refusing("c", ""))
		Check(t, mended.CatchUp(ctx))
		Equal(t, len(db.Rows(counts)), 4)
		Equal(t, slices.Contains(db.Rows("SELECT substr(projection, 1, 7) FROM refold_positions"), "failure"), false)
	})
}

func TestADeferredDuplicateKeyStopsAtItsRecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(deferring(shopWith(), orders))
		appendAll(t, store, open("a"), open("b"), open("a"), open("c"))
		Equal(t, As[*capability.RecordError](t, store.CatchUp(ctx)).Seq, 3)
		Equal(t, db.Rows("SELECT order_id FROM openings ORDER BY 1"), []string{"a", "b"})
	})
}

func TestAReaderOfADeferredProjectionCanBeComparedAlone(t *testing.T) {
	seen, _ := watcher("seen", "", "")
	store := SQLite(t).Open(deferring(shopWith(), stock(projection.Stamp{}, 1, nil), seen))
	appendAll(t, store, add("a", "pen", 2))
	Check(t, store.CatchUp(ctx))
	Equal(t, Must(store.Compare(ctx, replay.CompareOptions{Only: []string{"seen"}})).Equal, true)
}

func TestADeferredHandlerHoldsUpNoAppend(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var other *replay.Store
		meanwhile := sync.OnceFunc(func() {
			Must(other.Append(ctx, add("o0", "pen", 1)))
			Check(t, other.CatchUp(ctx)) // So the batch in flight must not be stored.
		})
		schema := func(meddle func(item) error) replay.Schema {
			return deferring(shopWith(orders), stock(projection.Stamp{}, 1, meddle))
		}
		store := db.Open(schema(func(item) error {
			meanwhile()
			return nil
		}))
		other = db.Open(schema(nil), replay.Options{Timeout: -1})
		fill(t, store, 1)
		Check(t, store.CatchUp(ctx))
		Equal(t, db.Rows(counts), []string{"o0|ink|2", "o0|pen|2"})
	})
}

func TestACatchUpGathersItsReads(t *testing.T) {
	seen, _ := watcher("seen", "", "")
	var log Log
	store := Postgres(t).Hooked(deferring(shop, seen), replay.Options{}, log.Add)
	for range 2 { // The second time, the rows are there to be found.
		var records []capability.Record
		for i := range 200 {
			records = append(records, add(fmt.Sprint("o", i), "pen", int64(i%7)))
		}
		appendAll(t, store, append(records, cancel("o7"))...)
		log.Take()
		Check(t, store.CatchUp(ctx))
		Equal(t, len(log.Take()) < 70, true)
		Clean(t, store)
	}
}

// A fold that has missed a row lacks that handler's writes. Here that makes a circle of parents.
func TestAFoldThatWillBeThrownAwayCannotLoop(t *testing.T) {
	type link struct {
		Child  string `db:"child,key"`
		Parent string `db:"parent"`
	}
	links := typedtable.New[string, link]("links")
	tree := projection.New("tree", projection.Stamp{}, func(p *projection.Plan) {
		id, what, state := projection.Read(p, orderOf), projection.Read(p, itemOf), projection.Keep(p, links)
		p.On(cancelled, func(capability.Header) error {
			state.Get("never read before")
			state.Delete(id.Row().ID)
			return nil
		})
		p.On(added, func(capability.Header) error {
			state.Put(link{id.Row().ID, what.Row().SKU})
			for at, found := state.Get(id.Row().ID); found; {
				at, found = state.Get(at.Parent)
			}
			return nil
		})
	})
	db := Postgres(t)
	store := db.Open(deferring(shopWith(), tree))
	appendAll(t, store, add("a", "b", 0), cancel("a"), add("b", "a", 0))
	Check(t, store.CatchUp(ctx))
	Equal(t, db.Rows("SELECT * FROM links"), []string{"b|a"})
}
