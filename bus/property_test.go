package bus_test

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/dev/workload"
	"github.com/refold/refold/replay"
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "12", "rapid.nofailfile": "true", "rapid.shrinktime": "5s"} {
		_ = flag.Set(name, value)
	}
	os.Exit(m.Run())
}

type clock struct{ time.Time }

func (c *clock) now() time.Time { return c.Time }

func newClock() *clock { return &clock{time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)} }

// play makes random calls on a live bus, and checks each refusal against the model.
func play(t *rapid.T, db DB, bufferRows int) (*bus.Bus, *model) {
	c, m := newClock(), newModel()
	b := bus.New(db.Open(bus.Schema(), replay.Options{Now: c.now, BufferRows: bufferRows}))
	agents, channels := rapid.SampledFrom([]string{"ann", "bob", "zoë"}), rapid.SampledFrom([]string{"#a", "#b"})
	resources := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"x", "Y", "z/1"}), 1, 2, rapid.ID)
	var messages []int64
	for i := range rapid.IntRange(30, 80).Draw(t, "calls") {
		c.Time = c.Add(time.Duration(rapid.IntRange(0, 2).Draw(t, "minutes")) * time.Minute)
		ask := bus.Record{From: agents.Draw(t, "from"), At: c.Time, Kind: rapid.SampledFrom(strings.Fields("message claim join release message leave read")).Draw(t, "kind")}
		var r bus.Record
		var err error
		switch ask.Kind {
		case "join":
			r, err = b.Join(ctx, ask.From, channels.Draw(t, "channel"))
		case "leave":
			r, err = b.Leave(ctx, ask.From, channels.Draw(t, "channel"))
		case "read":
			r, err = b.MarkRead(ctx, ask.From, rapid.SampledFrom(append(slices.Clone(messages), 0)).Draw(t, "through"))
		case "claim":
			ask.Resources, ask.Force = resources.Draw(t, "resources"), rapid.IntRange(0, 4).Draw(t, "force") == 4
			r, err = b.Claim(ctx, bus.Claim{Agent: ask.From, Resources: ask.Resources, Force: ask.Force, TTL: time.Duration(rapid.IntRange(0, 4).Draw(t, "ttl")) * time.Minute})
		case "release":
			ask.Resources, ask.Force = resources.Draw(t, "resources"), rapid.IntRange(0, 4).Draw(t, "force") == 4
			ask.Claim = rapid.SampledFrom([]int64{0, m.holders[ask.Resources[0]].Seq, 1}).Draw(t, "claim")
			r, err = b.Release(ctx, bus.Release{Agent: ask.From, Resources: ask.Resources, Force: ask.Force, Claim: ask.Claim})
		default:
			send := bus.Message{From: ask.From, To: rapid.OneOf(channels, agents).Draw(t, "to"), Text: "@" + agents.Draw(t, "mention"),
				Type: rapid.SampledFrom([]bus.Type{bus.Question, bus.Info, bus.Ack, bus.Handoff, bus.Alert}).Draw(t, "type")}
			if len(messages) > 0 {
				send.Answers = rapid.SliceOfN(rapid.SampledFrom(messages), 0, 2).Draw(t, "answers")
			}
			if rapid.Bool().Draw(t, "keyed") {
				send.Key = fmt.Sprint("k", 100-i)
			}
			r, err = b.Send(ctx, send)
			messages = append(messages, r.Seq)
		}
		if m.allows(ask) != (err == nil) {
			t.Fatalf("%+v: got %v", ask, err)
		} else if err == nil {
			m.apply(r)
		}
	}
	return b, m
}

func export(b *bus.Bus) []byte {
	var out bytes.Buffer
	Must(b.Export(ctx, &out))
	return out.Bytes()
}

func emptyTables(db DB, tables map[string][]string) {
	db.Exec("DELETE FROM " + strings.Join(slices.Collect(maps.Keys(tables)), "; DELETE FROM "))
}

