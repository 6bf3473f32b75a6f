package compare

import (
	"cmp"
	"maps"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
)

// handlers is the source that folds history through the projections' own handlers.
type handlers struct{ *comparer }

func (c handlers) expect(tables []*Table, through int64) error {
	config := fold.Config{Layout: c.session.Schema.Layout, Shares: c.shares(c.Folded(), tables), BufferRows: c.BufferRows}
	config.Ground = fold.Nothing{ReportRemovals: true}
	config.MemoryBudget = c.MemoryBudget
	pass, err := fold.NewPass(config)
	if err != nil {
		return err
	}
	defer pass.Close()
	replay := fold.NewFullReplay(pass)
	if err := replay.ReportProgress(c.session.History(), through, c.meter.StepAnd(c.Progress)); err != nil {
		return err
	}
	diffs := map[*data.Shape]*diff.Table{}
	for _, t := range tables {
		diffs[t.Shape] = t.Diff
	}
	expect := func(change data.Change) error {
		if diffs[change.Table] == nil { // An explanation is about only one of its projection's tables.
			return nil
		}
		return diffs[change.Table].Expect(change)
	}
	err = pipeline.WriteBehind(expect, func(sink data.Sink) error { return c.replayPastStops(tables, pass, replay, through, sink) })
	c.noteRead(replay)
	c.lastRecord = pass.Record()
	return err
}

// shares ends each deferred projection at its position, or at that of the last one that consults
// it. A later record that it cannot fold stops no write.
func (c handlers) shares(projections []*catalog.Projection, tables []*Table) []fold.Share {
	shares := catalog.WholeShares(projections)
	for i, share := range shares {
		p := c.session.Schema.Named(share.Projection.Name)
		if p == nil || !p.Deferred {
			continue
		}
		shares[i].Through = history.Start
		for _, t := range tables {
			if t.Owner.Index == p.Index || t.Owner.Reads(p) {
				shares[i].Through = max(shares[i].Through, t.Stop)
			}
		}
	}
	return shares
}

// replayPastStops takes each table's rows as they are at its stop. A comparison goes on to the head all
// the same, since a later record that cannot be folded would stop every write.
func (c handlers) replayPastStops(tables []*Table, pass *fold.Pass, replay *fold.Replay, through int64, sink data.Sink) error {
	tablesAt := map[int64][]*table.Table{}
	for _, t := range tables {
		tablesAt[t.Stop] = append(tablesAt[t.Stop], t.Table)
	}
	// Past its stop only a table's inserts matter, which may repeat a key.
	taken := map[*data.Shape]bool{}
	var insertOnly []*table.Table
	upToStops := func(change data.Change) error {
		if taken[change.Table] && change.Op != data.Insert {
			return nil
		}
		return sink(change)
	}
	runTo := func(stop int64, drained []*table.Table) error {
		if stop > replay.Position() {
			if _, err := replay.Run(c.session.Ctx, c.session.History(), stop, fold.Limit{}, upToStops); err != nil {
				return err
			}
		}
		return pass.DrainTables(upToStops, drained)
	}
	for _, stop := range slices.Sorted(maps.Keys(tablesAt)) {
		if err := runTo(stop, tablesAt[stop]); err != nil {
			return err
		}
		for _, t := range tablesAt[stop] {
			taken[t.Shape] = true
			if pass.IsInsertOnly(t) {
				insertOnly = append(insertOnly, t)
			}
		}
	}
	return runTo(through, insertOnly)
}

func (c handlers) watch(w *watcher, through int64) error {
	shares := catalog.WholeShares([]*catalog.Projection{w.table.Owner})
	return c.watchAll(shares, []*watcher{w}, through, c.meter.StepAnd(c.Progress))
}

// watchAll folds some projections in silence, through a seq, for the sake of their writes.
func (c handlers) watchAll(shares []fold.Share, watchers []*watcher, through int64, report func(done, total int64)) error {
	of := map[*table.Table]*watcher{}
	for _, w := range watchers {
		of[w.table.Table] = w
	}
	for i := range shares {
		shares[i].Silent = true
	}
	hold := fold.Watch(func(t *table.Table, by history.Header, key, row []byte) {
		if w := of[t]; w != nil {
			w.hold(by, key, row)
		}
	})
	config := fold.Config{Layout: c.session.Schema.Layout, Shares: shares, Ground: fold.Nothing{}, MemoryBudget: c.MemoryBudget, Watcher: hold}
	pass, err := fold.NewPass(config)
	if err != nil {
		return err
	}
	defer pass.Close()
	replay := fold.NewReplay(pass)
	if err := replay.ReportProgress(c.session.History(), through, report); err != nil {
		return err
	}
	_, err = replay.Run(c.session.Ctx, c.session.History(), through, fold.Limit{}, nil)
	for _, w := range watchers {
		err = cmp.Or(err, w.finish())
	}
	return err
}
