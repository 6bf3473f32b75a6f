package schemafile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/schemafile"
)

// served is a file whose worker gives the rows of theirs. More of the table's arguments may follow through.
func served(columnType, through string) string {
	return eventLog + `theirs = table("theirs", key = {"id": "text"}, columns = {"v": "` + columnType + `"}, external = True, through = ` + through + `)
projection("theirs", tables = [theirs], worker = True)
`
}

func withWorker(t *testing.T, db DB, file, command string) *replay.Store {
	return db.Open(load(t, file), replay.Options{ReadOnly: true, Worker: command})
}

// answering is a worker that writes some lines at its first flush.
func answering(lines ...string) string {
	return `grep -F flush | { read -r _; cat <<'END'` + "\n" + strings.Join(lines, "\n") + "\nEND\n" + `echo '{"flushed":true}'; }`
}

// helped is a worker that uses the helper for its language.
func helped(t *testing.T, program, source string) string {
	t.Helper()
	Needs(t, program)
	dir := t.TempDir()
	Check(t, os.CopyFS(dir, os.DirFS("../replaycli/helpers")))
	path := filepath.Join(dir, map[string]string{"node": "worker.mjs", "python3": "worker.py"}[program])
	start := map[string]string{"node": `import { serve } from "./refold.mjs";`, "python3": "from refold import serve"}[program]
	Check(t, os.WriteFile(path, []byte(start+"\n"+source), 0o600))
	return program + " '" + path + "'"
}

// counters count the records of each id, and remove the row of one that has gone.
var counters = map[string]string{
	"node": `serve({theirs: "id"}, async ({data}, {theirs}) => {
  if (data.gone) console.log("this is not for refold");
  if (data.bad) throw new Error("no such luck");
  data.gone ? theirs.delete(data.id) : theirs.put({id: data.id, v: (theirs.get(data.id)?.v ?? 0n) + 1n});
});`,
	"python3": `def fold(record, tables):
    theirs, data = tables["theirs"], record["data"]
    if "bad" in data:
        raise ValueError("no such luck")
    if "gone" in data:
        print("this is not for refold")
        return theirs.delete(data["id"])
    theirs.put({"id": data["id"], "v": (theirs.get(data["id"]) or {"v": 0})["v"] + 1})
serve({"theirs": ["id"]}, fold)`,
}

func TestAWorkerFindsDriftAndItsPatchSparesWhatIsAhead(t *testing.T) {
	for program, source := range counters {
		t.Run(program, func(t *testing.T) {
			Each(t, func(t *testing.T, db DB) {
				createLog(db, `{"id": "a"}`, `{"id": "b"}`, `{"id": "a"}`, `{"id": "b", "gone": 1}`, `{"id": "c"}`, `{"id": "d"}`)
				db.Exec("CREATE TABLE theirs (id text PRIMARY KEY, v int); INSERT INTO theirs VALUES ('a', 1), ('b', 1), ('d', 1)")
				store := withWorker(t, db, served("int", `"SELECT 5"`), helped(t, program, source))
				var patch strings.Builder
				table := Must(store.Compare(ctx, replay.CompareOptions{Patch: &patch})).Tables[0]
				Equal(t, diffLines(table), []string{
					`changed  id="a": v is 1, should be 2  (expected from record 3)`,
					`extra    id="b" v=1  (removed by record 4)`,
					`missing  id="c" v=1  (expected from record 5)`,
					`extra    id="d" v=1  (no record wrote it; perhaps ahead of the checkpoint)`,
				})
				story := Must(store.Explain(ctx, replay.ExplainOptions{Table: "theirs", Key: []string{"b"}}))
				Equal(t, []int64{story.Changes[0].Seq, story.Changes[1].Seq}, []int64{2, 4})
				Equal(t, story.Changes[1].After == nil && story.Difference != nil, true)

				db.Exec(patch.String())
				Equal(t, db.Rows("SELECT * FROM theirs ORDER BY id"), []string{"a|2", "c|1", "d|1"})

				db.Exec(`INSERT INTO events (data) VALUES ('{"bad": 1}'), ('{"id": "a"}')`)
				Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), "the worker failed at record 7", "no such luck")
			})
		})
	}
}

func diffLines(table replay.TableComparison) (lines []string) {
	for _, d := range table.Diffs {
		lines = append(lines, d.String())
	}
	return lines
}

