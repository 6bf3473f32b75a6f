package replay_test

import (
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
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
