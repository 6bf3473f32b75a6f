package bus_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func seqs(records []bus.Record) (all []int64) {
	for _, r := range records {
		all = append(all, r.Seq)
	}
	return all
}

func TestLeases(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		c := newClock()
		b := bus.New(db.Open(bus.Schema(), replay.Options{Now: c.now}))
		first := Must(b.Claim(ctx, bus.Claim{Agent: " Ann", Resources: []string{"./src//x/../a.go", "src/a.go", "b"}, TTL: time.Minute}))
		Equal(t, first.Resources, []string{"src/a.go", "b"})
		theirs := bus.Claim{Agent: "bob", Resources: []string{"src", "src/a.go"}}
		Equal(t, As[*bus.ConflictError](t, Err(b.Claim(ctx, theirs))).Holder, bus.Holder{"src/a.go", "ann", 1, c.Add(time.Minute)})
		Equal(t, Must(b.Holders(ctx, "src")), nil)

		c.Time = c.Add(time.Minute)
		Equal(t, Must(b.Holders(ctx)), nil)
		Equal(t, Must(b.Claim(ctx, theirs)).Expired, []string{"src/a.go"})
		Equal(t, As[*bus.NotHeldError](t, Err(b.Release(ctx, bus.Release{Agent: "ann", Resources: first.Resources}))).Agent, "bob")
		renewed := Must(b.Claim(ctx, theirs))
		Refused(t, Err(b.Release(ctx, bus.Release{Agent: "bob", Resources: theirs.Resources, Claim: 2})), "not under the claim named")
		Refused(t, Err(b.Release(ctx, bus.Release{Agent: "bob", Claim: 2})), "holds nothing")
		Refused(t, Err(b.Release(ctx, bus.Release{Agent: "bob", Resources: []string{"free"}, Force: true})), "nobody holds")

		before := db.Dump(b.Store())
		c.Time = c.AddDate(1, 0, 0)
		Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
		Equal(t, db.Dump(b.Store()), before)
		Equal(t, Must(b.Release(ctx, bus.Release{Agent: "bob", Claim: renewed.Seq})).Resources, theirs.Resources)
		Equal(t, Must(b.Release(ctx, bus.Release{Agent: "ann", All: true})).Resources, []string{"b"})
		Equal(t, Must(b.Release(ctx, bus.Release{Agent: "ann", All: true})).Seq, 0)
	})
}

func TestRetriesReturnTheFirstRecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		message, claim := bus.Message{From: "ann", To: "#a", Text: "hi", Key: "k"}, bus.Claim{Agent: "ann", Resources: []string{"x", "y"}, Operation: "op", TTL: time.Hour}
		sent, claimed := Must(b.Send(ctx, message)), Must(b.Claim(ctx, claim))
		Must(b.Release(ctx, bus.Release{Agent: "ann", All: true}))
		Must(b.Join(ctx, "bob", "#a"))
		claim.Resources = []string{"y", "x"}
		for range 2 {
			Equal(t, Must(b.Send(ctx, message)), sent)
			Equal(t, Must(b.Claim(ctx, claim)), claimed)
			Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
		}
		message.Text, claim.Agent = "other", "bob"
		Equal(t, *As[*bus.ReuseError](t, Err(b.Send(ctx, message))), bus.ReuseError{"key", "k", 1})
		Equal(t, *As[*bus.ReuseError](t, Err(b.Claim(ctx, claim))), bus.ReuseError{"operation", "op", 2})
		message.From = "bob"
		Equal(t, Must(b.Send(ctx, message)).Seq, 5)
	})
}

func TestInboxLogAndThread(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := sample(t, db)
		inbox := func(q bus.InboxQuery) []int64 {
			q.Agent = "Coder"
			return seqs(All(b.Inbox(ctx, q)))
		}
		listed := inbox(bus.InboxQuery{})
		Equal(t, [][]int64{listed, inbox(bus.InboxQuery{})}, [][]int64{{10}, {10}})
		Must(b.Send(ctx, bus.Message{From: "ann", To: "coder", Text: "between"}))
		Must(b.MarkRead(ctx, "coder", listed[0]))
		Must(b.MarkRead(ctx, "coder", 1))
		Refused(t, Err(b.MarkRead(ctx, "coder", 18)), "past the head")
		Equal(t, inbox(bus.InboxQuery{}), []int64{15})
		Equal(t, inbox(bus.InboxQuery{Awaiting: true}), []int64{10})
		Equal(t, inbox(bus.InboxQuery{All: true, Limit: 2}), []int64{4, 10})
		Equal(t, inbox(bus.InboxQuery{All: true, After: 4, From: "Tester", Type: "QUESTION"}), []int64{10})
		Equal(t, seqs(All(b.Log(ctx, bus.LogQuery{From: "planner", To: "#release"}))), []int64{1, 4, 14})
		Equal(t, seqs(All(b.Log(ctx, bus.LogQuery{Kind: "claim", After: 5, Limit: 1}))), []int64{9})
		Equal(t, seqs(Must(b.Thread(ctx, Must(b.Find(ctx, "m6"))[0]))), []int64{4, 6, 10})
		Refused(t, Err(b.Thread(ctx, 5)), "no message 5")
		Equal(t, Must(b.Channels(ctx)), []bus.Channel{{"#release", []string{"coder", "tester"}, 2, 6}})

		go func() { _, _ = b.Send(ctx, bus.Message{From: "ann", To: "new", Text: "wake up"}) }()
		Equal(t, Must(b.Wait(ctx, bus.InboxQuery{Agent: "new"}))[0].Text, "wake up")
	})
}

