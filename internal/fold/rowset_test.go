package fold

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/refold/refold/internal/data"
)

func TestARowSetBehavesAsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, keys := range []int64{3, 500, 30_000} {
		var set rowSet
		model, given := map[string]string{}, map[string]string{}
		for seq := range int64(100_000) {
			key := data.Pack(nil, data.Int(random.Int64N(keys)))
			want := model[string(key)]
			var before string
			if random.IntN(4) == 0 {
				before = set.remove(key)
				delete(model, string(key))
			} else {
				width := random.IntN(40)
				if seq%5000 == 0 {
					width = pageBytes - 100 + random.IntN(200)
				}
				row := data.Pack(data.Pack(key, data.Int(seq)), data.Text(strings.Repeat("x", width)))
				before = set.put(version{row: row, keyLen: len(key), origin: data.Origin{Seq: seq}})
				model[string(key)] = string(row)
			}
			if before != want || set.get(key) != model[string(key)] {
				t.Fatalf("at %d the row was %q, and should have been %q", seq, before, want)
			}
			given[want] = before
		}
		if !maps.Equal(maps.Collect(set.all), model) {
			t.Fatalf("with %d keys the rows differ", keys)
		}
		for v := range set.versions {
			if values := data.UnpackAll(v.text()); values[1].Int != v.origin.Seq {
				t.Fatalf("the row %v has the origin %v", values, v.origin)
			}
		}
		for want, row := range given {
			if row != want {
				t.Fatalf("a row that was handed out has changed from %q to %q", want, row)
			}
		}
		if pages := len(set.pages); pages*pageBytes > 3*set.liveBytes+8*pageBytes {
			t.Fatalf("%d pages hold %d live bytes", pages, set.liveBytes)
		}
	}
}
