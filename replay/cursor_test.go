package replay_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// leaveOpen reads one of many lines, and returns the rest with their cursor open.
func leaveOpen(t *testing.T, from typedtable.Reader) (rest func() error) {
	t.Helper()
	next, stop := iter.Pull2(lines.Select(from, typedtable.Query{}))
	t.Cleanup(stop)
	_, err, _ := next()
	Check(t, err)
	return func() error {
		for {
			_, err, more := next()
			if err != nil || !more {
				return err
			}
		}
	}
}

func TestACursorEndsWithItsSnapshot(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 100)
		var rest func() error
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			rest = leaveOpen(t, s)
			return nil
		}))
		appendAll(t, store, add("late", "pen", 1))
		Equal(t, Must(store.Status(ctx)).Head, 301)
		Equal(t, Must(store.Rebuild(ctx, replay.RebuildOptions{})).Records, 301)
		Refused(t, rest(), "the transaction has ended")
	})
}

func TestACursorEndsWithItsWrite(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop, replay.Options{Timeout: -1})
		fill(t, store, 100)
		var rest func() error
		Check(t, store.Write(ctx, func(tx *replay.Tx) error {
			rest = leaveOpen(t, tx)
			return nil
		}))
		appendAll(t, db.Open(shop), open("another's"))
		Equal(t, Must(store.Append(ctx, open("ours"))), 302)
		Refused(t, rest(), "the transaction has ended")
	})
}

func TestARecordThatIsListedTwiceInARangeComesOnce(t *testing.T) {
	type tagging struct {
		Tag string `db:"tag,key"`
		Seq int64  `db:"seq,key"`
	}
	taggings := typedtable.New[tagging, tagging]("taggings")
	twice := projection.New("twice", projection.Stamp{}, func(p *projection.Plan) {
		out := projection.Emit(p, taggings)
		p.On(opened, func(h capability.Header) error {
			out.Add(tagging{"a", h.Seq})
			out.Add(tagging{"b", h.Seq})
			return nil
		})
	})
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shopWith(twice))
		appendAll(t, store, open("o"))
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			query := capability.Query{Where: []capability.Match{capability.ListedIn(taggings, typedtable.Ge("tag", "a"))}}
			Equal(t, len(All(s.Records(query))), 1)
			return nil
		}))
	})
}

func TestAHistoryOfManyTablesIsReadByRecord(t *testing.T) {
	schema := replay.Schema{Name: "wide"}
	var bodies []*capability.Capability[item]
	for i := range 20 {
		bodies = append(bodies, capability.New[item](fmt.Sprint("body", i)))
		schema.Kinds = append(schema.Kinds, capability.NewKind(fmt.Sprint("kind", i), orderOf, bodies[i]))
	}
	schema.Upcasters = append(schema.Upcasters, projection.Upcast(schema.Kinds[0], schema.Kinds[1], projection.Stamp{},
		func(old capability.Record) ([]capability.Part, error) {
			id, _ := orderOf.Of(old)
			was, _ := bodies[0].Of(old)
			return []capability.Part{orderOf.With(id), bodies[1].With(was)}, nil
		}))
	Each(t, func(t *testing.T, db DB) {
		var log Log
		store := db.Hooked(schema, replay.Options{}, log.Add)
		var records []capability.Record
		for i := range 300 {
			records = append(records, schema.Kinds[i%20].New(orderOf.With(order{fmt.Sprint(i % 3)}), bodies[i%20].With(item{Count: int64(i + 1)})))
		}
		appendAll(t, store, records...)
		Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{4}}))
		read := func(q capability.Query) (printed []string) {
			Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
				for _, r := range All(s.Records(q)) {
					printed = append(printed, r.String())
				}
				return nil
			}))
			return printed
		}
		joined := read(capability.Query{})
		only := func(wanted func(seq int) bool) []string {
			return slices.DeleteFunc(slices.Clone(joined), func(printed string) bool {
				i := slices.Index(joined, printed)
				return !wanted(i + 1 + min(1, i/3))
			})
		}
		log.Take()
		Equal(t, read(capability.Query{Where: []capability.Match{orderOf.Where(typedtable.Eq("id", "0"))}}), only(func(seq int) bool { return seq%3 == 1 }))
		Equal(t, read(capability.Query{Where: []capability.Match{bodies[1].Where(typedtable.Ge("count", 281))}}), only(func(seq int) bool { return seq == 281 || seq == 282 }))
		Equal(t, read(capability.Query{Descending: true, Limit: 1}), joined[len(joined)-1:])
		for _, sql := range log.Take() {
			Equal(t, strings.Contains(sql, "wide_body5") && strings.Contains(sql, "wide_body6"), false)
		}
	})
}

func TestAFilterThatFindsManyRecordsGivesEachOnce(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 300)
		var pens []int64
		for i := range int64(300) {
			pens = append(pens, 3*i+2)
		}
		query := capability.Query{Where: []capability.Match{itemOf.Where(typedtable.Eq("sku", "pen"))}}
		Equal(t, seqsOf(store, query), pens)
		query.Descending = true
		slices.Reverse(pens)
		Equal(t, seqsOf(store, query), pens)
	})
}
