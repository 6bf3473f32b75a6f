package replay_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

type (
	priceKey struct {
		Amount decimal.Decimal `db:"amount,decimal,key"`
		ID     uuid.UUID       `db:"id,native,key"`
	}
	priceDetail struct {
		Tax   *apd.Decimal    `db:"tax,decimal,index"`
		Buyer uuid.UUID       `db:"buyer,text,index"`
		From  netip.Addr      `db:"address,text"`
		Due   time.Time       `db:"due,native,index"`
		Extra json.RawMessage `db:"extra,native"`
	}
	price struct {
		priceKey
		priceDetail
	}
	quote struct {
		Amount string    `db:"amount,decimal,index"`
		ID     uuid.UUID `db:"id,native"`
		priceDetail
	}
)

var (
	quoteOf = capability.New[quote]("quote")
	quoted  = capability.NewKind("quoted", quoteOf)
	prices  = typedtable.New[priceKey, price]("prices")

	pricing = replay.Schema{Name: "pricing", Kinds: []*capability.Kind{quoted}, Projections: []*projection.Projection{
		projection.New("prices", projection.Stamp{}, func(p *projection.Plan) {
			in, state := projection.Read(p, quoteOf), projection.Keep(p, prices)
			p.On(quoted, func(capability.Header) error {
				key := priceKey{decimal.RequireFromString(in.Row().Amount), in.Row().ID}
				state.Get(key)
				state.Put(price{key, in.Row().priceDetail})
				return nil
			})
		}),
	}}
)

func randomDecimal(random *rand.Rand) string {
	if random.IntN(4) == 0 {
		return []string{"0", "-0.00", "1.50", "1.5", "-1", "-1.5", "9007199254740993", "9007199254740992.000000000001"}[random.IntN(8)]
	}
	return fmt.Sprintf("%de%d", random.IntN(2001)-1000, random.IntN(61)-30)
}

func randomQuote(random *rand.Rand) capability.Record {
	q := quote{Amount: randomDecimal(random), ID: uuid.UUID{15: byte(random.IntN(3))}}
	if random.IntN(3) > 0 {
		q.Tax, _, _ = apd.NewFromString(randomDecimal(random))
	}
	q.Buyer = uuid.UUID{0: byte(random.IntN(4) * 60)}
	q.From = netip.MustParseAddr("2001:db8::1")
	q.Due = time.Date([]int{0, 1969, 2026, 9999}[random.IntN(4)], 3, 1, 0, 0, 0, 1000*random.IntN(3), time.UTC)
	q.Extra = json.RawMessage([]string{`{"bb": 1.50, "a":[1e3, "\u00e9\n"], "c": null}`, `"x"`, `-0.0`, `1e-7`}[random.IntN(4)])
	return quoted.New(quoteOf.With(q))
}

func selectPrices(store *replay.Store, q typedtable.Query) (rows []price) {
	Must(0, store.Read(ctx, func(s *replay.Snapshot) error {
		rows = All(prices.Select(s, q))
		return nil
	}))
	return rows
}

func exactly(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

func TestDecimalsOrderAndFilterByValue(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(pricing)
		random := rand.New(rand.NewPCG(1, 2))
		var records []capability.Record
		distinct := map[string]bool{}
		for range 300 {
			records = append(records, randomQuote(random))
			q, _ := quoteOf.Of(records[len(records)-1])
			distinct[exactly(q.Amount).String()+q.ID.String()] = true
		}
		appendAll(t, store, records[:250]...)
		for _, r := range records[250:] {
			appendAll(t, store, r)
		}
		Clean(t, store)
		all := selectPrices(store, typedtable.Query{})
		Equal(t, len(all), len(distinct))
		Equal(t, slices.IsSortedFunc(all, func(a, b price) int { return a.Amount.Cmp(b.Amount) }), true)

		for range 15 {
			pivot := all[random.IntN(len(all))]
			count := func(keep func(price) bool) int {
				return len(slices.DeleteFunc(slices.Clone(all), func(p price) bool { return !keep(p) }))
			}
			found := func(f typedtable.Filter) int {
				return len(selectPrices(store, typedtable.Query{Where: []typedtable.Filter{f}}))
			}
			Equal(t, found(typedtable.Gt("amount", pivot.Amount)), count(func(p price) bool { return p.Amount.GreaterThan(pivot.Amount) }))
			Equal(t, found(typedtable.Eq("amount", pivot.Amount.StringFixed(40))), count(func(p price) bool { return p.Amount.Equal(pivot.Amount) }))
			Equal(t, found(typedtable.Le("amount", -1)), count(func(p price) bool { return p.Amount.Cmp(decimal.New(-1, 0)) <= 0 }))
			Equal(t, found(typedtable.In("buyer", pivot.Buyer)), count(func(p price) bool { return p.Buyer == pivot.Buyer }))
			Equal(t, found(typedtable.Ge("id", pivot.ID)), count(func(p price) bool { return p.ID[15] >= pivot.ID[15] }))
			Equal(t, found(typedtable.Lt("due", pivot.Due)), count(func(p price) bool { return p.Due.Before(pivot.Due) }))
			Equal(t, found(typedtable.Eq("extra", pivot.Extra)), count(func(p price) bool { return string(p.Extra) == string(pivot.Extra) }))
		}

		before := db.Dump(store)
		db.Exec("DELETE FROM prices WHERE tax IS NULL; UPDATE prices SET tax = '7'")
		Must(store.Rebuild(ctx, replay.RebuildOptions{Online: true}))
		Equal(t, db.Dump(store), before)
	})
}

