package compare

import (
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
)

// This file finds which record last changed each wrong column, and which wrong rows may only be ahead of a
// checkpoint. It replays the drifted tables a second time, so that a clean comparison pays nothing for it.

// tracer follows the wrong keys of one table.
type tracer struct {
	*Table
	// changed has the shown differences whose row is on both sides, and rows has their latest rows, by key.
	changed map[string]*Difference
	rows    map[string]string
}

func (c handlers) trace(tables []*Table) error {
	var watchers []*watcher
	var owners []*catalog.Projection
	through := int64(history.Start)
	for _, t := range tables {
		tracer := &tracer{Table: t, changed: map[string]*Difference{}, rows: map[string]string{}}
		if last := tracer.start(c.session.Head); last != history.Start {
			watchers = append(watchers, &watcher{table: t, saw: tracer.follow})
			owners = append(owners, t.Owner)
			through = max(through, last)
		}
	}
	if watchers == nil {
		return nil
	}
	return c.watchAll(c.shares(owners, tables), watchers, through, nil)
}

// start returns the last seq that the tracer needs, or history.Start for none.
func (t *tracer) start(head int64) int64 {
	last := int64(history.Start)
	for _, d := range t.Shown {
		if d.Changed == nil {
			continue
		}
		d.Blame = map[string]int64{}
		if slices.Contains(t.Owner.Fold.Keeps, t.Declared) {
			t.changed[d.Key] = d
			last = max(last, d.Origin.Seq)
		} else { // Only one record writes a row of an insert-only table.
			d.blame(t.Shape, d.Origin.Seq, nil, d.Expected)
		}
	}
	if len(t.wrong) > 0 && t.Stop < head {
		return head
	}
	return last
}

func (t *tracer) follow(w write) {
	if w.by.Seq > t.Stop {
		t.noteLaterWrite(w.key)
		return
	}
	if d := t.changed[w.key]; d != nil {
		d.blame(t.Shape, w.by.Seq, data.UnpackAll(t.rows[w.key]), data.UnpackAll(w.row))
		t.rows[w.key] = w.row
	}
}

// blame puts on a record those of the difference's columns and places that it changed.
func (d *Difference) blame(shape *data.Shape, seq int64, before, after []data.Value) {
	var touched []document.Path
	for _, name := range d.Changed {
		i := shape.Index(name)
		differs, inside := true, []document.Change(nil)
		if len(before) > 0 && len(after) > 0 {
			differs, inside = document.Leniency{}.Compare(&shape.Columns[i], before[i], after[i])
		}
		if !differs {
			continue
		}
		d.Blame[name] = seq
		if len(inside) == 0 {
			touched = append(touched, document.Path{name})
		}
		for _, change := range inside {
			touched = append(touched, change.Path)
		}
	}
	for _, wrong := range d.Inside {
		if slices.ContainsFunc(touched, func(p document.Path) bool { return p.Covers(wrong.Path) || wrong.Path.Covers(p) }) {
			d.Blame[wrong.Path.String()] = seq
		}
	}
}