func TestAWorkerIsSentEachKindThatIsNotIgnored(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db, "{\n\"id\": \"a\u2028\", \"n\": 1.50\n}")
		db.Exec(`INSERT INTO events (kind, data) VALUES ('Noise', 'not JSON'), ('Other', NULL); CREATE TABLE theirs (id text, v int)`)
		sent := filepath.Join(t.TempDir(), "sent")
		file := `log(name = "test", source = "events", position = "seq", kind = "kind", data = "data", time = "seq", time_unit = "s",
	columns = {"twice": "2 * seq"}, ignore = ["Noise", "*"])
` + strings.TrimPrefix(served("int", `"SELECT 1"`), eventLog)
		store := withWorker(t, db, file, "tee '"+sent+`' | sed -n 's/{"flush"/{"flushed"/p'`)
		Equal(t, Must(store.Compare(ctx, replay.CompareOptions{})).Records, 2)
		Equal(t, string(Must(os.ReadFile(sent))), `{"seq":1,"kind":"Seen","time":"1970-01-01T00:00:01Z","data":{"id":"a\u2028","n":1.50},"twice":2}
{"flush":true}
{"seq":3,"kind":"Other","time":"1970-01-01T00:00:03Z","data":null,"twice":6}
{"flush":true}
`)
	})
}

func TestAWorkersValuesMustBeOfTheirTypes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ declared, stored, right, wrong string }{
		{"int", "9007199254740993", `"9007199254740993"`, "1.5"},
		{"int", "5", "5.0", "null"},
		{"int?", "NULL", "null", "true"},
		{"text", "'1'", `"1"`, "1"},
		{"text", "'é'", `"\u00e9"`, `"\u0000"`},
		{"float", "0.1", "1e-1", `"0.1"`},
		{"bool", "1", "true", "1"},
		{"decimal", "'1.50'", `"1.5"`, `"much"`},
		{"time", "'2026-03-01 10:00:00'", `"2026-03-01T11:00:00.000+01:00"`, "1772359200"},
		{"json", `'{"b": 1.0, "a": null}'`, `{"a":null,"b":1}`, "1e9999"},
		{"bytes", "x'00ff'", `"AP8="`, `"%"`},
	} {
		db := SQLite(t)
		createLog(db)
		db.Exec("CREATE TABLE theirs AS SELECT 'a' AS id, " + c.stored + " AS v")
		giving := func(value string) *replay.Store {
			return withWorker(t, db, served(c.declared, "None"), answering(`{"put":"theirs","row":{"id":"a","v":`+value+`}}`))
		}
		Clean(t, giving(c.right))
		Refused(t, Err(giving(c.wrong).Compare(ctx, replay.CompareOptions{})), "column v of theirs is declared as", "but got "+c.wrong)
	}
}

func TestAWorkerThatMisbehavesIsNeverAPass(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	createLog(db)
	// That is more than any pipe holds.
	db.Exec(`INSERT INTO events (kind) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT 'Seen' FROM n;
CREATE TABLE theirs (id text, v int)`)
	const flushed = `echo '{"flushed":true}'`
	for command, says := range map[string]string{
		"exit 3":                           "exit status 3",
		"kill -9 $$":                       "signal: killed",
		`printf '{"put":"the'; exit 1`:     "exit status 1",
		"true":                             "before it had read all of its input",
		"sleep 600 & exit 0":               "before it had read all of its input",
		"cat > /dev/null":                  "without answering a flush",
		"cat":                              `it wrote "{\"seq\":1,`,
		"yes":                              "write anything else to stderr",
		"cat /dev/zero":                    "a line of over 32 MiB",
		flushed + "; " + flushed + "; cat": "a flush that had not been sent",
		answering("") + "; exit 4":         "exit status 4",
		answering("") + `; echo '{"delete":"theirs","row":{"id":"a"}}'`: "after its last answer",
		answering(`{"error":"it is raining"}`):                          "it is raining",
		answering(`{"flushed":false}`):                                  "which is not a put",
		answering(`{"put":"theirs"}`):                                   "which is not a put",
		answering(`{"put":"ours","row":{}}`):                            `has the table "ours"; they have theirs`,
		answering(`{"put":"theirs","row":{"id":"a","v":1,"w":2}}`):      `no declared column "w"`,
		answering(`{"put":"theirs","row":{"id":"a"}}`):                  "lacks column v",
		answering(`{"delete":"theirs","row":{}}`):                       "lacks column id",
		answering(`{"delete":"theirs","row":{"id":"a"},"seq":5001}`):    "its seq is 5001",
		`yes ""`: `it wrote ""`,
	} {
		err := Err(withWorker(t, db, served("int", "None"), command).Compare(ctx, replay.CompareOptions{}))
		Is(t, err, replay.ErrWorkerFailed)
		Refused(t, err, says)
	}
	early := withWorker(t, db, served("int", `"SELECT 1"`), `cat > /dev/null; echo '{"delete":"theirs","row":{"id":"a"},"seq":2}'`)
	Refused(t, Err(early.Compare(ctx, replay.CompareOptions{})), "the seq 2, before it had answered")
	for _, command := range []string{"sleep 600", "exec <&- >&-; sleep 600", "cat > /dev/null; sleep 600", answering("") + "; sleep 600"} {
		store := db.Open(load(t, served("int", "None")), replay.Options{ReadOnly: true, Worker: command, Timeout: 200 * time.Millisecond})
		Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), "neither read nor written for 200ms")
	}
}

