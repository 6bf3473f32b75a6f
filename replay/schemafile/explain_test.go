package schemafile_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// sumsFile adds n to an id's sum, or removes the id if n is 0. It writes a row twice for each record.
const sumsFile = eventLog + `sums = table("sums", key = {"id": "int"}, columns = {"n": "int"})
seen = table("seen", key = {"seq": "int"}, insert_only = True)
def add(e):
    seen.add(seq = e.seq)
    if e.data["n"] == 0:
        return sums.delete(e.data["id"])
    was = sums.get(e.data["id"]) or {"n": 0}
    sums.put(id = e.data["id"], n = -1)
    sums.put(id = e.data["id"], n = was["n"] + e.data["n"])
projection("sums", tables = [sums, seen], on = {"Seen": add})
`

func explain(t *testing.T, store *replay.Store, options replay.ExplainOptions) (changes []string, stored string) {
	t.Helper()
	result, err := store.Explain(ctx, options)
	Check(t, err)
	for _, c := range result.Changes {
		changes = append(changes, fmt.Sprintf("%d: %s > %s", c.Seq, c.Before, c.After))
	}
	return changes, result.Stored.String()
}

func TestAnExplanationEqualsAPlainModel(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		const records, ids = 150, 6
		random := rand.New(rand.NewPCG(1, 2))
		createLog(db)
		sums, rows := map[int]int{}, map[int]string{}
		seqs, changes := map[int][]int64{}, map[int][]string{}
		for seq := int64(1); seq <= records; seq++ {
			id, n := random.IntN(ids), random.IntN(3)
			db.Exec("INSERT INTO events (data) VALUES ($1)", fmt.Sprintf(`{"id": %d, "n": %d}`, id, n))
			before := rows[id]
			sums[id] += n
			rows[id] = fmt.Sprintf("id=%d n=%d", id, sums[id])
			if n == 0 {
				sums[id], rows[id] = 0, ""
			}
			if before != "" || n != 0 {
				seqs[id] = append(seqs[id], seq)
				changes[id] = append(changes[id], fmt.Sprintf("%d: %s > %s", seq, before, rows[id]))
			}
		}
		store := db.Open(load(t, sumsFile))
		for range 40 {
			id, until := random.IntN(ids+1), random.Int64N(records+1)
			var want []string
			for i, seq := range seqs[id] {
				if seq <= until {
					want = append(want, changes[id][i])
				}
			}
			got, stored := explain(t, store, replay.ExplainOptions{Table: "sums", Key: []string{strconv.Itoa(id)}, Until: &until})
			Equal(t, got, want)
			Equal(t, stored, rows[id])
		}
		got, _ := explain(t, store, replay.ExplainOptions{Table: "seen", Key: []string{"7"}})
		Equal(t, got, []string{"7:  > seq=7"})
	})
}

func TestAKeyIsReadByItsType(t *testing.T) {
	for _, c := range []struct{ of, value, typed string }{
		{"bool", "True", "true"},
		{"bytes", `b"ab"`, "x'6162'"},
		{"decimal", `decimal("1.5")`, "1.50"},
		{"time", `time("2026-01-02T03:04:05Z")`, "2026-01-02T04:04:05+01:00"},
	} {
		t.Run(c.of, func(t *testing.T) {
			Each(t, func(t *testing.T, db DB) {
				createLog(db, `{}`)
				store := db.Open(load(t, eventLog+`keyed = table("keyed", key = {"k": "`+c.of+`"})
projection("keyed", tables = [keyed], on = {"Seen": lambda e: keyed.put(k = `+c.value+`)})`))
				changes, stored := explain(t, store, replay.ExplainOptions{Table: "keyed", Key: []string{c.typed}})
				Equal(t, changes, []string{"1:  > " + stored})
				Refused(t, Err(store.Explain(ctx, replay.ExplainOptions{Table: "keyed", Key: []string{"junk"}})), "keyed.k", "junk")
			})
		})
	}
}

func TestARowOfAnExternalTableIsExplained(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		createLog(db, `{"id": "a"}`)
		db.Exec("CREATE TABLE theirs (id text, v int); INSERT INTO theirs VALUES ('b', 4), ('a', 5)")
		store := db.Open(load(t, auditing("int", "1", "None")), replay.Options{ReadOnly: true})
		changes, stored := explain(t, store, replay.ExplainOptions{Table: "theirs", Key: []string{"a"}})
		Equal(t, changes, []string{`1:  > id="a" v=1`})
		Equal(t, stored, `id="a" v=5`)

		db.Exec("INSERT INTO theirs VALUES ('a', 6)")
		result := Must(store.Explain(ctx, replay.ExplainOptions{Table: "theirs", Key: []string{"a"}}))
		Equal(t, result.Warnings, []string{`another stored row has the same key: id="a" v=6`})
		Refused(t, Err(store.Explain(ctx, replay.ExplainOptions{Table: "theirs", Key: []string{"\xff"}})), "theirs.id")
	})
}

func TestAnExplanationRefusesARepeatedInsert(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	createLog(db)
	db.Exec("INSERT INTO events (seq) VALUES (-2), (0)")
	store := db.Open(load(t, eventLog+`once = table("once", key = {"id": "text"}, insert_only = True)
projection("once", tables = [once], on = {"Seen": lambda e: once.add(id = e.data["id"])})`), replay.Options{OnStale: replay.LeaveStale})
	options := replay.ExplainOptions{Table: "once", Key: []string{"a"}}
	Refused(t, Err(store.Explain(ctx, options)), "record 0", "duplicate key")

	options.Until = new(int64(-1))
	result := Must(store.Explain(ctx, options))
	Equal(t, []int64{result.Through, result.Changes[0].Seq}, []int64{-1, -2})
}
