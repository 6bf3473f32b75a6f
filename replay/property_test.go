package replay_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/apd/v3"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// dearest is the greatest amount at which a buyer has a price, and how many prices have its tax.
type dearest struct {
	Buyer   uuid.UUID       `db:"buyer,native,key"`
	Amount  decimal.Decimal `db:"amount,decimal"`
	SameTax int             `db:"same_tax"`
}

var dearestPrices = typedtable.New[uuid.UUID, dearest]("dearest")

// This lists by a text column and by a nullable decimal one, and depends on the order of decimal keys.
var dearestOfBuyer = projection.New("dearest", projection.Stamp{}, func(p *projection.Plan) {
	in, known, state := projection.Read(p, quoteOf), projection.Consult(p, prices), projection.Keep(p, dearestPrices)
	ofBuyer, withTax := projection.ListBy[uuid.UUID](known, "buyer"), projection.ListBy[*apd.Decimal](known, "tax")
	p.On(quoted, func(capability.Header) error {
		all := ofBuyer(in.Row().Buyer)
		if !slices.IsSortedFunc(all, func(a, b price) int { return a.Amount.Cmp(b.Amount) }) {
			return fmt.Errorf("the prices are out of order: %v", all)
		}
		last := all[len(all)-1]
		state.Put(dearest{last.Buyer, last.Amount, len(withTax(last.Tax))})
		return nil
	})
})

// TestEveryWayOfFoldingAServiceAgrees folds random histories of upcast records and of the new column
// types, with a random choice of the projections deferred. The reference has none deferred, and is
// appended to one record at a time.
func TestEveryWayOfFoldingAServiceAgrees(t *testing.T) {
	t.Parallel()
	seen, _ := watcher("seen", "", "")
	counted := stock(projection.Stamp{}, 1, nil)
	all := []*projection.Projection{seen, dearestOfBuyer, counted, pricing.Projections[0]}
	inline := withOldKinds(shopWith(all...), penToDozen, dozenToItem("", 2))
	inline.Kinds = append(inline.Kinds, quoted)
	const tables = "seen, dearest, lines, prices"

	Each(t, func(t *testing.T, kind DB) {
		t.Parallel()
		random := rand.New(rand.NewPCG(5, 6))
		for range 8 {
			options := replay.Options{BufferRows: []int{1, 3, 0}[random.IntN(3)]}
			// Readers come first in the list, so no inline projection consults a deferred one.
			schema := deferring(inline, all[:random.IntN(len(all)+1)]...)
			reference, db := kind.Another(), kind.Another()
			live, store := reference.Open(inline), db.Open(schema, options)
			bare := db.Open(replay.Schema{Name: inline.Name, Kinds: inline.Kinds})
			for range 12 {
				records := randomRecords(random)
				for _, r := range records {
					appendAll(t, live, r)
				}
				appendAll(t, []*replay.Store{store, store, bare}[random.IntN(3)], records...)
				if random.IntN(3) == 0 {
					Check(t, store.CatchUp(ctx))
				}
				Clean(t, store)
			}
			want := reference.Dump(live)
			check := func(how string) {
				t.Log("after", how)
				got := db.Dump(store)
				maps.DeleteFunc(got, func(table string, _ []string) bool { return strings.HasPrefix(table, "refold_deferred") })
				Equal(t, got, want)
				db.Exec("DELETE FROM " + strings.ReplaceAll(tables, ", ", "; DELETE FROM "))
			}
			Check(t, store.CatchUp(ctx))
			check("appends and catching up")
			Must(store.Rebuild(ctx, replay.RebuildOptions{Online: random.IntN(2) == 0}))
			check("a rebuild")
			for _, i := range random.Perm(len(all)) {
				Must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{all[i].Name()}}))
			}
			check("selective rebuilds")
			db.Exec("DELETE FROM refold_positions WHERE projection <> ''")
			Check(t, store.CatchUp(ctx))
			check("an upgrade")
			Check(t, errors.Join(live.Close(), store.Close(), bare.Close()))
		}
	})
}

func randomRecords(random *rand.Rand) (records []capability.Record) {
	for range 1 + random.IntN(6) {
		id := fmt.Sprint("o", random.IntN(3))
		switch random.IntN(6) {
		case 0:
			records = append(records, penAdded.New(orderOf.With(order{id})))
		case 1:
			records = append(records, addDozen(id, "ink"))
		case 2:
			records = append(records, add(id, "pen", 1+random.Int64N(2)))
		case 3:
			records = append(records, add(id, "ink", 1), cancel(id))
		default:
			records = append(records, randomQuote(random), randomQuote(random))
		}
	}
	return records
}