func TestMentions(t *testing.T) {
	b := bus.New(SQLite(t).Open(bus.Schema()))
	for _, agent := range []string{"bob", "Zoe\u0308", "a.b", "田中"} {
		Must(b.Join(ctx, agent, "#a"))
	}
	for text, want := range map[string]string{
		"@bob, hi": "bob", "hi @Bob.": "bob", "(@bob's)": "bob", "@@bob": "bob", "@bob/ x": "bob", "@ZOË @a.b @bob": "a.b bob zoë", "@zoe\u0308!": "zoë",
		"请@bob看一下": "bob", "@bobさん、確認して": "bob", "@bob님 확인": "bob", "ถาม@bobครับ": "bob", "@bob.请看": "bob", "请@田中，看": "田中", "@田中太郎": "",
		"@bob-2": "", "@bob.x": "", "@bob/x": "", "ann@bob": "", "@bobby": "", "@a.b.c": "", "@ann": "", "bob @": "", "@" + strings.Repeat("é", 200): "",
	} {
		Equal(t, text+": "+strings.Join(Must(b.Send(ctx, bus.Message{From: "ann", To: "#a", Text: text})).Mentions, " "), text+": "+want)
	}
}

func TestCallsComposeInOneTransaction(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		undo := errors.New("undo")
		Is(t, b.Store().Write(ctx, func(tx *replay.Tx) error {
			Must(b.In(tx).Join(ctx, "bob", "#a"))
			Refused(t, Err(b.In(tx).Release(ctx, bus.Release{Agent: "bob", Resources: []string{"x"}})), "nobody")
			Must(b.In(tx).Send(ctx, bus.Message{From: "ann", To: "#a"}))
			Equal(t, seqs(All(b.In(tx).Inbox(ctx, bus.InboxQuery{Agent: "bob"}))), []int64{2})
			return undo
		}), undo)
		Equal(t, export(b), nil)
	})
}

type tally struct {
	Agent string `db:"agent,key"`
	N     int64  `db:"n"`
}

var tallies = typedtable.New[string, tally]("tallies")

func TestAnEmbedderExtendsTheSchema(t *testing.T) {
	beat := capability.NewKind("heartbeat", bus.Capabilities.Authored)
	schema := bus.Schema()
	schema.Kinds = append(schema.Kinds, beat)
	schema.Projections = append(schema.Projections, projection.New("tallies", projection.Stamp{}, func(p *projection.Plan) {
		who, state := projection.Read(p, bus.Capabilities.Authored), projection.Keep(p, tallies)
		count := func(capability.Header) error {
			was, _ := state.Get(who.Row().Sender)
			state.Put(tally{who.Row().Sender, was.N + 1})
			return nil
		}
		p.On(beat, count)
		p.On(bus.Kinds.Message, count)
	}))
	Each(t, func(t *testing.T, db DB) {
		mine, stock := db.Open(schema), bus.New(db.Open(bus.Schema()))
		heartbeat := beat.New(bus.Capabilities.Authored.With(bus.Authored{Sender: "ann"}))
		Equal(t, export(stock), nil)
		Must(mine.Append(ctx, heartbeat))
		Must(stock.Send(ctx, bus.Message{From: "ann", To: "bob"}))
		Must(stock.Store().Rebuild(ctx, replay.RebuildOptions{}))
		Clean(t, stock.Store())
		Must(mine.Append(ctx, heartbeat))
		Equal(t, db.Rows("SELECT * FROM tallies"), []string{"ann|3"})
		for _, b := range []*bus.Bus{stock, bus.New(mine)} {
			Equal(t, seqs(All(b.Log(ctx, bus.LogQuery{From: "ann"}))), []int64{2})
			var out bytes.Buffer
			Refused(t, Err(b.Export(ctx, &out)), `kind "heartbeat"`)
			Equal(t, out.Len(), 0)
		}
	})
}

