package spill_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/refold/refold/internal/data"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/spill"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

var shape = &data.Shape{Name: "t", Keys: 1, Columns: []data.Column{{Name: "k"}, {Name: "v"}}}

const keyLen = 9

func row(key int64, value string) []byte {
	return data.PackAll(nil, []data.Value{data.Int(key), data.Text(value)})
}

func TestAFileGivesEachKeysLastStateInOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		file := spill.New(shape)
		defer file.Close()
		want := map[int64]string{}
		for seq, key := range rapid.SliceOfN(rapid.Int64Range(-20, 20), 0, 60).Draw(rt, "keys") {
			if strings.HasPrefix(want[key], "row") {
				continue
			}
			origin := data.Origin{Seq: int64(seq)}
			width := rapid.SampledFrom([]int{-1, 0, 3, 70_000}).Draw(rt, "width")
			if width < 0 {
				want[key] = fmt.Sprint("removed by ", seq)
				Check(rt, file.AddRow(data.Delete, string(row(key, "")[:keyLen]), keyLen, origin))
			} else {
				want[key] = fmt.Sprint("row of ", width, " by ", seq)
				Check(rt, file.AddRow(data.Insert, string(row(key, strings.Repeat("v", width))), keyLen, origin))
			}
		}
		cursor := Must(file.Read(t.Context()))
		for _, key := range slices.Sorted(maps.Keys(want)) {
			values := data.UnpackAll(string(cursor.Row))
			got := fmt.Sprint("removed by ", cursor.Origin.Seq)
			if !cursor.Removed {
				got = fmt.Sprint("row of ", len(values[1].Text), " by ", cursor.Origin.Seq)
			}
			Equal(rt, []any{cursor.Valid(), values[0].Int, got}, []any{true, key, want[key]})
			Check(rt, cursor.Next())
		}
		Equal(rt, cursor.Valid(), false)
	})
}

func overlapping(sink data.Sink) error {
	for _, keys := range [][]int64{{2, 5}, {1, 6}, {3, 4}} {
		var rows data.Batch
		for _, key := range keys {
			rows.Add(row(key, "v"), keyLen, data.Origin{})
		}
		if err := sink(data.Change{Table: shape, Rows: &rows, Overlaps: true}); err != nil {
			return err
		}
	}
	return nil
}

func TestInOrderSortsChangesThatOverlap(t *testing.T) {
	var keys []int64
	Check(t, spill.InOrder(t.Context(), func(c data.Change) error {
		for i := range c.Rows.Len() {
			keys = append(keys, data.UnpackAll(c.Rows.Key(i))[0].Int)
		}
		return nil
	}, overlapping))
	Equal(t, keys, []int64{1, 2, 3, 4, 5, 6})
}

func TestASpoolKeepsItsOrderWithOrWithoutAFile(t *testing.T) {
	for _, folder := range []string{t.TempDir(), t.TempDir() + "/absent"} {
		t.Setenv("TMPDIR", folder)
		var spool spill.Spool
		var want [][]data.Value
		for i := range int64(9) {
			want = append(want, []data.Value{data.Int(-i), data.Blob(strings.Repeat("\x00b", 30_000)), {}})
			var e spill.Entry
			e.Pack(want[i], 1)
			Check(t, spool.Add(e))
		}
		var got [][]data.Value
		Check(t, spool.Each(func(e spill.Entry) error {
			got = append(got, data.UnpackAll(string(e.Row)))
			return nil
		}))
		Equal(t, got, want)
		spool.Close()
	}
}
