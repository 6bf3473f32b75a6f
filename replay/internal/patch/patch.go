// Package patch writes the SQL that would repair external tables. A patch changes exactly the rows that
// it lists, or nothing.
//
// Two things see to that. What the database says of a table decides which edits can be made, and in which
// order. And since a trigger can do anything, and the rows may change before it runs, the SQL checks its
// own work before it commits. So an oversight in the first can make a patch fail, but not do harm.
package patch

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay/internal/audit"
)

// Drift is the keys at which a table is wrong. Keys and rows are packed.
type Drift struct {
	Table *audit.Table
	// Expected has the row that each key should have, or "" for none.
	Expected map[string]string
	// Ahead has those keys that a record after the table's checkpoint writes.
	Ahead map[string]bool
	// Doubt, unless it is empty, says why the expected rows may not be the ones that the table should have now.
	Doubt string
}

// Options says how to write a patch.
type Options struct {
	// Accepted names the triggers that may change other rows.
	Accepted []string
	Warnings []string
}

// Outcome is what a patch does to one table.
type Outcome struct {
	// Mended is how many keys it puts right.
	Mended int64
	Left   []Left
	// Triggers has those that it fires.
	Triggers []string
}

// Left is a key for which there is no safe statement.
type Left struct{ Key, Reason string }

// planner turns drift into edits, in an order in which they can be made.
type planner struct {
	db    backend.Tx
	edits []*edit
	// spare is the last number that a row has been parked at, by column.
	spare map[*backend.AuditedColumn]int64
}

// Write writes one patch for some tables of one database, and returns an outcome for each.
func Write(to io.Writer, drifts []Drift, options Options) ([]Outcome, error) {
	if err := checkAccepted(drifts, options.Accepted); err != nil {
		return nil, err
	}
	p := &planner{db: drifts[0].Table.DB, spare: map[*backend.AuditedColumn]int64{}}
	ordered, err := p.plan(drifts)
	if err != nil {
		return nil, err
	}
	s := newScript(p.db, ordered, options.Accepted)
	for _, warning := range options.Warnings {
		s.comment("Warning: " + warning)
	}
	var outcomes []Outcome
	for _, drift := range drifts {
		outcome := p.outcome(drift)
		for _, left := range outcome.Left {
			s.comment(fmt.Sprintf("Left alone in %s: %s: %s", drift.Table.Shape.Name, drift.Table.Shape.Describe(left.Key), left.Reason))
		}
		outcomes = append(outcomes, outcome)
	}
	if err := s.write(); err != nil {
		return nil, err
	}
	_, err = io.WriteString(to, s.text.String())
	return outcomes, err
}

func checkAccepted(drifts []Drift, accepted []string) error {
	var known []string
	for _, drift := range drifts {
		for _, trigger := range drift.Table.Real.Triggers {
			known = append(known, trigger.Name)
		}
	}
	for _, name := range accepted {
		if !slices.Contains(known, name) {
			return fmt.Errorf("the external tables have no trigger %q to accept; they have %q", name, known)
		}
	}
	return nil
}

// plan returns the edits that can be made, in order. It gives each of the others its refusal.
func (p *planner) plan(drifts []Drift) ([]*edit, error) {
	for _, drift := range drifts {
		edits, err := findEdits(drift)
		if err != nil {
			return nil, err
		}
		p.edits = append(p.edits, edits...)
	}
	if err := p.applyRules(); err != nil {
		return nil, err
	}
	ordered, err := p.order()
	spreadRefusals(p.edits)
	return slices.DeleteFunc(ordered, (*edit).isRefused), err
}

// editsOf returns the edits of a real table, which may have been declared under more than one name.
func (p *planner) editsOf(name string) []*edit {
	return slices.DeleteFunc(slices.Clone(p.edits), func(e *edit) bool { return e.table.Real.Name != name })
}

// tablesOf returns the real tables of some edits.
func tablesOf(edits []*edit) []*backend.Audited {
	var tables []*backend.Audited
	for _, e := range edits {
		if !slices.ContainsFunc(tables, func(t *backend.Audited) bool { return t.Name == e.table.Real.Name }) {
			tables = append(tables, e.table.Real)
		}
	}
	return tables
}

// spreadRefusals refuses whatever waits for a refused edit. The edits of one key stand or fall together.
func spreadRefusals(edits []*edit) {
	waiting := map[*edit][]*edit{}
	for _, e := range edits {
		for _, w := range e.waits {
			waiting[w.on] = append(waiting[w.on], e)
		}
	}
	refused := slices.DeleteFunc(slices.Clone(edits), func(e *edit) bool { return !e.isRefused() })
	for i := 0; i < len(refused); i++ {
		cause := refused[i]
		for _, e := range slices.Concat(waiting[cause], cause.siblings) {
			if !e.isRefused() {
				e.refuse("%s of %s would have to change with it, and is left alone", cause.table.Shape.Describe(cause.keys[0]), cause.table.Shape.Name)
				refused = append(refused, e)
			}
		}
	}
}

func (p *planner) outcome(drift Drift) Outcome {
	var outcome Outcome
	reasons := map[string]string{}
	for _, e := range p.edits {
		if e.table != drift.Table {
			continue
		}
		if !e.isRefused() {
			outcome.Triggers = append(outcome.Triggers, e.triggerNames()...)
			continue
		}
		for _, key := range e.keys {
			reasons[key] = cmp.Or(reasons[key], e.refusal)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(reasons)) {
		outcome.Left = append(outcome.Left, Left{Key: key, Reason: reasons[key]})
	}
	outcome.Mended = int64(len(drift.Expected) - len(reasons))
	outcome.Triggers = slices.Compact(slices.Sorted(slices.Values(outcome.Triggers)))
	return outcome
}

// mentions reports whether some SQL may refer to a name.
func mentions(sql, name string) bool {
	sql, name = strings.ToLower(sql), strings.ToLower(strings.ReplaceAll(name, `"`, `""`))
	isInWord := func(i int) bool {
		return i >= 0 && i < len(sql) && (sql[i] == '_' || sql[i] >= 'a' && sql[i] <= 'z' || sql[i] >= '0' && sql[i] <= '9')
	}
	for i := range len(sql) {
		if strings.HasPrefix(sql[i:], name) && !isInWord(i-1) && !isInWord(i+len(name)) {
			return true
		}
	}
	return false
}
