package replay_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

type (
	sale struct {
		Who   string `db:"who" json:"who"`
		Cents int64  `db:"cents" json:"cents"`
	}
	takings struct {
		Who   string    `db:"who,key"`
		Cents int64     `db:"cents"`
		Last  time.Time `db:"last"`
	}
)

var takingsTable = typedtable.New[string, takings]("takings")

func adopt(log capability.Log, c *capability.Capability[sale]) replay.Schema {
	sold := capability.NewKind("sold", c)
	return replay.Schema{Name: "till", Log: log, Kinds: []*capability.Kind{sold}, Projections: []*projection.Projection{
		projection.New("takings", projection.Stamp{}, func(p *projection.Plan) {
			in, state := projection.Read(p, c), projection.Keep(p, takingsTable)
			p.On(sold, func(h capability.Header) error {
				was, _ := state.Get(in.Row().Who)
				state.Put(takings{in.Row().Who, was.Cents + in.Row().Cents, h.At})
				return nil
			})
		}),
	}}
}

// layouts are three ways to keep one log. Each insert takes a position, a kind and cents.
var layouts = map[string]struct {
	log            capability.Log
	sale           *capability.Capability[sale]
	create, insert string
}{
	"side tables": {
		capability.Log{Table: "bus_row", Position: "seq", Kind: "kind", Time: "ts", TimeFormat: capability.UnixSeconds}, capability.Side[sale]("Sales Rows", "of"),
		`CREATE TABLE bus_row (seq INTEGER PRIMARY KEY, kind TEXT, ts REAL); CREATE TABLE "Sales Rows" ("of" INTEGER PRIMARY KEY, who TEXT, cents, more TEXT)`,
		`BEGIN; INSERT INTO bus_row VALUES (:seq, :kind, 1767225600.25); INSERT OR REPLACE INTO "Sales Rows" VALUES (:seq, 'ann', :cents, 'x'); COMMIT`,
	},
	"columns": {
		capability.Log{Table: "events", Kind: "type", Time: "ms", TimeFormat: capability.UnixMillis}, capability.Columns[sale](),
		"CREATE TABLE events (type TEXT, ms TIMESTAMP, who VARCHAR(9), cents BOOLEAN)",
		"INSERT INTO events (rowid, type, ms, who, cents) VALUES (:seq, :kind, 1767225600250, 'ann', :cents)",
	},
	"payload": {
		capability.Log{Table: "events", Position: "pos", Kind: "type", Time: "at", TimeFormat: capability.TimeText}, capability.Payload[sale]("data"),
		"CREATE TABLE events (pos INTEGER PRIMARY KEY, type TEXT, at DATETIME, data JSONB)",
		"INSERT INTO events VALUES (:seq, :kind, '2026-01-01 00:00:00.25', json_object('who', 'ann', 'cents', :cents, 'more', json('[{}]')))",
	},
}

