package typedtable_test

import (
	"database/sql"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func declare[K, R any](name string, indexes ...typedtable.Index) (err error) {
	defer func() { err, _ = recover().(error) }()
	typedtable.New[K, R](name, indexes...)
	return nil
}

func TestBadDeclarationsNameTheField(t *testing.T) {
	type id struct {
		ID int `db:"id,key"`
	}
	type pair struct {
		A string `db:"a,key"`
		B int    `db:"b,key"`
		C int    `db:"c"`
		D int    `db:"d"`
	}
	type key struct {
		A string
		B int
	}
	for says, err := range map[string]error{
		"Untagged: it names no column": declare[int, struct {
			id
			Untagged int
		}]("t"),
		"hidden: it is unexported": declare[int, struct {
			id
			hidden int `db:"h"`
		}]("t"),
		"F: $ is a func()": declare[int, struct {
			id
			F func() `db:"f"`
		}]("t"),
		"$[].x is unexported": declare[int, struct {
			id
			L []struct{ x int } `db:"l"`
		}]("t"),
		"Twin: column ID is already field ID": declare[int, struct {
			id
			Twin int `db:"ID"`
		}]("t"),
		`unknown option "primary"`: declare[int, struct {
			ID int `db:"id,primary"`
		}]("t"),
		"a key cannot be nullable": declare[*int, struct {
			ID *int `db:"id,key"`
		}]("t"),
		`N: default "300": 300 does not fit`: declare[int, struct {
			id
			N int8 `db:"n,default=300"`
		}]("t"),
		"has no key":                    declare[int, struct{}]("t"),
		"does not match key field ID":   declare[string, id]("t"),
		"lacks key field B":             declare[string, pair]("t"),
		"is over 63 bytes":              declare[int, id](strings.Repeat("t", 64)),
		"must be lower-case":            declare[int, id](`t"; DROP`),
		"is reserved":                   declare[int, id]("refold_t"),
		"(a) is a prefix of the key":    declare[key, pair]("t", typedtable.Index{"a"}),
		"(c) is a prefix of index (c, ": declare[key, pair]("t", typedtable.Index{"c", "d"}, typedtable.Index{"c"}),
		"names e, which is not":         declare[key, pair]("t", typedtable.Index{"e"}),
	} {
		Refused(t, err, says)
	}
	Check(t, declare[key, pair]("t", typedtable.Index{"b"}, typedtable.Index{"c", "d"}))
}

type (
	colour string
	nested struct {
		When time.Time         `json:"when"`
		Tags map[string]uint16 `json:"tags"`
		Wait time.Duration     `json:"wait"`
	}
	values struct {
		Name   string           `db:"name,index"`
		Small  int8             `db:"small"`
		Big    uint64           `db:"big"`
		Real   float64          `db:"real"`
		Flag   bool             `db:"flag"`
		Colour colour           `db:"colour"`
		Bytes  []byte           `db:"bytes"`
		At     time.Time        `db:"at"`
		Maybe  *int64           `db:"maybe"`
		Null   sql.Null[colour] `db:"null"`
		Words  []string         `db:"words"`
		Counts []int64          `db:"counts"`
		Nested *nested          `db:"nested"`
	}
	row struct {
		Seq int64 `db:"seq,key"`
		values
	}
)

var (
	given  = capability.New[values]("given")
	put    = capability.NewKind("put", given)
	things = typedtable.New[int64, row]("things")
	schema = replay.Schema{Name: "test", Kinds: []*capability.Kind{put}, Projections: []*projection.Projection{
		projection.New("things", projection.Stamp{}, func(p *projection.Plan) {
			in, out := projection.Read(p, given), projection.Emit(p, things)
			p.On(put, func(h capability.Header) error {
				out.Add(row{h.Seq, in.Row()})
				return nil
			})
		}),
	}}
)

func selectAll(t *testing.T, store *replay.Store, q typedtable.Query) (rows []row, err error) {
	t.Helper()
	return rows, store.Read(t.Context(), func(s *replay.Snapshot) error {
		for r, err := range things.Select(s, q) {
			if err != nil {
				return err
			}
			rows = append(rows, r)
		}
		return nil
	})
}

func TestEveryTypeComesBackNormalised(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(schema)
		at := time.Date(2026, 3, 1, 10, 0, 0, 123456789, time.FixedZone("", 3600))
		full := values{"é'\"", -128, math.MaxInt64, math.Inf(-1), true, "red", []byte{0, 255, 0}, at, new(int64(-7)), sql.Null[colour]{V: "blue", Valid: true},
			[]string{"a,b", "q\"\\\n", `\u0000`, "日本"}, []int64{0, -1, math.MaxInt64}, &nested{at, map[string]uint16{"b": 2, "a": 1}, time.Second}}
		Check(t, store.Write(t.Context(), func(tx *replay.Tx) error {
			for range 50 { // enough for the bulk paths
				Must(tx.Append(put.New(given.With(full))))
				Must(tx.Append(put.New(given.With(values{Real: math.Copysign(0, -1), Words: []string{"plain", "é"}, Counts: []int64{1, 20}}))))
			}
			return nil
		}))
		Must(store.Append(t.Context(), put.New(given.With(full))))
		full.At, full.Nested.When = at.UTC().Truncate(time.Microsecond), at.UTC().Truncate(time.Microsecond)
		for range 2 {
			var rows []row
			Check(t, store.Read(t.Context(), func(s *replay.Snapshot) error {
				rows = All(things.Select(s, typedtable.Query{}))
				return nil
			}))
			Equal(t, []row{rows[0], rows[1], rows[100]}, []row{{1, full}, {2, values{Words: []string{"plain", "é"}, Counts: []int64{1, 20}}}, {101, full}})
			Equal(t, rows[0].At.Location() == time.UTC, true)
			Clean(t, store)
			Must(store.Rebuild(t.Context(), replay.RebuildOptions{}))
		}
	})
}

