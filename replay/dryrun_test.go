package replay_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// The list must be what skipping one record at a time finds, though a bad record has written rows before it fails.
func TestADryRunListsExactlyTheRecordsThatMustBeSkipped(t *testing.T) {
	refuseInk := projection.New("picky", projection.Stamp{Version: 1}, func(p *projection.Plan) {
		what := projection.Read(p, itemOf)
		p.On(added, func(capability.Header) error {
			if what.Row().SKU == "ink" {
				return errors.New("no ink")
			}
			return nil
		})
	})
	Each(t, func(t *testing.T, db DB) {
		random := rand.New(rand.NewPCG(3, 4))
		var records []capability.Record
		for range 60 {
			id := fmt.Sprint("o", random.IntN(6))
			records = append(records, []capability.Record{open(id), add(id, "pen", 1), add(id, "ink", 1), cancel(id)}[random.IntN(4)])
		}
		appendAll(t, db.Open(shopWith()), records...)
		schema := build(1, "a", 1)
		schema.Projections = append(schema.Projections, refuseInk)
		store := db.Open(schema, replay.Options{OnStale: replay.LeaveStale})

		_, err := store.Rebuild(ctx, replay.RebuildOptions{DryRun: true, FindBadRecords: true})
		var listed []int64
		for _, bad := range As[*replay.BadRecordsError](t, err).Records {
			listed = append(listed, bad.Seq)
		}
		Equal(t, As[*capability.RecordError](t, err).Seq, listed[0])
		Must(store.Rebuild(ctx, replay.RebuildOptions{DryRun: true, Skip: listed}))
		for i, seq := range listed {
			others := append(append([]int64{}, listed[:i]...), listed[i+1:]...)
			if _, err := store.Rebuild(ctx, replay.RebuildOptions{DryRun: true, Skip: others}); err == nil {
				t.Errorf("record %d need not be skipped", seq)
			}
		}
		Equal(t, Must(store.Status(ctx)).Skipped, nil)
	})
}

func TestARangeSkipsTheRecordsInIt(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		for _, seq := range []int64{1, 3, 4, 9, 12} {
			record := add("o", "pen", 1)
			record.Seq = seq
			appendAll(t, store, record)
		}
		skip := func(first, last int64) error {
			return Err(store.Rebuild(ctx, replay.RebuildOptions{SkipRanges: []replay.SeqRange{{first, last}}}))
		}
		Refused(t, skip(5, 8), "no record in the range 5-8")
		Refused(t, skip(5, 13), "past the head")
		Check(t, skip(2, 10))
		Equal(t, db.Rows(counts), []string{"o|pen|2"})
		Must(store.Rebuild(ctx, replay.RebuildOptions{UnskipRanges: []replay.SeqRange{{1, 4}}}))
		Equal(t, Must(store.Status(ctx)).Skipped, []int64{9})
	})
}

func TestOneBadValueMakesOneBadRecord(t *testing.T) {
	db := SQLite(t)
	appendAll(t, db.Open(shopWith()), open("a"), open("bad"), open("c"))
	careless := projection.New("orders", projection.Stamp{}, func(p *projection.Plan) {
		id, out := projection.Read(p, orderOf), projection.Emit(p, openings)
		p.On(opened, func(h capability.Header) error {
			out.Add(opening{strings.Replace(id.Row().ID, "bad", "\xff", 1), h.Seq})
			return nil
		})
	})
	store := db.Open(shopWith(careless), replay.Options{OnStale: replay.LeaveStale})
	_, err := store.Rebuild(ctx, replay.RebuildOptions{DryRun: true, FindBadRecords: true})
	Equal(t, len(As[*replay.BadRecordsError](t, err).Records), 1)
}