func TestEveryWayOfFoldingAgrees(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, kind DB) {
		t.Parallel()
		rapid.Check(t, func(t *rapid.T) {
			rows := rapid.SampledFrom([]int{1, 2, 7, 0})
			db := kind.Another()
			b, m := play(t, db, rows.Draw(t, "live buffer"))
			defer b.Close()
			live := db.Dump(b.Store())
			Equal(t, live, m.dump(live))

			store := db.Open(bus.Schema(), replay.Options{BufferRows: rows.Draw(t, "buffer")})
			defer store.Close()
			check := func(db DB, how string) {
				t.Logf("after %s", how)
				Equal(t, db.Dump(store), live)
			}
			emptyTables(db, live)
			Must(store.Rebuild(ctx, replay.RebuildOptions{Online: rapid.Bool().Draw(t, "online")}))
			check(db, "a rebuild")
			emptyTables(db, live)
			names := rapid.Permutation(strings.Fields("routes identity answers claims channels reads")).Draw(t, "order")
			cut := rapid.IntRange(1, 5).Draw(t, "cut")
			Must(store.Rebuild(ctx, replay.RebuildOptions{Only: names[:cut]}))
			Must(store.Rebuild(ctx, replay.RebuildOptions{Only: names[cut:]}))
			check(db, "selective rebuilds")

			// Import a first part; then a program with no projections appends the rest.
			lines := bytes.SplitAfter(export(b), []byte("\n"))
			first, other := rapid.IntRange(0, len(lines)-1).Draw(t, "first"), kind.Another()
			imported := bus.New(other.Open(bus.Schema(), replay.Options{BufferRows: rows.Draw(t, "import buffer")}))
			defer imported.Close()
			Must(imported.Import(ctx, bytes.NewReader(bytes.Join(lines[:first], nil))))
			bare := other.Open(replay.Schema{Name: "bus", Kinds: bus.Schema().Kinds})
			defer bare.Close()
			Check(t, bare.Write(ctx, func(tx *replay.Tx) error {
				return store.Read(ctx, func(s *replay.Snapshot) error {
					for _, r := range All(s.Records(capability.Query{After: tx.Head()})) {
						Must(tx.Append(r))
					}
					return nil
				})
			}))
			Check(t, imported.Store().Write(ctx, func(*replay.Tx) error { return nil }))
			check(other, "an import and a catch-up")
			Equal(t, string(export(imported)), string(export(b)))
		})
	})
}

// damage plants one extra, missing or changed row, and returns what a comparison
// should say. It reports false if the table has no such row to offer.
func damage(db DB, m *model, table, how string, pick int, taken map[string]bool) (string, bool) {
	keys := slices.Sorted(maps.Keys(m.tables[table]))
	if len(keys) == 0 || taken[table+keys[pick%len(keys)]] {
		return "", false
	}
	key := keys[pick%len(keys)]
	conn := db.Connect()
	defer conn.Close()
	rows := Must(conn.QueryContext(ctx, "SELECT * FROM "+table+" LIMIT 0"))
	columns, cells := Must(rows.Columns()), strings.Split(key, "|")
	Must(0, cmp.Or(rows.Err(), rows.Close()))
	var match []string
	for i, cell := range cells {
		match = append(match, fmt.Sprintf("%s = '%s'", columns[i], cell))
	}
	where := " WHERE " + strings.Join(match, " AND ")
	switch {
	case how == "missing":
		db.Exec("DELETE FROM " + table + where)
	case how == "extra":
		cells[0] = fmt.Sprint(9000 + len(taken))
		db.Exec(fmt.Sprintf("INSERT INTO %s SELECT '%s', %s FROM %[1]s%[4]s", table, cells[0], strings.Join(columns[1:], ", "), where))
	case len(columns) == len(cells):
		return "", false
	default:
		db.Exec(fmt.Sprintf("UPDATE %s SET %s = '9999'%s", table, columns[len(cells)], where))
		how += " " + columns[len(cells)]
	}
	taken[table+key], key = true, strings.Join(cells, "|")
	return fmt.Sprintf("%s %s %s by %d", table, key, how, m.origins[table+" "+key]), true
}

func reported(store *replay.Store) (found []string) {
	for _, table := range Must(store.Compare(ctx, replay.CompareOptions{})).Tables {
		for _, p := range table.Problems {
			found = append(found, p.Detail)
		}
		for _, d := range table.Diffs {
			var key []any
			for _, cell := range d.Key {
				key = append(key, cell.Value)
			}
			how := map[bool]string{true: "missing", false: "extra"}[d.Stored == nil]
			if d.Stored != nil && d.Expected != nil {
				how = "changed " + strings.Join(d.Columns, ",")
			}
			found = append(found, fmt.Sprintf("%s %s %s by %d", table.Name, bars(key...), how, d.Seq))
		}
	}
	slices.Sort(found)
	return found
}