func TestQueryPlans(t *testing.T) {
	db := SQLite(t)
	sample(t, db)
	var log Log
	b := bus.New(db.Hooked(bus.Schema(), replay.Options{}, log.Add))
	on := func(mask, bit int, value string) string { return map[bool]string{true: value}[mask&(1<<bit) != 0] }
	log.Take()
	for mask := range 64 {
		All(b.Inbox(ctx, bus.InboxQuery{Agent: "coder", All: mask&1 != 0, Awaiting: mask&2 != 0, From: on(mask, 2, "tester"), Type: bus.Type(on(mask, 3, "ack")), After: int64(mask & 16), Limit: mask & 32}))
		All(b.Log(ctx, bus.LogQuery{Kind: []string{"", "message", "claim", "join"}[mask&3], From: on(mask, 2, "coder"), To: on(mask, 3, "#release"), After: int64(mask & 16), Limit: mask & 32}))
	}
	Must(b.Thread(ctx, Must(b.Find(ctx, "m6"))[0]))
	Must(b.Channels(ctx))
	Must(b.Holders(ctx))
	Must(b.Holders(ctx, "a", "b"))
	for range 2 {
		Must(b.Send(ctx, bus.Message{From: "ann", To: "#release", Key: "k", Answers: []int64{4}}))
		Must(b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{"a"}, Operation: "o"}))
	}
	Must(b.Release(ctx, bus.Release{Agent: "ann", All: true}))
	export(b)

	var plans strings.Builder
	seen := map[string]bool{}
	for _, sql := range log.Take() {
		if seen[sql] || !strings.HasPrefix(sql, "SELECT") && !strings.HasPrefix(sql, "DELETE") {
			continue
		}
		seen[sql] = true
		plan := strings.Join(db.Rows("EXPLAIN QUERY PLAN "+sql, make([]any, len(slices.Compact(slices.Sorted(slices.Values(parameter.FindAllString(sql, -1)))))+strings.Count(sql, "?"))...), "\n")
		plans.WriteString(plan)
		plan = strings.ReplaceAll(plan, "SCAN one", "") // That is one constant row.
		// A look at the head starts from the end, and stops at the first row.
		plan = strings.Replace(plan, "SCAN h", "", strings.Count(sql, `"bus_row" h ORDER BY seq DESC LIMIT 1)`))
		state := regexp.MustCompile(`FROM "(held_resources|channel_members|channel_activity)" t`).MatchString(sql)
		// A walk in seq order is a scan too, unless nothing but the bus's own kinds narrows it.
		walks := regexp.MustCompile(`INTEGER PRIMARY KEY \(rowid[<>]`).MatchString(plan) && regexp.MustCompile(` = \$\d`).MatchString(sql)
		if strings.Contains(plan, "TEMP B-TREE") || strings.Contains(plan, "AUTOMATIC") || walks || !state && regexp.MustCompile(`SCAN [^C]`).MatchString(plan) {
			t.Errorf("%s\n%s", sql, plan)
		}
	}
	indexes := db.Rows("SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL")
	Equal(t, len(indexes), 4)
	for _, index := range indexes {
		if !strings.Contains(plans.String(), index) {
			t.Errorf("index %s serves no query", index)
		}
	}

	pageOf := func(limit int) int {
		Equal(t, len(All(b.Inbox(ctx, bus.InboxQuery{Agent: "coder", All: true, Limit: limit}))), limit)
		return len(log.Take())
	}
	Equal(t, pageOf(3), pageOf(1))
}

var parameter = regexp.MustCompile(`\$\d+`)

func TestFileResource(t *testing.T) {
	dir := t.TempDir()
	root := filepath.Join(dir, "repo")
	Check(t, errors.Join(os.MkdirAll(filepath.Join(root, "src", "deep"), 0o750), os.Symlink("repo", filepath.Join(dir, "alias")),
		os.Symlink("src/deep", filepath.Join(root, "link")), os.Symlink("src/new.go", filepath.Join(root, "dangling")), os.Symlink("..", filepath.Join(root, "out"))))
	for _, spelling := range []string{"src/new.go", root + "/src/new.go", dir + "/alias/src/./new.go", "link/../new.go", "dangling"} {
		Equal(t, fmt.Sprint(bus.FileResource(dir+"/alias", spelling)), "src/new.go<nil>")
	}
	Refused(t, Err(bus.FileResource(root, "out/x")), "outside the root")
	t.Chdir(filepath.Join(root, "src"))
	Equal(t, Must(bus.FileResource(root, "a/b/new.go")), "src/a/b/new.go")
}