func TestPagesGiveEachRowOnce(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(pricing)
		random := rand.New(rand.NewPCG(3, 4))
		for range 40 {
			appendAll(t, store, randomQuote(random))
		}
		for _, order := range [][]string{nil, {"tax"}, {"buyer", "tax"}, {"due"}, {"tax", "due"}, {"amount", "id", "tax"}} {
			for _, descending := range []bool{false, true} {
				q := typedtable.Query{OrderBy: order, Descending: descending}
				want := selectPrices(store, q)
				var got []price
				q.Limit = 3
				for page := selectPrices(store, q); len(page) > 0 && len(got) <= len(want); page = selectPrices(store, q) {
					got = append(got, page...)
					q.After = prices.Bookmark(page[len(page)-1])
				}
				Equal(t, fmt.Sprint(got), fmt.Sprint(want))
			}
		}
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			Refused(t, ending(prices.Select(s, typedtable.Query{After: lines.Bookmark(line{})})), "a row of lines")
			return nil
		}))
	})
}

func TestPlainSQLReadsTheNewTypesNaturally(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(pricing)
		id := uuid.MustParse("0198a000-0000-7000-8000-00000000000a")
		detail := priceDetail{Buyer: id, Due: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), Extra: []byte(`{"b": 1, "a": 2.50}`)}
		appendAll(t, store, quoted.New(quoteOf.With(quote{"12.50", id, detail})))
		Equal(t, db.Rows(fmt.Sprintf("SELECT amount, extra->>'a' FROM prices WHERE id = '%s' AND buyer = '%[1]s'", id)), []string{"12.5|2.5"})
		if db.Postgres {
			const types = "SELECT concat_ws(' ', pg_typeof(amount), pg_typeof(id), pg_typeof(extra), due = '2026-03-01Z') FROM prices"
			Equal(t, db.Rows(types), []string{"numeric uuid jsonb t"})
		}
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			row, _, err := prices.Decode(Must(s.SQL().QueryRowxContext(ctx, "SELECT "+prices.Columns("p")+" FROM prices p").SliceScan()), 0)
			Equal(t, fmt.Sprint(row.Amount, row.ID, row.Due), fmt.Sprint("12.5 ", id, detail.Due))
			return err
		}))
		for _, amount := range []string{"NaN", "", "1/3", "1e999999999", "1,5", strings.Repeat("9", 1001)} {
			Equal(t, As[*capability.RecordError](t, Err(store.Append(ctx, quoted.New(quoteOf.With(quote{amount, id, detail}))))).Column, "amount")
		}
	})
}

func TestAdoptedColumnsTakeTextAndDecimals(t *testing.T) {
	type paid struct {
		Payer  uuid.UUID       `db:"payer,text"`
		Amount decimal.Decimal `db:"amount,decimal"`
	}
	db, payer := SQLite(t), uuid.UUID{1}
	db.Exec("CREATE TABLE log (kind TEXT, payer TEXT, amount)")
	db.Exec("INSERT INTO log VALUES ('paid', $1, 0.1), ('paid', $1, '10.50'), ('paid', $1, 9)", payer.String())
	payment := capability.Columns[paid]()
	kinds := []*capability.Kind{capability.NewKind("paid", payment)}
	store := db.Open(replay.Schema{Name: "p", Log: capability.Log{Table: "log", Kind: "kind"}, Kinds: kinds})
	where := func(f typedtable.Filter) []int64 {
		return seqsOf(store, capability.Query{Where: []capability.Match{payment.Where(f)}})
	}
	Equal(t, where(typedtable.In("amount", "10.5", "0.10")), []int64{1, 2})
	Equal(t, where(typedtable.Gt("amount", decimal.New(2, 0))), []int64{2, 3})
	Equal(t, where(typedtable.Eq("payer", payer)), []int64{1, 2, 3})
}

func TestTypesThatWouldBeStoredWronglyAreRefused(t *testing.T) {
	refused := func(says string, declare func()) {
		t.Helper()
		defer func() { Refused(t, fmt.Errorf("%v", recover()), says) }()
		declare()
	}
	refused("tag it text or decimal", func() {
		capability.New[struct {
			Amount decimal.Decimal `db:"amount,native"`
		}]("c")
	})
	refused("a pointer to the plain type", func() {
		capability.New[struct {
			ID uuid.NullUUID `db:"id,text"`
		}]("c")
	})

	type rounded struct {
		Amount *big.Float `db:"amount,decimal"`
	}
	amountOf := capability.New[rounded]("amount")
	paid := capability.NewKind("paid", amountOf)
	amount, _ := new(big.Float).SetPrec(200).SetString("1234567890123456789012345.67")
	store := SQLite(t).Open(replay.Schema{Name: "p", Kinds: []*capability.Kind{paid}})
	Refused(t, Err(store.Append(ctx, paid.New(amountOf.With(rounded{amount})))), "would read back as")
}
