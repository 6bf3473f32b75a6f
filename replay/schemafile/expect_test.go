package schemafile_test

import (
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// expecting is a file in which a query gives the rows of theirs. More of the table's arguments may follow through.
func expecting(columnType, query, through string) string {
	return eventLog + `table("theirs", key = {"id": "text"}, columns = {"v": "` + columnType + `"}, external = True,
	expect = """` + query + ` """, through = ` + through + `)`
}

const countKinds = `SELECT kind AS id, count(*) AS v, ':through' AS spare FROM events -- up to :through
WHERE seq <= :through GROUP BY kind; -- That is all.`

func TestAQueryStopsAtTheCheckpointAndFindsWhatIsAhead(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db)
		db.Exec(`INSERT INTO events (kind) VALUES ('a'), ('b'), ('c'), ('lagging'), ('b'), ('d'), ('lagging');
CREATE TABLE theirs (id text PRIMARY KEY, v int); INSERT INTO theirs VALUES ('a', 9), ('b', 2), ('d', 1), ('e', 1), ('lagging', 1)`)
		result, patch := compare(t, db, expecting("int", countKinds, `"SELECT 4"`), replay.CompareOptions{})
		Equal(t, diffLines(result.Tables[0]), []string{
			`changed  id="a": v is 9, should be 1`,
			`changed  id="b": v is 2, should be 1  (perhaps ahead of the checkpoint)`,
			`missing  id="c" v=1`,
			`extra    id="d" v=1  (perhaps ahead of the checkpoint)`,
			`extra    id="e" v=1`,
		})
		db.Exec(patch)
		Equal(t, db.Rows("SELECT * FROM theirs ORDER BY id"), []string{"a|1", "b|2", "c|1", "d|1", "lagging|1"})

		toTheHead := strings.Replace(countKinds, "WHERE seq <= :through", "", 1)
		Equal(t, strings.Contains(leftAlone(t, db, expecting("int", toTheHead, `"SELECT 4"`)), "has no :through"), true)
		repair(t, db, expecting("int", toTheHead, "None"), [3]int64{0, 0, 1})
	})
}

func TestAQuerysValueIsPatchedInTheTablesForm(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db)
		db.Exec("CREATE TABLE theirs (id text PRIMARY KEY, v bigint); INSERT INTO theirs VALUES ('a', 1772359200000), ('b', 1)")
		const query = "SELECT 'a' AS id, '2026-03-01 10:00:00' AS v UNION ALL SELECT 'b', '2026-03-01T10:00:01Z'"
		repair(t, db, expecting("time", query, "None"), [3]int64{0, 0, 1})
		Equal(t, db.Rows("SELECT v FROM theirs WHERE id = 'b'"), []string{"1772359201000"})
	})
}

func TestABadQueryIsRefusedAndWritesNothing(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db, "{}", "{}")
		db.Exec("CREATE TABLE theirs (id text, v int)")
		for query, says := range map[string]string{
			"SELECT kind AS id FROM events":                     "gives no column v (it gives id)",
			"SELECT kind AS id, 1 AS v FROM events":             `gives two rows with the key id="Seen"`,
			"SELECT 'a' AS id, 'many' AS v":                     `at id="a" it gives the text "many" for column v`,
			"SELECT 'a' AS id, NULL AS v":                       "it gives NULL for column v",
			"SELECT 'a' AS id, 1 AS v, 2 AS v":                  "two columns named v",
			"SELECT id, v FROM nowhere":                         "nowhere",
			"DELETE FROM events RETURNING kind AS id, seq AS v": "the expect of the external table theirs",
		} {
			store := db.Open(load(t, expecting("int", query, "None")), replay.Options{ReadOnly: true})
			Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), says)
			Refused(t, Err(store.Explain(ctx, replay.ExplainOptions{Table: "theirs", Key: []string{"a"}})), "neither handlers nor a worker")
			Check(t, store.Close())
		}
		Equal(t, db.Rows("SELECT count(*) FROM events"), []string{"2"})
	})
}
