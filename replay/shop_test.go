package replay_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// The shop is the schema that these tests share: orders, with lines of items.
type (
	order struct {
		ID string `db:"id,index"`
	}
	item struct {
		SKU   string   `db:"sku"`
		Count int64    `db:"count"`
		Tags  []string `db:"tags"`
	}
	lineKey struct {
		Order string `db:"order_id,key"`
		SKU   string `db:"sku,key"`
	}
	line struct {
		lineKey
		Count int64    `db:"count,index"`
		Tags  []string `db:"tags"`
	}
	opening struct {
		Order string `db:"order_id,key"`
		Seq   int64  `db:"seq"`
	}
)

var (
	orderOf   = capability.New[order]("order")
	itemOf    = capability.New[item]("item")
	opened    = capability.NewKind("opened", orderOf)
	added     = capability.NewKind("added", orderOf, itemOf)
	cancelled = capability.NewKind("cancelled", orderOf)
	lines     = typedtable.New[lineKey, line]("lines")
	openings  = typedtable.New[string, opening]("openings")

	ctx = context.Background()

	orders = projection.New("orders", projection.Stamp{Version: 1}, func(p *projection.Plan) {
		id, out := projection.Read(p, orderOf), projection.Emit(p, openings)
		p.On(opened, func(h capability.Header) error {
			out.Add(opening{id.Row().ID, h.Seq})
			return nil
		})
	})
)

// stock counts each item factor times over, so that builds can differ. meddle, if
// set, runs in its handler.
func stock(stamp projection.Stamp, factor int64, meddle func(item) error) *projection.Projection {
	return projection.New("stock", stamp, func(p *projection.Plan) {
		id, what := projection.Read(p, orderOf), projection.Read(p, itemOf)
		state := projection.Keep(p, lines)
		linesOf := projection.List[string](state)
		p.On(added, func(capability.Header) error {
			i := what.Row()
			if meddle != nil {
				if err := meddle(i); err != nil {
					return err
				}
			}
			key := lineKey{id.Row().ID, i.SKU}
			was, _ := state.Get(key)
			state.Put(line{key, was.Count + factor*i.Count, i.Tags})
			return nil
		})
		p.On(cancelled, func(capability.Header) error {
			all := linesOf(id.Row().ID)
			if len(all) == 0 {
				return errors.New("the order has no lines")
			}
			for _, l := range all {
				state.Delete(l.lineKey)
			}
			return nil
		})
	})
}

func shopWith(projections ...*projection.Projection) replay.Schema {
	return replay.Schema{Name: "shop", Kinds: []*capability.Kind{opened, added, cancelled}, Projections: projections}
}

// build returns the shop as a build with this version and code has it.
func build(version int, code string, factor int64) replay.Schema {
	return shopWith(orders, stock(projection.Stamp{Version: version, Code: code}, factor, nil))
}

var shop = build(1, "a", 1)

func open(id string) capability.Record   { return opened.New(orderOf.With(order{id})) }
func cancel(id string) capability.Record { return cancelled.New(orderOf.With(order{id})) }

func add(id, sku string, count int64) capability.Record {
	return added.New(orderOf.With(order{id}), itemOf.With(item{SKU: sku, Count: count}))
}

func appendAll(t *testing.T, store *replay.Store, records ...capability.Record) {
	t.Helper()
	Check(t, store.Write(ctx, func(tx *replay.Tx) error {
		for _, r := range records {
			if _, err := tx.Append(r); err != nil {
				return err
			}
		}
		return nil
	}))
}

// fill appends n orders of two lines each.
func fill(t *testing.T, store *replay.Store, n int) {
	t.Helper()
	var records []capability.Record
	for i := range n {
		id := fmt.Sprint("o", i)
		records = append(records, open(id), add(id, "pen", 1), add(id, "ink", 2))
	}
	appendAll(t, store, records...)
}

func states(store *replay.Store) (all []string) {
	for _, p := range Must(store.Status(ctx)).Projections {
		all = append(all, p.Name+" "+string(p.State))
	}
	return all
}

func seqsOf(store *replay.Store, q capability.Query) (seqs []int64) {
	Must(0, store.Read(ctx, func(s *replay.Snapshot) error {
		for _, r := range All(s.Records(q)) {
			seqs = append(seqs, r.Seq)
		}
		return nil
	}))
	return seqs
}

// bothRebuilds runs a test for each kind of rebuild, on each database.
func bothRebuilds(t *testing.T, test func(*testing.T, DB, replay.RebuildOptions)) {
	t.Helper()
	for name, online := range map[string]bool{"offline": false, "online": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			Each(t, func(t *testing.T, db DB) { test(t, db, replay.RebuildOptions{Online: online}) })
		})
	}
}

const counts = "SELECT order_id, sku, count FROM lines ORDER BY 1, 2"
