package replay_test

import (
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// till returns a log of payloads, and a function that adds a record to it.
func till(t *testing.T, position string) (DB, capability.Log, func(kind, payload string)) {
	t.Helper()
	db := SQLite(t)
	db.Exec("PRAGMA journal_mode = WAL; CREATE TABLE events (pos " + position + ", type TEXT, data, published)")
	write := func(kind, payload string) {
		db.Exec("INSERT INTO events (type, data) VALUES ('" + kind + "', " + payload + ")")
	}
	return db, capability.Log{Table: "events", Position: "pos", Kind: "type"}, write
}

const (
	rowIDAlias = "INTEGER PRIMARY KEY"
	annPaysTwo = `'{"who":"ann","cents":2}'`
)

func TestWhatCannotBeAdoptedIsNamed(t *testing.T) {
	for _, c := range []struct{ position, payload, then, says string }{
		{"BIGINT PRIMARY KEY", annPaysTwo, "SELECT 1", "events.pos holds NULL"},
		{"DECIMAL", annPaysTwo, "UPDATE events SET pos = 1 + rowid / 2.0", "events.pos holds the real 1.5"},
		{rowIDAlias, "NULL", "SELECT 1", "it is NULL"},
		{rowIDAlias, "jsonb(" + annPaysTwo + ")", "SELECT 1", "JSONB"},
	} {
		db, log, write := till(t, c.position)
		write("sold", c.payload)
		write("sold", c.payload)
		db.Exec(c.then)
		Refused(t, Err(db.TryOpen(adopt(log, capability.Payload[sale]("data")))), c.says)
	}
}

func TestAViewCanBeAdoptedAndFiltered(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	write("sold", annPaysTwo)
	write("sold", "NULL")
	write("sold", annPaysTwo)
	db.Exec("ALTER TABLE events RENAME TO e; CREATE VIEW events AS SELECT * FROM e")
	log.Where = "pos <> 2"
	store := db.Open(adopt(log, capability.Payload[sale]("data")))
	result := Must(store.Compare(ctx, replay.CompareOptions{}))
	Equal(t, result.Equal, true)
	Equal(t, result.Records, 2)
}

func TestASkipBelongsToItsRecord(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	write("sold", annPaysTwo)
	write("sold", `'{"who'`)
	store := db.Open(adopt(log, capability.Payload[sale]("data")), leave)
	Must(store.Rebuild(ctx, replay.RebuildOptions{Skip: []int64{2}}))
	db.Exec("UPDATE events SET published = 1")
	Equal(t, Must(store.Status(ctx)).Skipped, []int64{2})

	db.Exec("DELETE FROM events WHERE pos = 2")
	write("sold", annPaysTwo)
	Equal(t, seqsOf(store, capability.Query{}), []int64{1, 2})
	Equal(t, Must(store.Status(ctx)).Skipped, nil)
	lapsed := []string{"record 2 has changed since it was skipped, so it counts as another and is read; skip it again if it should not be"}
	Equal(t, Must(store.Compare(ctx, replay.CompareOptions{})).Warnings, lapsed)
	Equal(t, Must(store.Rebuild(ctx, replay.RebuildOptions{DryRun: true})).Warnings, lapsed)
	Equal(t, Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true})).Warnings, lapsed)
	Clean(t, store)
	Equal(t, db.Rows("SELECT cents FROM takings"), []string{"4"})
}

func TestGivingAnAdoptedKindACapabilityMakesItsReadersStale(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	write("sold", annPaysTwo)
	write("tipped", annPaysTwo)
	payload := capability.Payload[sale]("data")
	schema := func(tipCarries ...capability.Use) replay.Schema {
		kinds := []*capability.Kind{capability.NewKind("sold", payload), capability.NewKind("tipped", tipCarries...)}
		return replay.Schema{Name: "till", Log: log, Kinds: kinds, Projections: []*projection.Projection{
			projection.New("takings", projection.Stamp{}, func(p *projection.Plan) {
				in, state := projection.Read(p, payload), projection.Keep(p, takingsTable)
				for _, kind := range kinds {
					p.On(kind, func(capability.Header) error {
						paid, _ := in.Lookup()
						was, _ := state.Get("all")
						state.Put(takings{Who: "all", Cents: was.Cents + paid.Cents})
						return nil
					})
				}
			}),
		}}
	}
	const stamp = "SELECT document ->> '$.projections.takings.stamp' FROM refold_catalog"
	db.Open(schema())
	pinned := db.Rows(stamp)
	// The first release recorded no details, so the next build to open the store does.
	db.Exec("UPDATE refold_catalog SET document = json_remove(document, '$.projections.takings.details')")
	old := db.Open(schema())
	Equal(t, states(db.Open(schema(payload), leave)), []string{"takings stale"})
	db.Open(schema(payload))
	Equal(t, db.Rows("SELECT cents FROM takings"), []string{"4"})
	Equal(t, states(old), []string{"takings superseded"})
	Equal(t, db.Rows(stamp), pinned)
}

func TestMisspeltKindsAndMembersAreWarnedOf(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	log.IgnoreUndeclared = true
	store := db.Open(adopt(log, capability.Payload[sale]("data")))
	warnings := func() []string {
		rebuilt := Must(store.Rebuild(ctx, replay.RebuildOptions{})).Warnings
		Equal(t, Must(store.Compare(ctx, replay.CompareOptions{})).Warnings, rebuilt)
		return rebuilt
	}
	Equal(t, warnings(), nil)
	write("opened", "NULL")
	write("Sold", annPaysTwo)
	Equal(t, warnings(), []string{`no record has the kind "sold", which a projection handles; the nearest in the log is "Sold"`})
	write("sold", `'{"WHO":"ann","note":1,"cent":2}'`)
	Equal(t, warnings(), []string{`no payload of sold has the member "cents", so it always reads as zero; the nearest in the log is "cent"`})
	write("sold", annPaysTwo)
	Equal(t, warnings(), nil)
}

func TestAnOnlineRebuildNoticesThatTheLogWasReplaced(t *testing.T) {
	db, log, write := till(t, rowIDAlias)
	write("sold", annPaysTwo)
	replaced := false
	store := db.Hooked(adopt(log, capability.Payload[sale]("data")), leave, func(sql string) error {
		if strings.Contains(sql, `INTO "refold_new_`) {
			replaced = true
		} else if replaced && sql == "BEGIN" {
			db.Exec(`UPDATE events SET data = '{"who":"bob"}'`)
		}
		return nil
	})
	Refused(t, Err(store.Rebuild(ctx, replay.RebuildOptions{Online: true})), "truncated or replaced during the rebuild")
}

func TestAFollowerNoticesThatTheLogWentBack(t *testing.T) {
	for _, change := range []string{"DELETE FROM events WHERE pos = 2", `UPDATE events SET data = '{}'; INSERT INTO events (type, data) VALUES ('sold', '{}')`} {
		db, log, write := till(t, rowIDAlias)
		write("sold", annPaysTwo)
		write("sold", annPaysTwo)
		var err error
		for r, failure := range db.Open(adopt(log, capability.Payload[sale]("data"))).Follow(ctx, capability.Query{Limit: 3}) {
			if err = failure; r.Seq == 2 {
				db.Exec(change)
			}
		}
		Is(t, err, replay.ErrReplaced)
	}
}