func TestWhatCannotBeHeldExactlyIsRefused(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(schema)
		for says, bad := range map[string]values{
			"column real: NaN":                  {Real: math.NaN()},
			"column name: text cannot hold":     {Name: "a\x00"},
			"column colour: text must be valid": {Colour: "\xff"},
			"column words: text cannot hold":    {Words: []string{"\x00"}},
			"column words: ":                    {Words: []string{"\xff"}},
			"column big: ":                      {Big: math.MaxUint64},
			"column at: the year 10000":         {At: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
			"over the limit of 2000":            {Name: strings.Repeat("n", 1993)},
		} {
			Refused(t, Err(store.Append(t.Context(), put.New(given.With(bad)))), "table test_given", says)
		}
		Equal(t, Must(store.Append(t.Context(), put.New(given.With(values{Name: strings.Repeat("n", 1992)})))), 1)
	})
}

func TestQueries(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var last string
		store := db.Hooked(schema, replay.Options{}, func(sql string) error {
			if strings.Contains(sql, `FROM "things"`) {
				last = sql
			}
			return nil
		})
		for i, name := range []string{"b", "B", "é", "a", "b"} {
			v := values{Name: name, Flag: i%2 == 0, Real: float64(i)}
			if i > 2 {
				v.Maybe = new(int64(9 - i))
			}
			Must(store.Append(t.Context(), put.New(given.With(v))))
		}
		where := func(filters ...typedtable.Filter) typedtable.Query { return typedtable.Query{Where: filters} }
		for _, c := range []struct {
			q    typedtable.Query
			want string
		}{
			{typedtable.Query{OrderBy: []string{"name"}}, "24153"},
			{typedtable.Query{OrderBy: []string{"maybe"}}, "12354"},
			{typedtable.Query{OrderBy: []string{"maybe"}, Descending: true, Limit: 3}, "453"},
			{where(typedtable.Gt("seq", 1), typedtable.Le("real", 3)), "234"},
			{where(typedtable.Ge("name", "b"), typedtable.Lt("name", "c"), typedtable.Eq("flag", true)), "15"},
			{where(typedtable.Eq[*int64]("maybe", nil)), "123"},
			{where(typedtable.In("name", "a", "é", "'; --")), "34"},
			{where(typedtable.In[string]("name")), ""},
			{where(typedtable.Eq("name", "b"), typedtable.Eq("small", 1).If(false)), "15"},
		} {
			got := ""
			Check(t, store.Read(t.Context(), func(s *replay.Snapshot) error {
				for _, r := range All(things.Select(s, c.q)) {
					got += fmt.Sprint(r.Seq)
				}
				return nil
			}))
			Equal(t, got, c.want)
		}
		_, conditions, _ := strings.Cut(last, "WHERE")
		Equal(t, conditions, ` t."name" = $1 ORDER BY t."seq"`)
		Refused(t, Err(selectAll(t, store, where(typedtable.Eq("nmae", "b")))), `things has no column "nmae"`)
		Refused(t, Err(selectAll(t, store, typedtable.Query{OrderBy: []string{"1; DROP"}})), "things has no column")
		Refused(t, Err(selectAll(t, store, where(typedtable.Eq("at", 5)))), "things.at", "integer", "time")

		db.Exec("UPDATE things SET small = 300 WHERE seq = 2")
		Refused(t, Err(selectAll(t, store, typedtable.Query{})), "things.small: 300 does not fit in int8")
	})
}

func TestOneSelectJoinsTablesThatShareColumnNames(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(schema)
		Must(store.Append(t.Context(), put.New(given.With(values{Name: "first", Flag: true}))))
		Must(store.Append(t.Context(), put.New(given.With(values{Name: "second"}))))
		Check(t, store.Read(t.Context(), func(s *replay.Snapshot) error {
			cells := Must(s.SQL().QueryRowxContext(t.Context(), "SELECT "+things.Columns("a")+", "+things.Columns("b")+" FROM things a JOIN things b ON b.seq = a.seq + 1").SliceScan())
			a, next, err := things.Decode(cells, 0)
			Check(t, err)
			b, end, err := things.Decode(cells, next)
			Equal(t, []any{a.Name, a.Flag, b.Name, end}, []any{"first", true, "second", len(cells)})
			return err
		}))
	})
}