func TestAWorkerMayWriteMuchBeforeItReads(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	createLog(db)
	db.Exec(`INSERT INTO events (kind) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT 'Seen' FROM n;
CREATE TABLE theirs AS SELECT 'a' AS id, 2 AS v`)
	store := withWorker(t, db, served("int", "None"), `yes '{"put":"theirs","row":{"id":"a","v":1}}' | head -n 10000; `+answering(""))
	table := Must(store.Compare(ctx, replay.CompareOptions{})).Tables[0]
	Equal(t, diffLines(table), []string{`changed  id="a": v is 2, should be 1`})
	Equal(t, table.Damage.First, nil)
}

func TestSourcesWorkSideBySide(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db, `{"id": "a"}`)
		for _, name := range []string{"theirs", "folded", "queried", "forgotten"} {
			db.Exec("CREATE TABLE " + name + " (id text PRIMARY KEY, v int)")
		}
		file := served("int", "None") + `def t(name, **more):
    return table(name, key = {"id": "text"}, columns = {"v": "int"}, external = True, **more)
folded = t("folded")
projection("queried", tables = [folded], on = {"Seen": lambda e: folded.put(id = "a", v = 2)})
t("queried", expect = "SELECT 'a' AS id, 3 AS v")
t("forgotten")`
		store := withWorker(t, db, file, answering(`{"put":"theirs","row":{"id":"a","v":1}}`))
		var patch strings.Builder
		result := Must(store.Compare(ctx, replay.CompareOptions{Patch: &patch}))
		var found []string
		for _, table := range result.Tables {
			found = append(found, fmt.Sprint(table.Name, "/", table.Projection, "/", table.Source, "/", table.Missing))
		}
		Equal(t, found, []string{"theirs/theirs/worker/1", "folded/queried//1", "queried//query/1"})
		Equal(t, result.Warnings, []string{
			"not compared, since no projection, expect or --against says what rows to expect: forgotten",
			"with no `through`, the patch takes theirs, folded, queried to the head; a projector that is behind would then apply some records twice",
		})
		db.Exec(patch.String())
		Clean(t, store)
		Refused(t, Err(store.Compare(ctx, replay.CompareOptions{Only: []string{"forgotten"}})), "no table can be compared")

		without := withWorker(t, db, file, "")
		Refused(t, Err(without.Compare(ctx, replay.CompareOptions{})), "--worker COMMAND")
		Equal(t, Must(without.Compare(ctx, replay.CompareOptions{Only: []string{"folded"}})).Equal, true)
	})
}

func TestSourcesThatDoNotGoTogetherAreRefused(t *testing.T) {
	const theirs = `t = table("t", key = {"id": "int"}, external = True`
	for text, says := range map[string]string{
		`table("t", key = {"id": "int"}, expect = "SELECT 1")`:                                            "expect is for an external table",
		`projection("p", [table("t", key = {"id": "int"})], worker = True)`:                               "only external tables",
		theirs + `)` + "\n" + `projection("p", [t])`:                                                      "or else worker = True",
		theirs + `)` + "\n" + `projection("p", [t], {}, worker = True)`:                                   "leave out on and reads",
		theirs + `, expect = "SELECT 1")` + "\n" + `projection("p", [t], worker = True)`:                  "belongs to no projection",
		theirs + `)` + "\n" + `projection("p", [t], worker = True); projection("q", [], {}, reads = [t])`: "nor a worker's",
	} {
		Refused(t, Err(schemafile.Load(save(t, eventLog+text))), says)
	}
}

func TestAHelperTurnsNoMistakeIntoDrift(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	createLog(db, `{"p": 0.10000000000000000001}`)
	db.Exec("CREATE TABLE theirs AS SELECT 'a' AS id, data AS v FROM events")
	for mistake, says := range map[string]string{
		`put({key: "a", v: 1})`: "the key of theirs is", `delete({id: "a"})`: "the key of theirs is", `get("a", 1)`: "the key of theirs is",
		`put({id: "a", v: 0 / 0})`: "NaN is no value for a column", `put({id: "a", v: [1n]})`: "put: 'theirs'",
	} {
		worker := helped(t, "node", `serve({theirs: "id"}, (_, {theirs}) => theirs.`+mistake+")")
		Refused(t, Err(withWorker(t, db, served("json?", "None"), worker).Compare(ctx, replay.CompareOptions{})), says)
	}
	const exact = `serve({"theirs": "id"}, lambda record, tables: tables["theirs"].put({"id": "a", "v": record["data"]}), decimals=True)`
	Clean(t, withWorker(t, db, served("json", "None"), helped(t, "python3", exact)))
}
