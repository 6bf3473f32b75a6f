package replay_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

func TestAComparisonGivesTheShapeOfTheDamage(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		at := func(seq int64) time.Time { return time.Unix(1_800_000_000+seq, 0).UTC() }
		store := db.Open(shop)
		for seq := int64(1001); seq <= 1200; seq++ {
			record := add("o", string(rune(seq)), 1)
			record.Seq, record.At = seq, at(seq)
			appendAll(t, store, record)
		}
		db.Exec("DELETE FROM lines WHERE sku BETWEEN $1 AND $2", string(rune(1021)), string(rune(1030)))
		db.Exec("UPDATE lines SET count = 7 WHERE sku = $1", string(rune(1200)))
		db.Exec("INSERT INTO openings VALUES ('nobody', 1)")

		result := Must(store.Compare(ctx, replay.CompareOptions{MaxDiffs: 1}))
		Equal(t, result.Start, 1001)
		Equal(t, *result.Tables[0].Damage, replay.Damage{Spread: make([]int64, 100)})
		Equal(t, *result.Tables[1].Damage, replay.Damage{
			First:   &replay.Moment{Seq: 1021, At: at(1021)},
			Last:    &replay.Moment{Seq: 1200, At: at(1200)},
			Columns: map[string]int64{"count": 1},
			Spread:  slices.Concat(make([]int64, 10), []int64{2, 2, 2, 2, 2}, make([]int64, 84), []int64{1}),
		})
	})
}

func TestAComparisonNamesTheProjectionsThatTheBuildLacks(t *testing.T) {
	db := SQLite(t)
	fill(t, db.Open(shop), 1)
	renamed := projection.New("renamed", projection.Stamp{Version: 1}, func(p *projection.Plan) {
		projection.Emit(p, openings)
		p.On(opened, func(capability.Header) error { return nil })
	})
	result := Must(db.Open(shopWith(renamed), replay.Options{ReadOnly: true}).Compare(ctx, replay.CompareOptions{}))
	Refused(t, errors.New(strings.Join(result.Warnings, "\n")), "a rebuild would be refused", "orders has tables", "stock was not compared")
}
