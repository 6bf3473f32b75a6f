package schemafile_test

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/schemafile"
)

// against compares two databases with no file, and returns the comparison and its patch.
func against(t *testing.T, live, rebuilt DB) (replay.Comparison, string) {
	t.Helper()
	options := replay.Options{Backend: postgres.Backend(), ReadOnly: true, AgainstTarget: rebuilt.Target}
	store := live.Open(Must(schemafile.Infer(ctx, live.Target, rebuilt.Target, options)), options)
	defer store.Close()
	var patch strings.Builder
	return Must(store.Compare(ctx, replay.CompareOptions{Patch: &patch})), patch.String()
}

func TestACopyInEitherDatabaseMendsATableInEither(t *testing.T) {
	fill := func(db DB) {
		bytes := map[bool][2]string{false: {"BLOB", "x'00ff'"}, true: {"bytea", `'\x00ff'`}}[db.Postgres]
		db.Exec(`CREATE TABLE "Odd name" (n int, id text, part int, at timestamptz, done boolean, price numeric(10, 2), share real, doc jsonb,
	raw ` + bytes[0] + `, PRIMARY KEY (part, id))`)
		for _, id := range []string{"a", "b", "c", "d"} {
			db.Exec(`INSERT INTO "Odd name" VALUES (1, $1, 7, '2026-03-01T10:00:00Z', TRUE, 1.5, 0.1, '{"b": [1], "a": 2}', `+bytes[1]+")", id)
		}
	}
	for name, makeCopy := range map[string]func(*testing.T) DB{"from sqlite": SQLite, "from postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			Each(t, func(t *testing.T, live DB) {
				rebuilt := makeCopy(t)
				fill(live)
				fill(rebuilt)
				right := live.Rows(`SELECT n, id, done, price, share, raw FROM "Odd name" ORDER BY id`)
				live.Exec(`UPDATE "Odd name" SET doc = '{"a":2.0,"b":[1]}' WHERE id = 'a'; UPDATE "Odd name" SET id = 'e' WHERE id = 'b';
UPDATE "Odd name" SET n = NULL, at = '2026-03-01T10:00:01Z', done = FALSE, price = 2, share = 0.2, doc = '{"a": 2, "b": [5]}', raw = NULL
WHERE id = 'c'`)
				result, patch := against(t, live, rebuilt)
				table := result.Tables[0]
				Equal(t, []int64{table.Missing, table.Extra, table.Changed}, []int64{1, 1, 1})
				Equal(t, table.Diffs[1].Columns, []string{"n", "at", "done", "price", "share", "doc", "raw"})
				Equal(t, table.Diffs[1].Paths[0].Path, "doc.b[0]")
				live.Exec(patch)
				result, _ = against(t, live, rebuilt)
				Equal(t, result.Equal, true)
				Equal(t, live.Rows(`SELECT n, id, done, price, share, raw FROM "Odd name" ORDER BY id`), right)
			})
		})
	}
}

func TestWhatCannotBeComparedWithACopyIsNamed(t *testing.T) {
	Each(t, func(t *testing.T, live DB) {
		rebuilt := live.Another()
		const both = `CREATE TABLE keyless (v int); CREATE VIEW seen AS SELECT 1 AS v; CREATE TABLE "a.b" (id int PRIMARY KEY);`
		live.Exec(both + "CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE u (a int PRIMARY KEY)")
		rebuilt.Exec(both + "CREATE TABLE fresh (id int PRIMARY KEY); CREATE TABLE t (id int, w int); CREATE TABLE u (b int PRIMARY KEY)")
		result, _ := against(t, live, rebuilt)
		Equal(t, len(result.Tables), 1)
		Equal(t, result.Warnings, []string{
			"the external table t: these columns are not compared, since one side lacks them: v, w",
			"not compared, since one side lacks a column of their key: u",
			"not compared, since only the copy has them: fresh",
			"not compared, since the copy lacks them: old",
			"not compared, since their names have a dot or a character that cannot be shown: a.b",
			"not compared, since they have no primary key, which a schema file could supply: keyless",
			"no log was found in both databases, so check that they have folded the same records. " +
				"The patch undoes whatever the copy lacks, in any table",
		})

		live.Exec("DROP TABLE t")
		schema := Must(schemafile.Infer(ctx, live.Target, rebuilt.Target, replay.Options{Backend: postgres.Backend()}))
		store := live.Open(schema, replay.Options{ReadOnly: true, AgainstTarget: rebuilt.Target})
		Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), "no table can be compared")
		respelled := filepath.Dir(live.Target) + "/./" + filepath.Base(live.Target)
		if live.Postgres {
			respelled = live.With("connect_timeout", "5").Target
		}
		Refused(t, Err(live.TryOpen(schema, replay.Options{ReadOnly: true, AgainstTarget: respelled})), "the copy is the database")
	})
}

func TestAPatchFromACopyAltersNoLogAndUndoesNoLaterRecord(t *testing.T) {
	Each(t, func(t *testing.T, live DB) {
		rebuilt := live.Another()
		createLog(live, "{}", `{"edited": 1}`, "{}")
		createLog(rebuilt, "{}", "{}")
		live.Exec("CREATE TABLE theirs (id text PRIMARY KEY, v int); INSERT INTO theirs VALUES ('a', 3)")
		rebuilt.Exec("CREATE TABLE theirs (id text PRIMARY KEY, v int); INSERT INTO theirs VALUES ('a', 2)")
		result, _ := against(t, live, rebuilt)
		Equal(t, result.Warnings, []string{"the log's head is 3, and the copy's is 2, so rows may differ for that reason alone"})
		Equal(t, []int64{result.Tables[0].Patch.Mended, result.Tables[1].Patch.Mended}, []int64{0, 0})

		rebuilt.Exec("DELETE FROM events; DELETE FROM theirs")
		result, _ = against(t, live, rebuilt)
		Equal(t, result.Tables[1].Patch.Mended, 0)

		rebuilt.Exec("INSERT INTO events (seq, data) VALUES (1, '{}'), (2, '{}'), (3, '{}'); INSERT INTO theirs VALUES ('a', 2)")
		_, patch := against(t, live, rebuilt)
		live.Exec(patch)
		Equal(t, live.Rows("SELECT v, data FROM theirs, events WHERE seq = 2"), []string{`2|{"edited": 1}`})
	})
}

