package replay_test

import (
	"os"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// withItem is the shop's history with another row type for items.
func withItem[R any](extra ...capability.Use) (replay.Schema, *capability.Capability[R]) {
	c := capability.New[R]("item")
	return replay.Schema{Name: "shop", Kinds: []*capability.Kind{opened, capability.NewKind("added", append(extra, orderOf, c)...)}}, c
}

func schemaOf[R any](s replay.Schema, _ R) replay.Schema { return s }

func TestAdditionsApplyAtOpen(t *testing.T) {
	type richer struct {
		item
		Note *string `db:"note,index"`
		Unit string  `db:"unit,default=it's, each"`
		Gift bool    `db:"gift,default=true"`
	}
	coupon := capability.New[order]("coupon")
	Each(t, func(t *testing.T, db DB) {
		old := db.Open(shop)
		appendAll(t, old, add("o", "pen", 1))
		schema, richerOf := withItem[richer](coupon.Optional())
		paid := capability.NewKind("paid", orderOf)
		schema.Kinds = append(schema.Kinds, paid)
		readsAsDefaults := func(store *replay.Store, seq int64) {
			Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
				r, _, err := s.Record(seq)
				got, _ := richerOf.Of(r)
				Equal(t, got, richer{item{SKU: "pen", Count: 1}, nil, "it's, each", true})
				return err
			}))
		}
		readsAsDefaults(db.Open(schema, replay.Options{ReadOnly: true}), 1)
		Equal(t, db.Tables("shop_coupon"), nil)

		next := db.Open(schema)
		Equal(t, db.Tables("shop_coupon"), []string{"shop_coupon"})
		appendAll(t, next, paid.New(orderOf.With(order{"o"})),
			schema.Kinds[1].New(orderOf.With(order{"o"}), richerOf.With(richer{item: item{SKU: "pen", Count: 3}}), coupon.With(order{"c"})))

		// The older build goes on, whether it was running or starts now.
		appendAll(t, old, add("o", "pen", 1))
		appendAll(t, db.Open(shop), add("o", "pen", 1))
		readsAsDefaults(next, 1)
		readsAsDefaults(next, 5)
		Equal(t, seqsOf(old, capability.Query{}), []int64{1, 3, 4, 5})
		Equal(t, db.Rows(counts), []string{"o|pen|6"})
		Clean(t, old)
		Clean(t, next)
	})
}

func TestAnOlderBuildReadsWhatANewerOneCreated(t *testing.T) {
	db := SQLite(t)
	newer := schemaOf(withItem[struct {
		item
		Note *string `db:"note"`
	}]())
	newer.Projections = []*projection.Projection{projection.New("orders", projection.Stamp{Version: 9}, func(*projection.Plan) {})}
	appendAll(t, db.Open(newer), open("o"))
	old := db.Open(shop)
	Equal(t, seqsOf(old, capability.Query{}), []int64{1})
	Refused(t, Err(old.Append(ctx, open("p"))), "superseded")
}

func TestChangesThatWouldMisreadHistoryAreRefused(t *testing.T) {
	type sku struct {
		SKU string `db:"sku"`
	}
	Each(t, func(t *testing.T, db DB) {
		db.Open(shop)
		for says, schema := range map[string]replay.Schema{
			"shop_item.count was removed or renamed": schemaOf(withItem[struct {
				sku
				Count *int64 `db:"quantity"`
			}]()),
			"shop_item.count was integer and is now real": schemaOf(withItem[struct {
				sku
				Count float64 `db:"count"`
			}]()),
			"$[]:text in column shop_item.tags was removed, renamed or retyped": schemaOf(withItem[struct {
				sku
				Count int64   `db:"count"`
				Tags  []int64 `db:"tags"`
			}]()),
			"no value for the new column shop_item.cents": schemaOf(withItem[struct {
				item
				Cents int64 `db:"cents"`
			}]()),
			"kind added now requires shop_coupon":    schemaOf(withItem[item](capability.New[order]("coupon"))),
			"kind added no longer carries shop_item": {Name: "shop", Kinds: []*capability.Kind{capability.NewKind("added", orderOf)}},
		} {
			err := Err(db.TryOpen(schema))
			Is(t, err, replay.ErrIncompatible)
			Refused(t, err, says)
		}
		Equal(t, db.Tables("shop_"), []string{"shop_item", "shop_order", "shop_row"})
	})
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	db := SQLite(t)
	Check(t, db.Open(shop).Close())
	db.Exec("INSERT INTO refold_format VALUES (2)")
	before := Must(os.ReadFile(db.Target))
	Refused(t, Err(db.TryOpen(shop)), "format 2", "newer build")
	Equal(t, Must(os.ReadFile(db.Target)), before)
}

// If this fails, every stored projection in the world would be rebuilt, and every
// stored history checked as if its schema had changed. Mend the code, not the test.
func TestStampsArePinned(t *testing.T) {
	db := SQLite(t)
	db.Open(shop)
	Equal(t, db.Rows(`SELECT document ->> '$.projections.stock.stamp', document ->> '$.tables.shop_item.accepted[0]',
document ->> '$.kinds.added.accepted[0]' FROM refold_catalog`), []string{"296e40b84f6f37831e2966a6|fb95bbc57b3cf935fb77e5fc|39a15842765ae6dc831f2f43"})
}
