package simulation_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/schemafile"
)

// auditFile declares a table that the log's owner keeps as stock is kept. The log has the name of the
// program's, so the skip list is the same.
const auditFile = `log(name = "sim", source = "events", position = "pos", kind = "kind", columns = {"k": "k", "n": "n", "t": "t"}, ignore = "ping", ordered = True)
theirs = table("theirs", key = {"k": "text"}, columns = {"n": "int", "t": "text"}, external = True, through = "SELECT %d", expect = %q)
%s`

// Each of these states the rules again. It takes stock's factor, and that of the upcaster.
const (
	auditHandlers = `def put(e, factor = 1):
    theirs.put(k = e.k, n = (theirs.get(e.k) or {"n": 0})["n"] + e.n * factor * %d, t = e.t)
projection("theirs", tables = [theirs], on = {"put": put, "old_put": lambda e: put(e, %d), "del": lambda e: theirs.delete(e.k)})
`
	auditWorker = `python3 -B -c 'import sys; sys.path.append("../../../replay/replaycli/helpers"); import refold
def fold(e, tables):
    theirs = tables["theirs"]
    if e["kind"] == "del":
        return theirs.delete(e["k"])
    theirs.put({"k": e["k"], "n": (theirs.get(e["k"]) or {"n": 0})["n"] + e["n"] * %d * {"put": 1, "old_put": %d}[e["kind"]], "t": e["t"]})
refold.serve({"theirs": "k"}, fold)'`
	auditQuery = `WITH seen AS (SELECT * FROM events WHERE kind <> 'ping' AND pos <= :through AND pos NOT IN (%[3]s))
SELECT k, %[1]d * sum(n * CASE kind WHEN 'put' THEN 1 ELSE %[2]d END) AS n, (SELECT t FROM seen WHERE k = e.k ORDER BY pos DESC LIMIT 1) AS t
FROM seen e WHERE NOT EXISTS (SELECT 1 FROM seen WHERE k = e.k AND kind = 'del' AND pos >= e.pos) GROUP BY k`
)

func keepTheirs(db DB, rows []string) {
	db.Exec("DROP TABLE IF EXISTS theirs; CREATE TABLE theirs (k text PRIMARY KEY, n bigint, t text UNIQUE)")
	for _, row := range rows {
		db.Exec("INSERT INTO theirs VALUES ('" + strings.ReplaceAll(row, "|", "', '") + "')")
	}
}

// openAudit takes the expected rows from any one of the sources. It also reports whether that source will
// take a key for one that may be ahead of the checkpoint.
func (w *world) openAudit(b *build, checkpoint int64, key string) (store *replay.Store, mayBeAhead bool) {
	options := replay.Options{Backend: postgres.Backend(), ReadOnly: true}
	var query, projection string
	mayBeAhead = w.history.writesStock(b.design, key, checkpoint)
	_, noPython := exec.LookPath("python3")
	source := pick(w, "", replay.SourceWorker, replay.SourceQuery, replay.SourceCopy)
	w.note("the audit's source is %q", source)
	switch {
	case source == replay.SourceWorker && noPython == nil:
		projection = `projection("theirs", tables = [theirs], worker = True)`
		options.Worker = fmt.Sprintf(auditWorker, b.factors["stock"], b.upcast)
	case source == replay.SourceQuery:
		skipped := strings.Trim(strings.ReplaceAll(fmt.Sprint(append([]int64{0}, w.history.skipped...)), " ", ","), "[]")
		query = fmt.Sprintf(auditQuery, b.factors["stock"], b.upcast, skipped)
		mayBeAhead = w.history.stockRow(b.design, key, checkpoint) != w.history.stockRow(b.design, key, w.history.head())
	case source == replay.SourceCopy:
		rebuilt := SQLite(w.t)
		keepTheirs(rebuilt, w.history.rows(b.design, "stock", checkpoint))
		options.AgainstTarget = rebuilt.Target
		mayBeAhead = checkpoint < w.history.head()
	default:
		projection = fmt.Sprintf(auditHandlers, b.factors["stock"], b.upcast)
	}
	path := filepath.Join(w.t.TempDir(), "audit.star")
	Check(w.t, os.WriteFile(path, fmt.Appendf(nil, auditFile, checkpoint, query, projection), 0o600))
	return Must(replay.Open(w.ctx, w.db.Target, Must(schemafile.Load(path)), options)), mayBeAhead
}

// audit has the log's owner keep a table with some lag and a mistake, and then patches that.
func (w *world) audit(b *build) {
	if !w.adopted || len(w.history.events) == 0 {
		return
	}
	behind := w.random.IntN(min(3, len(w.history.events)))
	checkpoint := w.history.events[len(w.history.events)-1-behind].seq
	right := w.history.rows(b.design, "stock", checkpoint)
	keepTheirs(w.db, right)
	wrongKey := pick(w, "a", "b", "c")
	w.db.Exec("INSERT INTO theirs VALUES ($1, -1, 'wrong') ON CONFLICT (k) DO UPDATE SET n = -1", wrongKey)
	w.note("the owner's table is at %d, is wrong at %s, and is audited", checkpoint, wrongKey)
	stored := func() []string { return w.db.Rows("SELECT k || '|' || n || '|' || t FROM theirs ORDER BY 1") }
	damaged := stored()

	store, mayBeAhead := w.openAudit(b, checkpoint, wrongKey)
	defer store.Close()
	var patch strings.Builder
	table := Must(store.Compare(w.ctx, replay.CompareOptions{Patch: &patch})).Tables[0]
	Equal(w.t, table.Missing+table.Extra+table.Changed, 1)
	Equal(w.t, table.Checkpoint.Lag, int64(behind))
	w.db.Exec(patch.String())
	if mayBeAhead {
		Equal(w.t, stored(), damaged)
	} else {
		Equal(w.t, stored(), right)
	}
	w.checkAll()
}

// writesStock reports whether an event after a seq puts a key's row, or deletes one that is there.
func (h history) writesStock(d design, key string, after int64) bool {
	isThere := h.stockRow(d, key, after) != ""
	return slices.ContainsFunc(h.visible(d, after, h.head()), func(e event) bool {
		return e.key == key && (e.kind == "put" || e.kind == "del" && isThere)
	})
}

// stockRow returns a key's row as of a seq, or "".
func (h history) stockRow(d design, key string, through int64) string {
	return strings.Join(slices.DeleteFunc(h.rows(d, "stock", through), func(row string) bool { return !strings.HasPrefix(row, key+"|") }), "")
}