func TestAFileSaysWhatIsComparedWithACopy(t *testing.T) {
	Each(t, func(t *testing.T, live DB) {
		rebuilt := live.Another()
		createLog(live, "{}")
		const create = "CREATE TABLE theirs (id text, v real, seen int, archived int); INSERT INTO theirs VALUES "
		live.Exec(create + "('a', 1.5, 1, 0), ('b', 1, 1, 1), ('c', 1, 1, 0)")
		rebuilt.Exec(create + "('a', 1.25, 2, 0), ('c', 9, 1, 0), ('d', 1, 1, 1)")
		file := eventLog + `table("theirs", key = {"id": "text"}, columns = {"v": "float", "seen": "int"}, external = True,
	where = "archived = 0", ignore = ["seen"], tolerance = {"v": 0.5})`
		store := live.Open(load(t, file), replay.Options{ReadOnly: true, AgainstTarget: rebuilt.Target})
		Equal(t, diffLines(Must(store.Compare(ctx, replay.CompareOptions{})).Tables[0]), []string{`changed  id="c": v is 1, should be 9`})
	})
}

func TestAPatchWritesACopysValuesAsTheyAre(t *testing.T) {
	live, rebuilt := SQLite(t), SQLite(t)
	const create = "CREATE TABLE theirs (id PRIMARY KEY, v); INSERT INTO theirs VALUES "
	live.Exec(create + `(1, 1.0), (2, 5), (3, '1.0'), (4, x'5b5d'), (5, '{"a":2}'), (6.0, 0)`)
	rebuilt.Exec(create + `(1, 1), (2, '5'), (3, '1.00'), (4, '[]'), (5, '{"a":1,"a":2}'), (6, 0), (7, '{"z":1.0, "a":1e2}')`)
	result, patch := against(t, live, rebuilt)
	Equal(t, result.Tables[0].Diffs[0].String(), "changed  id=1: v is 1.0, should be 1")
	live.Exec(patch)
	const exactly = "SELECT quote(id), quote(v) FROM theirs ORDER BY id"
	Equal(t, live.Rows(exactly), rebuilt.Rows(exactly))
}

func TestAPatchWritesNoValueOfACopyThatIsNotOfItsDeclaredType(t *testing.T) {
	live, rebuilt := SQLite(t), SQLite(t)
	createLog(live)
	live.Exec("CREATE TABLE theirs (id, v); INSERT INTO theirs VALUES (1, '{}'), (2, '{}')")
	rebuilt.Exec(`CREATE TABLE theirs (id, v); INSERT INTO theirs VALUES (1, 'plain'), (2, '{"a":1,"a":2}')`)
	file := eventLog + `table("theirs", key = {"id": "int"}, columns = {"v": "json"}, external = True)`
	store := live.Open(load(t, file), replay.Options{ReadOnly: true, AgainstTarget: rebuilt.Target})
	patch := Must(store.Compare(ctx, replay.CompareOptions{Patch: io.Discard})).Tables[0].Patch
	Equal(t, patch.Left, 2)
	Equal(t, patch.Reasons[0].Reason, `the text "plain" is not of the type of column v`)
}

func TestOnlyALikelyTableIsTakenForTheLog(t *testing.T) {
	for definition, isLog := range map[string]bool{
		"events (id INTEGER PRIMARY KEY, name, args)": true, "bank (seq INTEGER PRIMARY KEY, type, data)": true,
		"catalog (id INTEGER PRIMARY KEY, type, data)": false, "event_counts (id INTEGER PRIMARY KEY, kind, n)": false,
	} {
		live, rebuilt := SQLite(t), SQLite(t)
		live.Exec("CREATE TABLE " + definition + "; INSERT INTO " + strings.Fields(definition)[0] + " VALUES (1, 1, 1)")
		rebuilt.Exec("CREATE TABLE " + definition)
		result, _ := against(t, live, rebuilt)
		Equal(t, result.Tables[0].Patch.Left == 1, isLog)
	}
}

func TestAVirtualTableWithNoModuleIsOnlyNamed(t *testing.T) {
	live, rebuilt := SQLite(t), SQLite(t)
	for _, db := range []DB{live, rebuilt} {
		db.Exec(`CREATE TABLE t (id PRIMARY KEY); CREATE TABLE search_data (id PRIMARY KEY); PRAGMA writable_schema = ON;
INSERT INTO sqlite_schema VALUES ('table', 'search', 'search', 0, 'CREATE VIRTUAL TABLE search USING absent(v)')`)
	}
	result, _ := against(t, live, rebuilt)
	Equal(t, len(result.Tables), 1)
	Equal(t, result.Warnings[0], "not compared, since they cannot be read: search")
}

func TestANameInAnotherCaseIsOneTableToSQLite(t *testing.T) {
	live, rebuilt := SQLite(t), Postgres(t)
	live.Exec("CREATE TABLE users (id PRIMARY KEY)")
	rebuilt.Exec(`CREATE TABLE "Users" (id int PRIMARY KEY)`)
	result, _ := against(t, live, rebuilt)
	Equal(t, len(result.Tables), 1)
	Equal(t, strings.HasPrefix(result.Warnings[0], "not compared"), false)
}
