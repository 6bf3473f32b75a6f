package replay_test

import (
	"errors"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// The shop's oldest records added one pen, and later ones a dozen of something.
type dozen struct {
	SKU string `db:"sku"`
}

var (
	dozenOf    = capability.New[dozen]("dozen")
	penAdded   = capability.NewKind("pen added", orderOf)
	dozenAdded = capability.NewKind("dozen added", orderOf, dozenOf)

	penToDozen = projection.Upcast(penAdded, dozenAdded, projection.Stamp{}, func(old capability.Record) ([]capability.Part, error) {
		id, _ := orderOf.Of(old)
		return []capability.Part{orderOf.With(id), dozenOf.With(dozen{"pen"})}, nil
	})
)

func dozenToItem(code string, size int64) *projection.Upcaster {
	return projection.Upcast(dozenAdded, added, projection.Stamp{Code: code}, func(old capability.Record) ([]capability.Part, error) {
		id, _ := orderOf.Of(old)
		what, _ := dozenOf.Of(old)
		switch what.SKU {
		case "error":
			return nil, errors.New("no such thing")
		case "panic":
			panic("oh")
		case "partless":
			return []capability.Part{orderOf.With(id)}, nil
		}
		return []capability.Part{itemOf.With(item{SKU: what.SKU, Count: size}), orderOf.With(id)}, nil
	})
}

func withOldKinds(schema replay.Schema, upcasters ...*projection.Upcaster) replay.Schema {
	schema.Kinds = append([]*capability.Kind{penAdded, dozenAdded}, schema.Kinds...)
	schema.Upcasters = upcasters
	return schema
}

func addDozen(id, sku string) capability.Record {
	return dozenAdded.New(orderOf.With(order{id}), dozenOf.With(dozen{sku}))
}

func TestOldRecordsAreReadInTheirNewForm(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		appendAll(t, db.Open(withOldKinds(shop)), penAdded.New(orderOf.With(order{"o"})), addDozen("o", "ink"))
		Equal(t, db.Rows(counts), nil)
		store := db.Open(withOldKinds(shop, penToDozen, dozenToItem("a", 12)))
		appendAll(t, store, add("o", "pen", 1), addDozen("o", "ink"))
		Equal(t, db.Rows(counts), []string{"o|ink|24", "o|pen|13"})
		Clean(t, store)
		for _, r := range All(store.Follow(ctx, capability.Query{Kinds: []*capability.Kind{added}, Limit: 4})) {
			_, hasItem := itemOf.Of(r)
			Equal(t, []any{r.Kind, hasItem}, []any{"added", true})
		}
		Equal(t, db.Rows("SELECT kind FROM shop_row ORDER BY seq"), []string{"pen added", "dozen added", "added", "dozen added"})

		bakers := withOldKinds(shop, penToDozen, dozenToItem("b", 13))
		Equal(t, states(db.Open(bakers, leave)), []string{"orders current", "stock stale"})
		store = db.Open(bakers)
		Equal(t, db.Rows(counts), []string{"o|ink|26", "o|pen|14"})
		for sku, says := range map[string]string{"error": "no such thing", "panic": "panicked: oh", "partless": "requires a row of capability item"} {
			Refused(t, Err(store.Append(ctx, addDozen("o", sku))), "record 5 (dozen added)", "upcasting it to added", says)
		}
	})
}

func TestUpcastersThatDoNotFitAreRefused(t *testing.T) {
	back := projection.Upcast(added, penAdded, projection.Stamp{}, nil)
	unlisted := shop
	unlisted.Upcasters = []*projection.Upcaster{penToDozen}
	for says, schema := range map[string]replay.Schema{
		"lead back":          withOldKinds(shopWith(), penToDozen, dozenToItem("", 1), back),
		"two upcasters":      withOldKinds(shop, penToDozen, penToDozen),
		"handle pen added":   withOldKinds(shop, back),
		"stays listed":       unlisted,
		"an upcaster is nil": withOldKinds(shop, nil),
	} {
		Refused(t, Err(SQLite(t).TryOpen(schema)), says)
	}
}
