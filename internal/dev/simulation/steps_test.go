package simulation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func (w *world) randomStep() {
	b := pick(w, w.builds...)
	// A step is listed as many times as it is likely.
	pick(w,
		w.append, w.append, w.append, w.append, w.append, w.catchUp, w.catchUp, w.catchUp, w.takeTurns,
		w.rebuild, w.rebuild, w.rebuildBesideAWriter, w.editSkipList, w.editSkipList, w.erase, w.appendVenom,
		w.appendTogether, w.appendTogether, w.appendTogether, w.manage, w.manage,
		w.subscribe, w.subscribe, w.compare, w.audit, w.addRemarks, w.copy, w.restore, w.drop, w.stopOldest,
		func(*build) { w.deploy() }, func(*build) { w.deploy() }, func(*build) { w.deploy() },
	)(b)
}

func everything(string) bool { return true }

// mustSucceed settles an operation that changes nothing in the model.
func (w *world) mustSucceed(err error, inDoubt *replay.Status) {
	if inDoubt == nil {
		Check(w.t, err)
	}
}

func (w *world) newEvents(n int) (events []event) {
	seq := w.history.head()
	for range n {
		seq++
		if w.adopted && w.oneIn(4) {
			seq++ // Another program's log may have gaps.
		}
		e := event{seq: seq, kind: pick(w, "put", "put", "old_put", "del", "ping", "ping"), key: pick(w, "a", "b", "c")}
		if strings.HasSuffix(e.kind, "put") {
			e.n = 1 + w.random.Int64N(3)
			e.text = fmt.Sprintf("secret-%d.", w.next())
			if w.oneIn(10) {
				e.text = poison + e.text
			}
		}
		events = append(events, e)
	}
	return events
}

