package replay_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

type holder[T any] struct {
	V T `db:"v"`
}

// holding returns a schema whose one column is a T, and a record of it.
func holding[T any](value T) (replay.Schema, capability.Record) {
	c := capability.New[holder[T]]("held")
	kind := capability.NewKind("put", c)
	return replay.Schema{Name: "x", Kinds: []*capability.Kind{kind}}, kind.New(c.With(holder[T]{value}))
}

func opens[T any](db DB, value T) error {
	schema, record := holding(value)
	store, err := db.TryOpen(schema)
	if err != nil {
		return err
	}
	return Err(store.Append(ctx, record))
}

func TestAChangeThatCannotReadHistoryIsRefused(t *testing.T) {
	type plain struct {
		N int64 `json:"n"`
	}
	type quoted struct {
		N int64 `json:"n,string"`
	}
	for name, c := range map[string]struct{ before, after func(DB) error }{
		"quoting":   {func(db DB) error { return opens(db, plain{5}) }, func(db DB) error { return opens(db, quoted{5}) }},
		"unquoting": {func(db DB) error { return opens(db, quoted{5}) }, func(db DB) error { return opens(db, plain{5}) }},
		"a length":  {func(db DB) error { return opens(db, [2]int{}) }, func(db DB) error { return opens(db, [3]int{}) }},
		"a range":   {func(db DB) error { return opens(db, 300) }, func(db DB) error { return opens(db, int8(1)) }},
		"a marshaller": {
			func(db DB) error { return opens(db, netip.IPv6Loopback()) },
			func(db DB) error { return opens(db, *big.NewInt(1)) },
		},
		"a key": {func(db DB) error { return opens(db, map[string]int{"a": 1}) }, func(db DB) error { return opens(db, map[int]int{}) }},
	} {
		t.Run(name, func(t *testing.T) {
			Each(t, func(t *testing.T, db DB) {
				Check(t, c.before(db))
				err := c.after(db)
				Is(t, err, replay.ErrIncompatible)
				Refused(t, err, "record 1 (put), table x_held, column v")
				Check(t, c.before(db))
			})
		})
	}
	db := SQLite(t)
	Check(t, errors.Join(opens(db, 100), opens(db, int8(1)), opens(db, 100)))
}

func TestAChangedDefaultOrALostRequirementIsRefused(t *testing.T) {
	type one struct {
		item
		Tier int `db:"tier,default=1"`
	}
	type two struct {
		item
		Tier int `db:"tier,default=2"`
	}
	db := SQLite(t)
	db.Open(shop)
	db.Open(schemaOf(withItem[one]()))
	Refused(t, Err(db.TryOpen(schemaOf(withItem[two]()))), "the default of column shop_item.tier was 1 and is now 2")

	db.Open(replay.Schema{Name: "shop", Kinds: []*capability.Kind{capability.NewKind("added", orderOf, itemOf.Optional())}})
	Refused(t, Err(db.TryOpen(shop)), "kind added now requires shop_item", "make it Optional")
}

func TestBigNumbersAreNeitherSharedNorSortedAsText(t *testing.T) {
	type amount struct {
		Seq int64    `db:"seq,key"`
		N   *big.Int `db:"n"`
	}
	money := capability.New[holder[*big.Int]]("money")
	paid := capability.NewKind("paid", money)
	doubling := func(table *typedtable.Table[int64, amount]) *projection.Projection {
		return projection.New(table.Name(), projection.Stamp{}, func(p *projection.Plan) {
			in, out := projection.Read(p, money), projection.Emit(p, table)
			p.On(paid, func(h capability.Header) error {
				n := in.Row().V
				out.Add(amount{h.Seq, n.Add(n, n)})
				return nil
			})
		})
	}
	first, second := typedtable.New[int64, amount]("first"), typedtable.New[int64, amount]("second")
	db := SQLite(t)
	store := db.Open(replay.Schema{Name: "x", Kinds: []*capability.Kind{paid}, Projections: []*projection.Projection{doubling(first), doubling(second)}})
	Must(store.Append(ctx, paid.New(money.With(holder[*big.Int]{new(big.Int).Lsh(big.NewInt(1), 70)}))))
	Equal(t, db.Rows("SELECT n FROM first UNION SELECT n FROM second"), []string{"2361183241434822606848"})
	Clean(t, store)
	Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
		over := typedtable.Query{Where: []typedtable.Filter{typedtable.Gt("n", big.NewInt(50))}}
		Refused(t, ending(first.Select(s, over)), "first.n", "do not sort by value")
		Refused(t, ending(first.Select(s, typedtable.Query{OrderBy: []string{"n"}})), "do not sort by value")
		return ending(first.Select(s, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("n", big.NewInt(50))}}))
	}))
}

