package replay_test

import (
	"errors"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// These stores have all that the second release can keep: an erasure, a skip, a kept table, a deferred
// projection that is behind, and a failing subscription.
func TestTheSecondReleasesStoreOpens(t *testing.T) {
	for _, name := range []string{"release2-shop.sqlite3.gz", "release2-shop.sql.gz"} {
		t.Run(name, func(t *testing.T) {
			db := Stored(t, "../testdata/stores/"+name)
			before := db.Stamps()
			options := replay.Options{SideBySide: true, OnStale: replay.RefuseStale}
			schema := shopWith(stock(projection.Stamp{Version: 2, Code: "b"}, 10, nil))
			schema.Deferred = []*projection.Projection{orders}
			store := db.Open(schema, options)

			Equal(t, states(store), []string{"stock current", "orders behind", "stock@dd9eb4ed retired"})
			Equal(t, seqsOf(store, capability.Query{}), []int64{1, 2, 3, 4, 6})
			status := Must(store.Status(ctx))
			Equal(t, status.Subscriptions, []replay.SubscriptionStatus{{"mail", 3, "record 4 (opened): no mailbox"}})
			Equal(t, status.Erasures[0].Seqs, []int64{2})
			Clean(t, store)

			older := db.Open(shop, options)
			appendAll(t, older, add("a", "pen", 1))
			appendAll(t, store, add("a", "pen", 1))
			Equal(t, db.Rows(counts), []string{"a|gone|10", "a|pen|40"})
			Clean(t, store)
			Clean(t, older)
			Equal(t, db.Stamps(), before)
		})
	}
}

// closing consults the stock, and notes the first line of each order that is opened.
var closing = projection.New("closing", projection.Stamp{}, func(p *projection.Plan) {
	id, out := projection.Read(p, orderOf), projection.Keep(p, openings)
	linesOf := projection.ListBy[string](projection.Consult(p, lines), "order_id")
	p.On(opened, func(h capability.Header) error {
		out.Put(opening{linesOf(id.Row().ID)[0].SKU, h.Seq})
		return nil
	})
})

var picked = typedtable.New[string, opening]("picked")

// picky is deferred, and fails on the record that opens the order b.
var picky = projection.New("picky", projection.Stamp{}, func(p *projection.Plan) {
	id, out := projection.Read(p, orderOf), projection.Emit(p, picked)
	p.On(opened, func(h capability.Header) error {
		if id.Row().ID == "b" {
			return errors.New("not b")
		}
		out.Add(opening{id.Row().ID, h.Seq})
		return nil
	})
})

// These stores have what the third release adds: private twins, a stopped projection, a record that a subscription
// has passed over, a lease, and a column of the owner's.
func TestTheThirdReleasesStoreOpens(t *testing.T) {
	for _, name := range []string{"release3-shop.sqlite3.gz", "release3-shop.sql.gz"} {
		t.Run(name, func(t *testing.T) {
			db := Stored(t, "../testdata/stores/"+name)
			before := db.Stamps()
			schema := shopWith(stock(projection.Stamp{}, 1, nil), closing)
			schema.Deferred = []*projection.Projection{picky}
			store := db.Open(schema, replay.Options{SideBySide: true, OnStale: replay.RefuseStale})

			Equal(t, states(store), []string{"stock current", "closing current", "picky stopped"})
			Equal(t, Must(store.Status(ctx)).PassedOver, []replay.PassedRecord{{"mail", 4, "record 4 (opened): no mailbox", false}})
			appendAll(t, store, add("c", "cap", 1), open("c"))
			Equal(t, db.Rows("SELECT order_id FROM openings ORDER BY seq"), []string{"pen", "ink", "cap"})
			Equal(t, db.Rows("SELECT sku FROM "+db.Tables("refold_private")[0]+" ORDER BY 1"), []string{"cap", "ink", "pen"})
			Must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{"stock"}}))
			Equal(t, db.Rows("SELECT sku FROM lines WHERE remark = 'mine'"), []string{"pen"})
			Clean(t, store)
			Equal(t, db.Stamps(), before)
		})
	}
}