func sample(t *testing.T, db DB) *bus.Bus {
	t.Helper()
	b := bus.New(db.Open(bus.Schema()))
	Must(b.Import(ctx, bytes.NewReader(Must(os.ReadFile("../testdata/sample.jsonl")))))
	return b
}

func TestPlantedDamageIsFoundInEveryTable(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, db DB) {
		b, m := sample(t, db), newModel()
		for _, r := range All(b.Log(ctx, bus.LogQuery{})) {
			m.apply(r)
		}
		planted := 0
		for table := range db.Dump(b.Store()) {
			for _, how := range []string{"missing", "extra", "changed"} {
				if want, ok := damage(db, m, table, how, 0, map[string]bool{}); ok {
					Equal(t, reported(b.Store()), []string{want})
					Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
					planted++
				}
			}
		}
		Equal(t, planted, 11*3-4) // Four tables are all key.
	})
}

func TestRandomDamageIsFound(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, kind DB) {
		rapid.Check(t, func(t *rapid.T) {
			db := kind.Another()
			b, m := play(t, db, rapid.SampledFrom([]int{3, 0}).Draw(t, "buffer"))
			defer b.Close()
			var want []string
			taken := map[string]bool{}
			for range 8 {
				table := rapid.SampledFrom(slices.Sorted(maps.Keys(m.tables))).Draw(t, "table")
				if one, ok := damage(db, m, table, rapid.SampledFrom([]string{"missing", "extra", "changed"}).Draw(t, "how"), rapid.IntRange(0, 50).Draw(t, "row"), taken); ok {
					want = append(want, one)
				}
			}
			slices.Sort(want)
			Equal(t, reported(b.Store()), want)
		})
	})
}

func TestUntilEqualsAnImportOfThoseRecords(t *testing.T) {
	t.Parallel()
	var history bytes.Buffer
	Check(t, workload.Write(&history, 7, 1500))
	lines := bytes.SplitAfter(history.Bytes(), []byte("\n"))
	Each(t, func(outer *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		Must(b.Import(ctx, bytes.NewReader(history.Bytes())))
		rapid.Check(outer, func(t *rapid.T) {
			until, past, imported := rapid.Int64Range(0, 1500).Draw(t, "until"), SQLite(outer), SQLite(outer)
			Must(b.Store().Copy(ctx, past.Target, replay.CopyOptions{Until: &until}))
			got, want := bus.New(past.Open(bus.Schema(), replay.Options{ReadOnly: true})), bus.New(imported.Open(bus.Schema()))
			Must(want.Import(ctx, bytes.NewReader(bytes.Join(lines[:until], nil))))
			Equal(t, past.Dump(got.Store()), imported.Dump(want.Store()))
			Equal(t, string(export(got)), string(export(want)))
		})
	})
}

func TestARebuildReadsHistoryOnceAndNeverItsTables(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		sample(t, db)
		var log Log
		var rebuilding atomic.Bool
		store := db.Hooked(bus.Schema(), replay.Options{}, func(sql string) error {
			if rebuilding.Load() {
				return log.Add(sql)
			}
			return nil
		})
		rebuilding.Store(true)
		// reads leaves out the look at the head, and the read by which PostgreSQL finds the differences.
		reads := func(only ...string) (found []string) {
			Must(store.Rebuild(ctx, replay.RebuildOptions{Only: only}))
			for _, sql := range log.Take() {
				if strings.Contains(sql, "SELECT") && (strings.Contains(sql, `"bus_`) || strings.Contains(sql, "held_resources")) &&
					!strings.HasPrefix(sql, "SELECT (SELECT seq FROM") && !strings.HasSuffix(sql, `FROM "held_resources" t`) {
					found = append(found, sql)
				}
			}
			return found
		}
		all := reads()
		Equal(t, []any{len(all), strings.Count(all[0], "LEFT JOIN"), strings.Contains(all[0], "bus_content")}, []any{1, 9, false})
		claims := reads("claims")
		Equal(t, []int{len(claims), strings.Count(claims[0], "LEFT JOIN")}, []int{1, 3})
	})
}
