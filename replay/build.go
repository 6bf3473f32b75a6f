package replay

import (
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// build is a rebuild under way: a pass over nothing, into staged tables. Both kinds
// of rebuild stage, load and publish it, in one transaction or in many.
type build struct {
	*pass
	online       bool
	stages       []backend.Replacement
	staged       backend.Staged
	stagedOnline backend.StagedOnline
	report       Report // with a table for each stage
}

func (t *session) stage(chosen []*declared, online bool) (*build, error) {
	if err := t.mayOwn(chosen); err != nil {
		return nil, err
	}
	p, err := t.newPass(chosen, nil, nil)
	if err != nil {
		return nil, err
	}
	b := &build{pass: p, online: online, report: Report{Head: t.head, Tables: []TableReport{}, Orphans: []Orphans{}}}
	if len(chosen) > 0 {
		if err := p.measure(t); err != nil {
			return nil, err
		}
	}
	var shapes []*data.Shape
	for _, d := range chosen {
		for _, table := range d.Tables {
			shapes = append(shapes, table.Shape())
			b.report.Tables = append(b.report.Tables, TableReport{Name: table.Shape().Name, Projection: d.Name})
		}
	}
	b.stages = backend.Replacements(shapes, t.tables)
	if !online {
		b.staged, err = t.tx.Stage(b.stages)
		return b, err
	}
	b.stagedOnline, err = t.tx.StageOnline(b.stages)
	if err != nil {
		return nil, err
	}
	b.staged = b.stagedOnline
	c := t.catalog.clone()
	for _, s := range b.stages {
		c.Scratch = append(c.Scratch, s.NewName, s.AuxName)
	}
	return b, t.save(c)
}

// loadInto returns the sink that writes to the staged tables in tx.
func (b *build) loadInto(tx backend.Tx) data.Sink {
	return func(c data.Change) error {
		i := slices.IndexFunc(b.stages, func(s backend.Replacement) bool { return s.Table == c.Table })
		b.report.Tables[i].Rows += int64(c.Rows.Len()) * [...]int64{data.Insert: 1, data.Upsert: 0, data.Delete: -1}[c.Op]
		return tx.Write(data.Change{Table: b.staged.Target(i), Op: c.Op, Rows: c.Rows})
	}
}

// finish replays to t's head, and drains all that is left into sink.
func (p *pass) finish(t *session, sink data.Sink) error {
	p.sink = sink
	if _, err := p.replay(t, t.head, 0); err != nil {
		return err
	}
	return p.drain(true)
}

// publish makes the staged rows the live ones, and records whose they are.
func (b *build) publish(t *session) error {
	if err := b.staged.Publish(t.tx); err != nil {
		return err
	}
	c := t.catalog.clone()
	for _, f := range b.folds {
		was, built := c.Projections[f.Name]
		for _, table := range was.Tables {
			if slices.ContainsFunc(b.stages, func(s backend.Replacement) bool { return s.Table.Name == table }) {
				continue
			}
			if err := t.tx.Drop(table); err != nil {
				return err
			}
		}
		if built {
			was.Superseded = append(was.Superseded, was.Stamp)
		}
		superseded := slices.DeleteFunc(was.Superseded, func(stamp string) bool { return stamp == f.stamp })
		c.Projections[f.Name] = projectionEntry{f.Version, f.stamp, superseded, f.tables, c.Skipped}
		at, err := t.positionAt(f.declared, t.head)
		if err == nil {
			err = t.place(f.Name, at)
		}
		if err != nil {
			return err
		}
	}
	b.report.Records, b.report.Head = b.records, t.head
	return t.save(c)
}

func (b *build) findOrphans(t *session) error {
	var names []string
	for _, s := range b.stages {
		if s.Existing != nil || t.head != 0 {
			names = append(names, s.Table.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	found, err := t.tx.Orphans(names)
	for _, o := range found {
		b.report.Orphans = append(b.report.Orphans, Orphans(o))
	}
	return err
}
