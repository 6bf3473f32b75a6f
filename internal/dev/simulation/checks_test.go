package simulation_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func needsReplay(s replay.ProjectionStatus) bool {
	return s.State == replay.Stale || s.State == replay.Superseded
}

func (b *build) projections() []string { return slices.Sorted(maps.Keys(b.statuses)) }

func (w *world) checkAll() {
	if w.hasRemarks {
		Equal(w.t, w.db.Rows("SELECT count(remark) FROM stock"), []string{"0"})
	}
	for _, b := range w.builds {
		if b.store != nil {
			before := b.statuses
			b.statuses = w.checkTables(b, b.store)
			w.checkExcuses(b, before)
		}
	}
}

// checkTables checks every table that a store calls sound, and returns the statuses.
func (w *world) checkTables(b *build, store *replay.Store) map[string]replay.ProjectionStatus {
	status := Must(store.Status(w.ctx))
	Equal(w.t, status.Head, w.history.head())
	Equal(w.t, status.Skipped, w.history.skipped)
	statuses := map[string]replay.ProjectionStatus{}
	Check(w.t, store.Read(w.ctx, func(s *replay.Snapshot) error {
		for _, p := range status.Projections {
			if p.State == replay.Retired {
				continue
			}
			name := strings.Replace(p.Name, b.pingsName, "pings", 1)
			statuses[name] = p
			if needsReplay(p) {
				continue
			}
			bad := w.history.firstBad(b.design, name)
			if p.State == replay.Current && p.Position != status.Head || p.State == replay.Stopped && bad == 0 || bad != 0 && p.Position >= bad {
				w.fail("build %d: the head is %d and the first bad record is %d, but the status is %+v", b.id, status.Head, bad, p)
			}
			if name == "stock" {
				w.checkSingleRead(b, store, p.Position)
			}
			if got, want := w.readRows(s, p.Tables[0]), w.history.rows(b.design, name, p.Position); !slices.Equal(got, want) {
				w.fail("build %d: %+v\nhas  %v\nwant %v", b.id, p, got, want)
			}
		}
		return nil
	}))
	return statuses
}

func (w *world) checkSingleRead(b *build, store *replay.Store, position int64) {
	var got []string
	for _, r := range All(stockTable.Select(store.Latest(w.ctx), typedtable.Query{})) {
		got = append(got, fmt.Sprintf("%s|%d|%s", r.Key, r.N, r.Text))
	}
	Equal(w.t, got, w.history.rows(b.design, "stock", position))
}

func (w *world) readRows(s *replay.Snapshot, table string) (lines []string) {
	rows := Must(s.SQL().QueryContext(w.ctx, "SELECT k || '|' || n || '|' || t FROM "+table))
	defer rows.Close()
	for rows.Next() {
		lines = append(lines, "")
		Check(w.t, rows.Scan(&lines[len(lines)-1]))
	}
	Check(w.t, rows.Err())
	slices.Sort(lines)
	return lines
}

// mostTimesLeftBehind allows a reader to be overtaken once where it had stopped, and once more after that.
const mostTimesLeftBehind = 2

// checkExcuses fails if a projection has become stale for no reason that the model knows.
func (w *world) checkExcuses(b *build, before map[string]replay.ProjectionStatus) {
	for _, name := range b.projections() {
		p, upstream := b.statuses[name], b.upstream(name)
		switch {
		case !needsReplay(p):
			delete(b.excused, name)
			delete(b.overtaken, name)
		case b.excused[name] || needsReplay(before[name]):
		case slices.ContainsFunc(upstream, func(u string) bool { return needsReplay(b.statuses[u]) }):
		case len(upstream) > 0 && p.Position == 0:
		case len(upstream) > 0:
			b.overtaken[name] = true // That costs nothing until it is replayed.
		default:
			w.fail("build %d has no reason for %+v", b.id, p)
		}
	}
}

func (w *world) countLeftBehind(b *build, reader string) {
	b.leftBehind[reader]++
	if b.leftBehind[reader] > mostTimesLeftBehind {
		w.fail("build %d has to replay %s again and again: %+v", b.id, reader, b.statuses[reader])
	}
}

// excuse gives some projections of every build a reason to be stale. Their readers may be placed afresh.
func (w *world) excuse(picked func(b *build, projection string) bool) {
	for _, b := range w.builds {
		for _, name := range b.projections() {
			if picked(b, name) {
				b.excused[name] = true
				delete(b.overtaken, name)
				clear(b.leftBehind)
			}
		}
	}
}

// checkWork limits the calls of each handler in an operation. Each projection that runs the handler,
// itself or in order to consult it, accounts for one call with each record that it needs. It needs all
// of them only if it was stale, or if it was asked for. Each failure may cost a few more tries.
func (w *world) checkWork(b *build, asked func(string) bool) {
	tries := 1
	for _, name := range b.projections() {
		if w.history.firstBad(b.design, name) != 0 {
			tries += 2
		}
	}
	tries *= w.folds
	if w.db.Postgres {
		tries *= 7 // A batch is folded once more for each round of gathered reads, and there are at most six.
	}
	replayedUnasked := map[string]bool{}
	for c, count := range w.calls {
		if c.by != b {
			continue
		}
		allowed := 0
		for _, name := range b.projections() {
			p := b.statuses[name]
			runsIt := slices.ContainsFunc(append(b.upstream(name), name), func(u string) bool { return code(u) == c.projection })
			switch {
			case !runsIt:
			case c.seq > p.Position || needsReplay(p) && !b.overtaken[name] || asked != nil && asked(name):
				allowed += tries
			case b.overtaken[name] || p.State == replay.Stopped && len(b.upstream(name)) > 0:
				allowed += tries
				// A reader of its own would replay it too, and that would be no fault of its.
				isForItself := name == c.projection && (name != "report" || !needsReplay(b.statuses["summary"])) && asked == nil
				replayedUnasked[name] = replayedUnasked[name] || isForItself
			}
		}
		if count > allowed {
			w.fail("build %d gave record %d to %s %d times, and needed to at most %d times; it had %+v", b.id, c.seq, c.projection, count, allowed, b.statuses)
		}
	}
	for name, replayed := range replayedUnasked {
		if replayed && !b.dead.Load() {
			w.countLeftBehind(b, name)
		}
	}
}

// checkCaughtUp checks that each of some projections has got as far as it can, whatever the others have.
func (w *world) checkCaughtUp(b *build, picked func(projection string) bool) {
	for _, name := range b.projections() {
		p, bad := b.statuses[name], w.history.firstBad(b.design, name)
		switch {
		case !picked(name) || name == twin && w.hasTrouble(b): // A twin waits for its readers.
		case bad == 0 && p.State == replay.Current:
		case bad != 0 && p.State == replay.Stopped && p.Position == bad-1:
		case bad != 0 && needsReplay(p): // It keeps its old rows.
		default:
			w.fail("build %d: the first bad record is %d, and the status is %+v", b.id, bad, p)
		}
	}
}

func (w *world) hasTrouble(b *build) bool {
	return slices.ContainsFunc(b.projections(), func(p string) bool { return w.history.firstBad(b.design, p) != 0 })
}
