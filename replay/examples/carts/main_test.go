package main

import (
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// The first release built this store over another program's log, and skipped record 4.
func TestTheFirstReleasesAdoptedLogOpens(t *testing.T) {
	db := Stored(t, "../../../testdata/stores/release1-carts.sqlite3.gz")
	before := db.Stamps()
	Clean(t, db.Open(schema, replay.Options{ReadOnly: true, OnStale: replay.RefuseStale}))
	store := db.Open(schema, replay.Options{OnStale: replay.RefuseStale})
	db.Exec(`INSERT INTO emt_messages (stream_id, message_type, message_data) VALUES ('cart-2', 'ItemAdded', '{"product":{"cents":5},"quantity":1}')`)
	Check(t, store.CatchUp(t.Context()))
	Equal(t, db.Rows("SELECT * FROM cart_totals ORDER BY 1"), []string{"cart-1|confirmed|2|300", "cart-2|open|6|755"})
	Clean(t, store)
	Equal(t, db.Stamps(), before)
}