func TestANewFloatColumnIsPreviewedWithItsDefault(t *testing.T) {
	type priced struct {
		item
		Rate float64 `db:"rate,default=1.5"`
	}
	Each(t, func(t *testing.T, db DB) {
		appendAll(t, db.Open(shop), add("o", "pen", 1))
		schema, pricedOf := withItem[priced]()
		Check(t, db.Open(schema, readOnly).Read(ctx, func(s *replay.Snapshot) error {
			r, _, err := s.Record(1)
			got, _ := pricedOf.Of(r)
			Equal(t, got.Rate, 1.5)
			return err
		}))
	})
}

func TestAValueOfAnUnknownTypeIsNotText(t *testing.T) {
	_, _, err := openings.Decode([]any{[16]byte{}, int32(1)}, 0)
	Refused(t, err, "openings.order_id", "[16]uint8")
	got, _, err := openings.Decode([]any{"o", int32(1)}, 0)
	Equal(t, []any{got, err}, []any{opening{"o", 1}, nil})
}

func TestAnOlderBuildIsToldOfARetypedColumn(t *testing.T) {
	type worded struct {
		lineKey
		Count string   `db:"count"`
		Tags  []string `db:"tags"`
	}
	retyped := typedtable.New[lineKey, worded]("lines")
	Each(t, func(t *testing.T, db DB) {
		old := db.Open(shop)
		read := func(s *replay.Snapshot) error { return ending(lines.Select(s, typedtable.Query{Limit: 1})) }
		Check(t, old.Read(ctx, read))
		db.Open(shopWith(orders, projection.New("stock", projection.Stamp{Version: 2}, func(p *projection.Plan) { projection.Keep(p, retyped) })))
		Equal(t, As[*replay.StaleError](t, old.Read(ctx, read)).State, replay.Superseded)
	})
}

func TestARemovedIndexGoes(t *testing.T) {
	type unindexed struct {
		lineKey
		Count int64    `db:"count"`
		Tags  []string `db:"tags"`
	}
	table := typedtable.New[lineKey, unindexed]("lines")
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		db.Open(shop)
		db.Exec("CREATE INDEX mine ON lines (sku)")
		next := shopWith(orders, projection.New("stock", projection.Stamp{Version: 2}, func(p *projection.Plan) { projection.Keep(p, table) }))
		Must(db.Open(next, leave).Rebuild(ctx, options))
		indexes := "SELECT name FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'lines'"
		if db.Postgres {
			indexes = "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 'lines'::regclass AND NOT indisprimary"
		}
		Equal(t, db.Rows(indexes), []string{"mine"})
	})
}

type hexID [2]byte

func (id hexID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

func (id *hexID) UnmarshalText(text []byte) error { return Err(hex.Decode(id[:], text)) }

// optionalNumber's zero value does not show that it holds numbers.
type optionalNumber struct{ digits string }

func (n optionalNumber) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(n.digits, "null")), nil }

func (n *optionalNumber) UnmarshalJSON(text []byte) error {
	n.digits = string(text)
	return nil
}

// above appends values, and returns the seqs of those that a filter finds greater than least.
func above[T any](t *testing.T, least T, values ...T) (seqs []int64, err error) {
	c := capability.New[holder[T]]("held")
	kind := capability.NewKind("put", c)
	store := SQLite(t).Open(replay.Schema{Name: "x", Kinds: []*capability.Kind{kind}})
	for _, value := range values {
		Must(store.Append(ctx, kind.New(c.With(holder[T]{value}))))
	}
	err = store.Read(ctx, func(s *replay.Snapshot) error {
		for r, err := range s.Records(capability.Query{Where: []capability.Match{c.Where(typedtable.Gt("v", least))}}) {
			if err != nil {
				return err
			}
			seqs = append(seqs, r.Seq)
		}
		return nil
	})
	return seqs, err
}

func TestIDsOfFixedWidthSortAndNumbersDoNot(t *testing.T) {
	Equal(t, Must(above(t, hexID{0, 9}, hexID{0, 8}, hexID{1, 0})), []int64{2})
	Refused(t, Err(above(t, optionalNumber{"9"}, optionalNumber{"10"})), "do not sort by value")
}

func TestEmptyRawJSONIsKept(t *testing.T) {
	type raw struct {
		R json.RawMessage `json:"r,omitempty"`
	}
	db := SQLite(t)
	Check(t, opens(db, raw{json.RawMessage("{}")}))
	Equal(t, db.Rows("SELECT v FROM x_held"), []string{`{"r":{}}`})
}

func TestABadRecordIsNotBlamedOnAnotherColumnsChange(t *testing.T) {
	type wide struct {
		N int64    `db:"n"`
		L []string `db:"l"`
	}
	type narrow struct {
		N int32    `db:"n"`
		L []string `db:"l"`
	}
	db := SQLite(t)
	db.Open(replay.Schema{Name: "x", Kinds: []*capability.Kind{capability.NewKind("put", capability.New[wide]("held"))}})
	db.Exec("INSERT INTO x_row VALUES (1, 'put', 0); INSERT INTO x_held VALUES (1, 1, '[')")
	Must(db.TryOpen(replay.Schema{Name: "x", Kinds: []*capability.Kind{capability.NewKind("put", capability.New[narrow]("held"))}}))
}