func TestAnAdoptedLog(t *testing.T) {
	for name, layout := range layouts {
		for _, mode := range []string{"wal", "delete"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				db, schema := SQLite(t), adopt(layout.log, layout.sale)
				db.Exec("PRAGMA journal_mode = " + mode + "; " + layout.create)
				write := func(seq, kind, cents string) {
					db.Exec(strings.NewReplacer(":seq", seq, ":kind", "'"+kind+"'", ":cents", cents).Replace(layout.insert))
				}
				const theirs = "SELECT type, name, sql FROM sqlite_schema WHERE tbl_name <> 'takings' AND tbl_name NOT LIKE 'refold%'"
				before := db.Rows(theirs)
				totals := func() []string { return db.Rows("SELECT * FROM takings") }

				store := db.Open(schema)
				write("0", "sold", "2")
				write("5", "sold", "3")
				db.Open(schema)
				Equal(t, totals(), []string{"ann|5|1767225600250000"})
				Is(t, Err(store.Append(ctx, schema.Kinds[0].New())), replay.ErrReadOnly)

				following, stop := context.WithCancel(ctx)
				done := make(chan error)
				go func() { done <- store.KeepUp(following) }()
				write("6", "sold", "10")
				Eventually(t, "a catch-up", func() bool { return totals()[0] == "ann|15|1767225600250000" })
				db.Exec("DELETE FROM " + layout.log.Table + " WHERE rowid = 6")
				write("6", "sold", "20")
				Eventually(t, "a rebuild of the replaced log", func() bool { return totals()[0] == "ann|25|1767225600250000" })
				stop()
				Is(t, <-done, context.Canceled)
				Clean(t, store)

				past := SQLite(t)
				Must(store.Copy(ctx, past.Target, replay.CopyOptions{Until: new(int64(5))}))
				Equal(t, past.Rows("SELECT cents FROM takings"), []string{"5"})
				Equal(t, states(past.Open(schema, readOnly)), []string{"takings current"})

				write("7", "refunded", "1")
				Refused(t, Err(store.Rebuild(ctx, replay.RebuildOptions{})), "record 7 (refunded)", "IgnoreUndeclared")
				schema.Log.IgnoreUndeclared = true
				store = db.Open(schema)
				write("8", "sold", "'lots'")
				Refused(t, Err(db.TryOpen(schema)), "record 8 (sold)", "cents")
				db.Exec("DELETE FROM " + layout.log.Table + " WHERE rowid > 0")
				Equal(t, states(store), []string{"takings stale"})
				Equal(t, db.Rows(theirs), before)
				Equal(t, db.Rows("PRAGMA journal_mode"), []string{mode})
			})
		}
	}
}

func TestTheOwnerMayKeepItsOwnBooks(t *testing.T) {
	db, layout := SQLite(t), layouts["payload"]
	db.Exec(layout.create + `; INSERT INTO events VALUES (1, 'noise', 'never', NULL), (2, 'sold', '2026-01-01T00:00:00Z', '{}')`)
	layout.log.IgnoreUndeclared = true
	store := db.Open(adopt(layout.log, layout.sale))
	db.Exec("ALTER TABLE events ADD COLUMN published; UPDATE events SET published = 1")
	Equal(t, states(store), []string{"takings current"})
	Equal(t, Must(store.Copy(ctx, SQLite(t).Target, replay.CopyOptions{UntilTime: time.Unix(0, 0)})).Head, 1)
}

func TestAnAdoptedDeclarationIsChecked(t *testing.T) {
	db := SQLite(t)
	log := capability.Log{Table: "events", Position: "id", Kind: "kind", Time: "at", TimeFormat: capability.TimeText}
	Is(t, Err(db.TryOpen(adopt(log, capability.Columns[sale]()))), replay.ErrNotFound)
	db.Exec("CREATE TABLE events (id INTEGER, type TEXT, at TEXT, who TEXT, cents TEXT, data); INSERT INTO events VALUES (1, 'sold', 'soon', '', '', '{}')")
	Refused(t, Err(db.TryOpen(adopt(log, capability.Columns[sale]()))), "events has no column kind (it has id, type,", "events.cents is TEXT, but is declared as integer")
	log.Kind = "type"
	Refused(t, Err(db.TryOpen(adopt(log, capability.Side[sale]("sales", "id")))), "there is no table sales")
	Refused(t, Err(db.TryOpen(adopt(log, capability.New[sale]("sale")))), "would add a table")
	Refused(t, Err(db.TryOpen(adopt(log, capability.Payload[sale]("data")))), "record 1 (sold), table events, column at", `"soon"`)
	db.Exec("UPDATE events SET at = '2026-01-01T01:00:00+01:00'; INSERT INTO events SELECT * FROM events")
	Refused(t, Err(db.TryOpen(adopt(log, capability.Payload[sale]("data")))), "two rows at this position")
	Equal(t, db.Tables(""), []string{"events"})
}
