package replay

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/audit"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
)

// This file is a comparison's replay, and its diff of each table.

func (c *comparer) replayAndDiff(session *catalog.Session) error {
	c.meter.Begin("replaying", 0.85)
	err := session.WithTwinConn(func(twin *catalog.Session) error {
		var readings []diff.Reading
		for _, t := range c.tables {
			reading := diff.Reading{Table: t.diff, From: twin.Tx}
			if t.external != nil {
				reading.From = t.external
			}
			readings = append(readings, reading)
		}
		return diff.ReadStoredBeside(readings, func() error { return c.replay(session) })
	})
	if err != nil {
		return err
	}
	var repairs []string
	c.meter.Begin("comparing", 0.95)
	for i, t := range c.tables {
		c.meter.Step(int64(i), int64(len(c.tables)))
		compared, statements, err := c.compareTable(session, t)
		if err != nil {
			return err
		}
		c.result.Tables = append(c.result.Tables, compared)
		repairs = append(repairs, statements...)
	}
	return c.writePatch(session, repairs)
}

// replay folds history into the expected rows.
func (c *comparer) replay(session *catalog.Session) error {
	pass, err := c.store.newPass(c.shares(), fold.Nothing{ReportRemovals: true})
	if err != nil {
		return err
	}
	replay := fold.NewFullReplay(pass)
	if err := replay.ReportProgress(session.History(), session.Head, c.meter.StepAnd(c.store.options.Progress)); err != nil {
		return err
	}
	diffs := map[*data.Shape]*diff.Table{}
	for _, t := range c.tables {
		diffs[t.Shape] = t.diff
	}
	expect := func(change data.Change) error { return diffs[change.Table].Expect(change) }
	err = pipeline.WriteBehind(expect, func(sink data.Sink) error { return c.replayPastStops(session, pass, replay, sink) })
	c.result.Records = replay.Records()
	c.result.Start = replay.First()
	return err
}

// shares ends each deferred projection at its position, or at that of the last one that consults
// it. A later record that it cannot fold stops no write.
func (c *comparer) shares() []fold.Share {
	shares := catalog.WholeShares(slices.Concat(c.projections, c.audits))
	for i, share := range shares {
		p := c.store.schema.Named(share.Projection.Name)
		if p == nil || !p.Deferred {
			continue
		}
		shares[i].Through = history.Start
		for _, t := range c.tables {
			if t.owner.Index == p.Index || t.owner.Reads(p) {
				shares[i].Through = max(shares[i].Through, t.stop)
			}
		}
	}
	return shares
}

// replayPastStops takes each table's rows as they are at its stop. It goes on to the head all the
// same, since a later record that cannot be folded would stop every write.
func (c *comparer) replayPastStops(session *catalog.Session, pass *fold.Pass, replay *fold.Replay, sink data.Sink) error {
	tablesAt := map[int64][]*table.Table{}
	for _, t := range c.tables {
		tablesAt[t.stop] = append(tablesAt[t.stop], t.Table)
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
			if _, err := replay.Run(session.Ctx, session.History(), stop, fold.Limit{}, upToStops); err != nil {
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
	return runTo(session.Head, insertOnly)
}

// compareTable also returns the statements that would repair an external table, if those are wanted.
func (c *comparer) compareTable(session *catalog.Session, t *comparedTable) (_ TableComparison, repairs []string, err error) {
	result := TableComparison{Diffs: []Diff{}, Problems: []Problem{}, External: t.external != nil}
	result.TableReport = TableReport{Name: t.Shape.Name, Projection: t.owner.Name, Rows: t.diff.Rows()}
	var patch *audit.Patch
	if t.external == nil {
		result.noteShape(t.Shape, session.Table(t.Shape.Name))
		if err := result.notePosition(session, t.owner); err != nil {
			return TableComparison{}, nil, err
		}
	} else if c.patch != nil {
		patch = t.external.NewPatch()
	}

	err = t.diff.Walk(session.Ctx, func(d diff.Difference) error {
		result.count(d)
		result.measure(d, c.result.Start, c.result.Head)
		result.noteWrongType(t.Table, d.Stored)
		if len(result.Diffs) < c.maxDiffs {
			result.Diffs = append(result.Diffs, publicDiff(d, t.Shape, t.diff.StoredColumns()))
		}
		if patch != nil {
			patch.Add(d)
		}
		if t.external != nil {
			return t.external.CheckSpelling(d.Expected)
		}
		return nil
	})
	if err != nil {
		return TableComparison{}, nil, err
	}
	if corruption := t.diff.Corruption(); corruption != nil {
		result.note(CorruptTable, corruption.Error())
	}
	if err := result.Damage.readTimes(session.History()); err != nil {
		return TableComparison{}, nil, err
	}
	if patch != nil {
		repairs, err = patch.Statements()
	}
	return result, repairs, err
}

func (c *comparer) writePatch(session *catalog.Session, statements []string) error {
	if c.patch == nil {
		return nil
	}
	const notice = "-- Each statement does nothing to a row that has changed since the comparison. Compare again afterwards."
	comments := []string{notice}
	for _, warning := range c.result.Warnings {
		comments = append(comments, "-- Warning: "+strconv.Quote(warning))
	}
	begin, err := session.Log.BeginScript()
	if err != nil {
		return err
	}
	_, err = io.WriteString(c.patch, strings.Join(slices.Concat(comments, []string{begin}, statements, []string{"COMMIT;\n"}), "\n"))
	return err
}
