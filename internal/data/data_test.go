package data

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

var rows = rapid.Custom(func(t *rapid.T) []Value {
	bytes := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 'a', 0xff}), 0, 3)
	return []Value{
		Text(rapid.StringOfN(rapid.SampledFrom([]rune("aé\x01")), 0, 1, -1).Draw(t, "text")),
		Blob(string(bytes.Draw(t, "blob"))),
		Real(rapid.SampledFrom([]float64{-1e300, -1.5, 0, 1e-300, 2}).Draw(t, "real")),
		Int(rapid.Int64().Draw(t, "int")),
	}
})

func TestPackedRowsKeepValuesAndOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rows.Draw(t, "a"), rows.Draw(t, "b")
		want := cmp.Or(cmp.Compare(a[0].Text, b[0].Text), cmp.Compare(a[1].Text, b[1].Text), cmp.Compare(a[2].Float(), b[2].Float()), cmp.Compare(a[3].Int, b[3].Int))
		if got := cmp.Compare(string(PackAll(nil, a)), string(PackAll(nil, b))); got != want {
			t.Fatalf("packed order is %d, want %d", got, want)
		}
		a = append(a, Value{}, Text("a\x00b"))
		if got := UnpackAll(string(PackAll(nil, a))); !slices.Equal(got, a) {
			t.Fatalf("got back %v", got)
		}
	})
}

func TestSortIsByKeyAndStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type row struct {
			key string
			seq int64
		}
		var batch Batch
		var want []row
		for i, values := range rapid.SliceOfN(rows, 0, 200).Draw(t, "rows") {
			key := PackAll(nil, values[:2])
			batch.Add(PackAll(nil, values), len(key), Origin{Seq: int64(i)})
			want = append(want, row{string(key), int64(i)})
		}
		batch.Sort()
		slices.SortStableFunc(want, func(a, b row) int { return cmp.Compare(a.key, b.key) })
		for i, w := range want {
			if got := (row{batch.Key(i), batch.Origin(i).Seq}); got != w {
				t.Fatalf("row %d is %v, want %v", i, got, w)
			}
		}
	})
}