// write appends as the log's owner does, or else through a store.
func (w *world) write(store *replay.Store, events []event) error {
	if w.adopted {
		var rows []string
		for _, e := range events {
			rows = append(rows, fmt.Sprintf("(%d, '%s', '%s', %d, '%s', '%[3]s', %[4]d, '%[5]s', '%[3]s')", e.seq, e.kind, e.key, e.n, e.text))
		}
		return w.db.TryExec("INSERT INTO events VALUES " + strings.Join(rows, ", "))
	}
	return store.Write(w.ctx, func(tx *replay.Tx) error {
		for _, e := range events {
			if _, err := tx.Append(w.record(e)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *world) append(b *build) {
	events := w.newEvents(1 + w.random.IntN(4))
	w.note("build %d appends %v", b.id, events)
	finished := w.run(b, nil, func() error { return w.write(b.store, events) }, func(err error, inDoubt *replay.Status) {
		w.mustSucceed(err, inDoubt)
		if err == nil || inDoubt.Head != w.history.head() {
			w.history.events = append(w.history.events, events...)
		}
	})
	if finished && !w.adopted {
		w.checkCaughtUp(b, func(p string) bool { return !b.isDeferred(p) })
	}
}

func (w *world) catchUp(b *build) {
	w.note("build %d catches up", b.id)
	ended := false
	w.run(b, nil, func() error { return b.store.CatchUp(w.ctx) }, func(err error, inDoubt *replay.Status) {
		ended = inDoubt == nil
		if ended && w.hasTrouble(b) {
			_ = As[*capability.RecordError](w.t, err)
		} else {
			w.mustSucceed(err, inDoubt)
		}
	})
	if ended {
		w.checkCaughtUp(b, everything)
	}
}

// takeTurns is a rolling deploy at work.
func (w *world) takeTurns(*build) {
	for range 3 {
		for _, b := range w.builds {
			w.append(b)
			w.catchUp(b)
		}
	}
}

// appendVenom gives an inline projection a record that it fails on.
func (w *world) appendVenom(b *build) {
	bad := []event{{seq: w.history.head() + 1, kind: "ping", key: venom}}
	w.note("build %d appends venom", b.id)
	if slices.ContainsFunc(b.projections(), func(p string) bool { return !b.isDeferred(p) && needsReplay(b.statuses[p]) }) {
		return // The upgrade of them all would fail, as it should.
	}
	err := w.write(b.store, bad)
	if !w.adopted {
		_ = As[*capability.RecordError](w.t, err)
		w.checkAll()
		return
	}
	w.history.events = append(w.history.events, bad...)
	_ = As[*capability.RecordError](w.t, b.store.CatchUp(w.ctx))
	w.checkAll()
	w.checkCaughtUp(b, everything)
	Must(b.store.Rebuild(w.ctx, replay.RebuildOptions{Skip: []int64{bad[0].seq}, Only: []string{b.pingsName}}))
	w.history.skipped = append(w.history.skipped, bad[0].seq)
	w.excuse(func(other *build, p string) bool { return other.sees(p, bad[0]) })
	w.checkAll()
}

func (w *world) rebuild(b *build) { w.rebuildWith(b, replay.RebuildOptions{}, func(*replay.Status) {}) }

// rebuildWith runs some kind of rebuild. It calls settle with the store's status if the outcome is in doubt, or else with nil.
func (w *world) rebuildWith(b *build, options replay.RebuildOptions, settle func(*replay.Status)) {
	options.IfStale, options.Online = w.oneIn(2), w.oneIn(2)
	named := ""
	if w.oneIn(2) {
		named = pick(w, b.projections()...)
		options.Only = []string{b.statuses[named].Name}
	}
	w.note("build %d rebuilds with %+v", b.id, options)
	isWanted := func(p string) bool { return named == "" || p == named }
	asked := func(p string) bool {
		isBehind := b.statuses[p].State != replay.Current
		isTakenAlong := isBehind && (slices.ContainsFunc(b.upstream(p), isWanted) || p == twin)
		return b.excused[p] || isTakenAlong || isWanted(p) && (isBehind || !options.IfStale)
	}
	finished := w.run(b, asked, func() error { return Err(b.store.Rebuild(w.ctx, options)) }, func(err error, inDoubt *replay.Status) {
		settle(inDoubt)
		// Only a failure of the very projection that was asked for is the rebuild's.
		if _, isBad := errors.AsType[*capability.RecordError](err); !isBad || w.history.firstBad(b.design, named) == 0 {
			w.mustSucceed(err, inDoubt)
		}
		for _, other := range w.builds {
			clear(other.leftBehind)
		}
	})
	if finished && named == "" {
		w.checkCaughtUp(b, func(p string) bool { return !options.IfStale || !b.isDeferred(p) })
	}
}

// rebuildBesideAWriter has another process append at some statement of an online rebuild, if it can have the lock.
func (w *world) rebuildBesideAWriter(b *build) {
	events := w.newEvents(3)
	if w.adopted || w.hasTrouble(b) || slices.ContainsFunc(b.projections(), func(p string) bool { return needsReplay(b.statuses[p]) }) {
		return
	}
	options := replay.Options{Timeout: -1, SideBySide: w.sideBySide, OnStale: replay.LeaveStale}
	writer := w.db.Open(w.newBuild(b.design).schema, options)
	defer writer.Close()
	written := errors.New("the statement was not reached")
	b.meddle = func() { written = w.write(writer, events) }
	b.countdown.Store(1 + w.random.Int64N(250))
	w.note("build %d rebuilds online, and at statement %d another appends %v", b.id, b.countdown.Load(), events)
	Must(b.store.Rebuild(w.ctx, replay.RebuildOptions{Online: true}))
	b.countdown.Store(0)
	if written == nil {
		w.history.events = append(w.history.events, events...)
	}
	for _, other := range w.builds {
		clear(other.leftBehind)
	}
	w.checkAll()
}

func (w *world) editSkipList(b *build) {
	if len(w.history.events) == 0 {
		return
	}
	e := pick(w, w.history.events...)
	if first := w.history.firstBad(b.design, "report"); first != 0 && w.oneIn(2) {
		e = w.history.events[slices.IndexFunc(w.history.events, func(e event) bool { return e.seq == first })]
	}
	options := replay.RebuildOptions{Skip: []int64{e.seq}}
	before, after := w.history.skipped, slices.Sorted(slices.Values(append(slices.Clone(w.history.skipped), e.seq)))
	if slices.Contains(before, e.seq) {
		options = replay.RebuildOptions{Unskip: []int64{e.seq}}
		after = slices.DeleteFunc(slices.Clone(before), func(seq int64) bool { return seq == e.seq })
	}
	if e.key == venom {
		return
	}
	w.history.skipped = after
	w.excuse(func(other *build, p string) bool { return other.sees(p, e) && e.seq <= other.statuses[p].Position })
	w.rebuildWith(b, options, func(inDoubt *replay.Status) {
		if inDoubt != nil && slices.Equal(inDoubt.Skipped, before) {
			w.history.skipped = before
		}
	})
}

func (w *world) erase(b *build) {
	i := w.random.IntN(len(w.history.events) + 1)
	if w.adopted || i == len(w.history.events) || !strings.Contains(w.history.events[i].text, "secret") {
		return
	}
	secret, erased := w.history.events[i].text, w.history.events[i]
	erased.text = "gone"
	options := replay.EraseOptions{Parts: map[int64][]capability.Part{erased.seq: {w.part(erased)}}, Reason: "asked"}
	entries := len(Must(b.store.Status(w.ctx)).Erasures)
	w.note("build %d erases record %d", b.id, erased.seq)
	erase := func() error {
		_, err := b.store.Erase(w.ctx, options)
		if others, refused := errors.AsType[*replay.OtherTablesError](err); refused {
			options.Accept = others.Tables
			_, err = b.store.Erase(w.ctx, options)
		}
		return err
	}
	w.run(b, func(p string) bool { return b.sees(p, erased) }, erase, func(err error, inDoubt *replay.Status) {
		// An older build cannot erase from a later one's tables, nor a later one before its upgrade.
		if stale, refused := errors.AsType[*replay.StaleError](err); refused && w.sideBySide && needsReplay(stale.ProjectionStatus) {
			Equal(w.t, stale.State == replay.Superseded || !b.isDeferred(strings.Replace(stale.Name, b.pingsName, "pings", 1)), true)
			return
		}
		w.mustSucceed(err, inDoubt)
		if inDoubt != nil && len(inDoubt.Erasures) == entries {
			return
		}
		w.history.events[i] = erased
		w.excuse(func(other *build, _ string) bool { return other != b })
		clear(b.leftBehind)
		w.checkErased(b, secret, options.Accept)
	})
}

// checkErased looks for a text in every table and, unless the status says that it may be there, in the files.
func (w *world) checkErased(b *build, secret string, accepted []string) {
	for _, table := range w.db.Tables("") {
		if !slices.Contains(accepted, table) && strings.Contains(strings.Join(w.db.Rows("SELECT * FROM "+table), " "), secret) {
			w.fail("table %s still has %s", table, secret)
		}
	}
	erasures := Must(b.store.Status(w.ctx)).Erasures
	if w.db.Postgres || len(accepted) > 0 || erasures[len(erasures)-1].Unfinished {
		return
	}
	// Closing a database's file would drop this process's locks on it, so another process reads it.
	if found, _ := exec.Command("cat", w.db.Target, w.db.Target+"-wal").Output(); bytes.Contains(found, []byte(secret)) {
		w.fail("the erasure is called finished, and the file still has %s", secret)
	}
}

// position returns how far a subscription has got.
func (w *world) position(b *build, subscription string) int64 {
	for _, s := range Must(b.store.Status(w.ctx)).Subscriptions {
		if s.Name == subscription {
			return s.Position
		}
	}
	return 0
}

// subscribe runs one subscription that filters on what an upcaster gives, or one that reads a listing.
func (w *world) subscribe(b *build) {
	name, through := "filtered", w.history.head()
	match, wanted := w.item.Where(typedtable.Eq("k", "a"), typedtable.Ge("n", 2)), func(e event) bool { return e.key == "a" && e.n >= 2 }
	listing, hasListing := b.statuses["large"]
	ctx, waits := w.ctx, false
	if hasListing && listing.State != replay.Superseded && w.oneIn(2) {
		name, through, waits = "listed", listing.Position, listing.State == replay.Stale
		match, wanted = capability.ListedIn(largeTable), func(e event) bool { return e.n >= b.factors["large"] }
	}
	position := func() int64 { return w.position(b, name) }
	from := position()
	if through <= from {
		return
	}
	expected := func(through int64) (seqs []int64) {
		for _, e := range w.history.visible(b.design, from, through) {
			if e.kind == "put" && wanted(e) {
				seqs = append(seqs, e.seq)
			}
		}
		return seqs
	}
	if waits {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 30*time.Millisecond)
		defer cancel()
	}
	var got []int64
	failOnce := w.oneIn(3)
	subscription := replay.Subscription{Name: name, Query: capability.Query{Where: []capability.Match{match}, Through: through}}
	subscription.Query.Kinds = []*capability.Kind{w.put}
	subscription.Batch = pick(w, 1, 1, 3)
	subscription.Backoff = func(int) time.Duration { return 0 }
	subscription.Handle = func(_ context.Context, r capability.Record) error {
		if failOnce {
			failOnce = false
			return errors.New("not now")
		}
		got = append(got, r.Seq)
		return nil
	}
	w.note("build %d subscribes to %s, from %d through %d", b.id, name, from, through)
	w.run(b, nil, func() error { return b.store.Subscribe(ctx, subscription) }, func(err error, inDoubt *replay.Status) {
		noted := expected(position())
		switch {
		case waits:
			Equal(w.t, []any{got, position()}, []any{[]int64(nil), from})
		case inDoubt == nil:
			Check(w.t, err)
			Equal(w.t, [][]int64{got, noted}, [][]int64{expected(through), expected(through)})
		default: // At most a batch will come again.
			Equal(w.t, got, expected(through)[:len(got)])
			Equal(w.t, len(got) >= len(noted) && len(got) <= len(noted)+subscription.Batch, true)
		}
	})
}

func (w *world) compare(b *build) {
	w.note("build %d compares", b.id)
	sound := slices.DeleteFunc(b.projections(), func(p string) bool { return needsReplay(b.statuses[p]) })
	if len(sound) == 0 {
		return
	}
	var options replay.CompareOptions
	for _, p := range sound {
		options.Only = append(options.Only, b.statuses[p].Name)
	}
	w.run(b, everything, func() error {
		result, err := b.store.Compare(w.ctx, options)
		if err == nil && !result.Equal {
			return fmt.Errorf("the comparison found drift: %+v", result)
		}
		return err
	}, w.mustSucceed)
}

// backup is a copy, and the model as it was then.
type backup struct {
	path    string
	history history
}

func (w *world) copy(b *build) {
	path := filepath.Join(w.t.TempDir(), "copy.db")
	w.note("build %d makes a copy", b.id)
	if !w.run(b, everything, func() error { return Err(b.store.Copy(w.ctx, path, replay.CopyOptions{})) }, w.mustSucceed) {
		return
	}
	if w.adopted && w.db.Postgres {
		Must(os.Stat(path)) // It has only the projections, so it is no store.
		return
	}
	store := Must(w.open(b, path, replay.LeaveStale))
	defer store.Close()
	copied := &build{design: b.design, id: b.id, statuses: w.checkTables(b, store)}
	w.checkCaughtUp(copied, everything)
	Equal(w.t, slices.ContainsFunc(slices.Collect(maps.Values(copied.statuses)), needsReplay), false)
	w.backup = &backup{path, w.history.clone()}
}

func (w *world) restore(b *build) {
	if w.backup == nil || w.adopted || w.db.Postgres {
		return
	}
	w.note("build %d restores the copy that ends at %d", b.id, w.backup.history.head())
	for _, other := range w.builds {
		other.close()
	}
	Must(replay.Restore(w.ctx, w.db.Target, b.schema, replay.RestoreOptions{From: w.backup.path}))
	w.history = w.backup.history.clone()
	w.hasRemarks = false
	w.excuse(func(*build, string) bool { return true })
	for _, other := range w.builds {
		w.start(other)
	}
}

// drop removes a retired projection, which another build may be using.
func (w *world) drop(b *build) {
	retired := slices.DeleteFunc(Must(b.store.Status(w.ctx)).Projections, func(p replay.ProjectionStatus) bool { return p.State != replay.Retired })
	if len(retired) == 0 {
		return
	}
	name := pick(w, retired...).Name
	w.note("build %d drops %s", b.id, name)
	w.run(b, nil, func() error { return b.store.Drop(w.ctx, name) }, func(err error, inDoubt *replay.Status) {
		w.mustSucceed(err, inDoubt)
		w.excuse(func(other *build, _ string) bool { return other != b })
	})
}

func (w *world) stopOldest(*build) {
	if len(w.builds) > 1 {
		w.note("build %d stops", w.builds[0].id)
		w.builds[0].close()
		w.builds = w.builds[1:]
	}
}

// deploy starts a new build. Unless builds run side by side, the one before it stops first.
func (w *world) deploy() {
	d := design{versions: map[string]int{}, factors: map[string]int64{}, upcast: 1, pingsName: "pings"}
	var last *build
	if len(w.builds) > 0 {
		last = w.builds[len(w.builds)-1]
		d = w.change(last.design)
	} else {
		for _, name := range slices.Sorted(maps.Keys(handled)) {
			d.versions[name], d.factors[name] = 1, 1
		}
	}
	b := w.newBuild(d)
	w.note("build %d is deployed: %+v", b.id, d)
	for _, name := range append(slices.Collect(maps.Keys(handled)), twin) {
		b.excused[name] = last == nil || last.statuses[name].Name == "" || needsReplay(last.statuses[name]) || last.identity(name) != d.identity(name)
	}
	w.builds = append(w.builds, b)
	if !w.sideBySide || len(w.builds) > 3 {
		w.stopOldest(nil)
	}
	w.start(b)
	if last != nil && last.identity("stock") != d.identity("stock") {
		w.checkCopiesExpire(b)
	}
}

// change returns the next design, with one kind of change.
func (w *world) change(d design) design {
	d = d.clone()
	name := pick(w, slices.Sorted(maps.Keys(d.versions))...)
	switch w.random.IntN(10) {
	case 0: // The code changes, and the rows do not.
	case 1:
		d.upcast = int64(w.next())
		return d
	case 2:
		name = "report"
		d.mended = !d.mended
	case 3:
		name = "pings"
		d.widePings = !d.widePings
	case 4:
		name = "pings"
		if w.sideBySide {
			d.pingsName = fmt.Sprint("pings", w.next())
		}
	case 5:
		d.deferWatch = !d.deferWatch
		return d
	case 6, 7:
		name = pick(w, "watch", "digest", "summary", "large")
		if _, has := d.versions[name]; has {
			delete(d.versions, name)
			return d
		}
	default:
		d.factors[name] = 1 + d.factors[name]%3
	}
	d.versions[name] = w.next()
	return d
}

// checkCopiesExpire allows a kept copy for each older build that runs, and one for a rollback.
func (w *world) checkCopiesExpire(newest *build) {
	var copies []string
	for _, p := range Must(newest.store.Status(w.ctx)).Projections {
		if p.State == replay.Retired && strings.HasPrefix(p.Tables[0], "refold_kept_") && strings.Count(p.Name, "@") == 1 && strings.HasPrefix(p.Name, "stock@") {
			copies = append(copies, p.Name)
		}
	}
	if !w.anyKilled && len(copies) > len(w.builds) {
		w.fail("%d builds are running, and the copies are %v", len(w.builds), copies)
	}
}

// addRemarks has the owner add a column and a unique index to a projection's table.
func (w *world) addRemarks(*build) {
	if w.hasRemarks {
		return
	}
	w.note("the owner adds remarks to the stock")
	w.db.Exec("ALTER TABLE stock ADD COLUMN remark text; CREATE UNIQUE INDEX by_seq ON stock (seq)")
	w.hasRemarks = true
	w.checkAll()
}
