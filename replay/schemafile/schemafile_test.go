package schemafile_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/schemafile"
)

var ctx = context.Background()

const eventLog = `log(name = "test", source = "events", position = "seq", kind = "kind", data = "data", decimals = True)
`

// countsFile counts the records of each id.
const countsFile = eventLog + `counts = table("counts", key = {"id": "text"}, columns = {"n": "int"})
def count(e):
    counts.put(id = e.data["id"], n = (counts.get(e.data["id"]) or {"n": 0})["n"] + 1)
projection("counts", tables = [counts], on = {"Seen": count})
`

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "schema.star")
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, text string) replay.Schema {
	t.Helper()
	schema, err := schemafile.Load(save(t, text))
	Check(t, err)
	return schema
}

// createLog makes the table that eventLog describes, with a record for each payload.
func createLog(db DB, payloads ...string) {
	seq := "INTEGER"
	if db.Postgres {
		seq = "bigserial"
	}
	db.Exec("CREATE TABLE events (seq " + seq + ` PRIMARY KEY, kind text DEFAULT 'Seen', data text DEFAULT '{"id": "a"}')`)
	for _, payload := range payloads {
		db.Exec("INSERT INTO events (data) VALUES ($1)", payload)
	}
}

// putting is a file whose handler, on line 4, puts an expression in a column of a type.
func putting(columnType, expression string) string {
	return eventLog + `out = table("results", key = {"id": "int"}, columns = {"v": "` + columnType + `"})
def handle(e):
    out.put(id = e.seq, v = ` + expression + `)
projection("results", tables = [out], on = {"Seen": handle})
`
}

func TestExpressions(t *testing.T) {
	t.Parallel()
	for expression, want := range map[string]string{
		`e.data["price"] + decimal("0.2")`:  "0.3",
		`e.data["price"] * 10 == 1`:         "True",
		`max([e.data["price"], 2])`:         "2",
		`sorted([2, e.data["price"]])[0]`:   "0.1",
		`e.data["big"] + 1`:                 "9007199254740994",
		`e.data["é"]`:                       "None",
		`e.data.get("fee", 7)`:              "7",
		`time("2026-01-02T03:04:05Z").unix`: "1767323045",
	} {
		db := SQLite(t)
		createLog(db, `{"price": 0.1, "big": 9007199254740993, "\u00e9": null}`)
		Clean(t, db.Open(load(t, putting("text", "str("+expression+")"))))
		Equal(t, db.Rows("SELECT v FROM results"), []string{want})
	}
}

func TestAHandlersMistakeNamesItsPlaceAndLeavesTheOldRows(t *testing.T) {
	t.Parallel()
	for expression, cause := range map[string]string{
		`e.data["fee"]`:          "fee",
		`"ten"`:                  "declared as int",
		`None`:                   "None",
		`12345678901234567890`:   " 12345678901234567890 does not fit",
		`fail("no good")`:        "no good",
		`len("x" * 1000000000)`:  "limit",
		`len(range(1000000000))`: "limit",
		`len([0 for _ in range(9000000) for _ in range(9000000) if False])`: "steps",
	} {
		db := SQLite(t)
		createLog(db, `{}`)
		db.Open(load(t, putting("int", "1")))
		Refused(t, Err(db.TryOpen(load(t, putting("int", expression)))), "schema.star:4", "record 1", cause)
		Equal(t, db.Rows("SELECT v FROM results"), []string{"1"})
	}
}

func TestAPayloadThatIsNotJSONStopsTheHandlerThatReadsIt(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	createLog(db, `{}`, `{"id`)
	Refused(t, Err(db.TryOpen(load(t, putting("int", "len(e.data)")))), "schema.star:4", "record 2", "e.data: it is not JSON")
}

func TestAFilesMistakeNamesItsLine(t *testing.T) {
	t.Parallel()
	for line, cause := range map[string]string{
		`table("t", key = {"id": "integer"})`: "integer",
		`table("t", keys = {"id": "int"})`:    "keys",
		`load("../other.star", "x")`:          "other.star",
		`x = undeclared`:                      "undeclared",
	} {
		Refused(t, Err(schemafile.Load(save(t, eventLog+line))), "schema.star:2", cause)
	}
}

func TestAnEditMakesProjectionsStale(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db, `{}`)
		db.Open(load(t, putting("int", "1")))
		edited := load(t, putting("int", "2"))
		stale := As[*replay.StaleError](t, Err(db.TryOpen(edited, replay.Options{OnStale: replay.RefuseStale})))
		Equal(t, stale.Name, "results")
		db.Open(edited)
		Equal(t, db.Rows("SELECT v FROM results"), []string{"2"})
	})
}

func TestALogInAnotherDatabaseIsNeverWritten(t *testing.T) {
	t.Parallel()
	makers := map[string]func(*testing.T) DB{"sqlite": SQLite, "postgres": Postgres}
	for from, newLog := range makers {
		for to, newStore := range makers {
			t.Run(from+" to "+to, func(t *testing.T) {
				log, db := newLog(t), newStore(t)
				createLog(log, `{"id": "a"}`)
				options := replay.Options{LogTarget: log.Target}
				db.Open(load(t, countsFile), options)
				log.Exec("INSERT INTO events (kind) VALUES ('Seen')")
				Clean(t, db.Open(load(t, countsFile), options))
				Equal(t, db.Rows("SELECT id, n FROM counts"), []string{"a|2"})
				Refused(t, Err(log.TryOpen(load(t, countsFile), options)), "would be written")
				Equal(t, log.Tables("refold"), nil)
			})
		}
	}
}

func TestInitGuessesByColumnNames(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	db.Exec("CREATE TABLE happenings (id INTEGER PRIMARY KEY, k text); INSERT INTO happenings VALUES (1, 'Seen')")
	Refused(t, Err(schemafile.Init(ctx, db.Target, replay.Options{})), "named like a kind", "by hand")

	db.Exec(`ALTER TABLE happenings RENAME k TO "Event Type"`)
	db.Open(load(t, Must(schemafile.Init(ctx, db.Target, replay.Options{}))))
	Equal(t, db.Rows("SELECT kind, records FROM kind_counts"), []string{"Seen|1"})
}
