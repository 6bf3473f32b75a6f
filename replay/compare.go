package replay

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/spill"
)

// CompareOptions says what to compare. The zero value compares every projection.
type CompareOptions struct {
	// Only names the projections to compare.
	Only []string
	// MaxDiffs is the most differences to keep for a table; all are counted. Zero
	// is 20, and a negative value keeps none.
	MaxDiffs int
}

// Compare replays one snapshot of history, strictly and in full, and compares the
// result with the stored tables. It writes nothing to the store, and works on a
// read-only one. With newer code than made the rows, it previews an upgrade.
//
// Expected rows wait in temporary files, so memory grows only with carried state.
// A record that cannot be read or folded is a [*capability.RecordError].
func (s *Store) Compare(ctx context.Context, options CompareOptions) (Comparison, error) {
	chosen, err := s.only(options.Only)
	if err != nil {
		return Comparison{}, err
	}
	c := &comparer{maxDiffs: max(0, cmp.Or(options.MaxDiffs, 20)), expected: map[*data.Shape]*spill.File{}}
	for _, p := range chosen {
		for _, table := range p.Tables {
			file := new(spill.File)
			defer file.Close()
			c.expected[table.Shape()], c.tables = file, append(c.tables, table)
		}
	}
	if err := s.examine(ctx, backend.Snapshot, func(t *session) error { return c.compare(t, chosen) }); err != nil {
		return Comparison{}, err
	}
	c.result.Equal = len(c.result.Strays) == 0 && !slices.ContainsFunc(c.result.Tables, func(t TableComparison) bool { return !t.Equal() })
	return c.result, nil
}

type comparer struct {
	maxDiffs int
	tables   []link.Table
	expected map[*data.Shape]*spill.File
	faults   [][]backend.Fault // for each table
	strays   []link.Stray
	result   Comparison
}

func (c *comparer) compare(t *session, chosen []*declared) error {
	c.result = Comparison{Head: t.head, Tables: []TableComparison{}, Strays: []Stray{}, Skipped: append([]int64{}, t.catalog.Skipped...)}
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	// Damage to pages and to history's rows is no matter of timing, so those checks
	// need not share the snapshot.
	checkErr, err := pipeline.Beside(func() error { return t.beside(ctx, c.check) }, func() error {
		err := c.replay(t, chosen)
		for i := 0; err == nil && i < len(c.tables); i++ {
			err = c.compareTable(t, c.tables[i])
		}
		if err != nil {
			cancel()
		}
		return err
	})
	if err := cmp.Or(err, checkErr); err != nil {
		return err
	}
	for _, stray := range c.strays {
		c.result.Strays = append(c.result.Strays, Stray(stray))
	}
	for i, faults := range c.faults {
		for _, fault := range faults {
			if fault.Pages {
				c.result.Tables[i].note(CorruptTable, fault.Detail)
			} else {
				c.result.Tables[i].note(CorruptIndex, fault.Detail)
			}
		}
	}
	return nil
}

// check looks for strays in history, and for damage to the tables' pages.
func (c *comparer) check(t *session) (err error) {
	carriers := map[string][]string{}
	for name, kind := range t.catalog.Kinds {
		for _, table := range kind.tables() {
			carriers[table] = append(carriers[table], name)
		}
	}
	if c.strays, err = t.history.Strays(t.tx, &t.stored, carriers, max(1, c.maxDiffs)); err != nil {
		return err
	}
	c.faults = make([][]backend.Fault, len(c.tables))
	for i, table := range c.tables {
		if name := table.Shape().Name; t.holds(name) {
			if c.faults[i], err = t.tx.Verify(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// replay folds all of history into the spill files.
func (c *comparer) replay(t *session, chosen []*declared) error {
	states, err := t.states()
	if err != nil {
		return err
	}
	p, err := t.newPass(chosen, nil, nil)
	if err != nil {
		return err
	}
	p.env.Removals, p.span.Kinds, p.span.Capabilities = true, nil, nil
	for _, f := range p.folds {
		if at, placed := t.positions[f.Name]; placed {
			f.through = at.after()
		}
		c.result.Projections = append(c.result.Projections, states[f.index])
	}
	c.result.Projections = detached(c.result.Projections)
	if err := p.measure(t); err != nil {
		return err
	}
	err = pipeline.WriteBehind(func(change data.Change) error { return c.expected[change.Table].Add(change) },
		func(sink data.Sink) error { return p.finish(t, sink) })
	c.result.Records = p.records
	return err
}

func (c *comparer) compareTable(t *session, table link.Table) error {
	shape := table.Shape()
	m := merge{table: table, shape: shape, maxDiffs: c.maxDiffs, TableComparison: TableComparison{
		TableReport: TableReport{Name: shape.Name, Projection: t.owners[shape.Name].Name}, Diffs: []Diff{}, Problems: []Problem{},
	}}
	stored := data.Rows(func(func([]data.Value, error) bool) {})
	if actual := t.tables[shape.Name]; !t.holds(shape.Name) {
		m.note(MissingTable, "the table does not exist")
	} else {
		if differences := actual.Differences(shape); len(differences) > 0 {
			m.note(ChangedShape, strings.Join(differences, "; "))
		}
		for _, index := range actual.MissingIndexes(shape) {
			m.note(MissingIndex, "there is no index on "+strings.Join(index, ", "))
		}
		if actual.Has(shape.KeyNames()) {
			stored = pipeline.ReadAhead(m.scan(actual, t.tx))
		}
	}
	err := m.run(t.ctx, stored, c.expected[shape])
	c.result.Tables = append(c.result.Tables, m.TableComparison)
	return err
}

// note adds a problem, unless the table has one of that kind.
func (t *TableComparison) note(code ProblemCode, detail string) {
	if !slices.ContainsFunc(t.Problems, func(p Problem) bool { return p.Code == code }) {
		t.Problems = append(t.Problems, Problem{code, detail})
	}
}
