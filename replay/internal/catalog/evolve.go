package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// evolution is what a schema adds to the database's history.
type evolution struct {
	// document is the catalog with the additions, and steps makes them. It is nil if
	// there are none, or if they are refused.
	document *document
	steps    []func(backend.Tx) error
	refusal  error
}

// Refusal says why the schema would lose or misread some of history, or returns nil.
func (s *Session) Refusal() error { return s.state.evolution.refusal }

// NeedsEvolving reports whether the schema adds anything to the database's history.
func (s *Session) NeedsEvolving() bool { return s.state.evolution.document != nil }

// Evolve applies the schema's additions, in a write transaction.
func (s *Session) Evolve() error {
	plan := s.state.evolution
	if plan.document == nil {
		return plan.refusal
	}
	if err := migrate(s.Tx, s.state.format); err != nil {
		return err
	}
	for _, step := range plan.steps {
		if err := step(s.Tx); err != nil {
			return err
		}
	}
	return s.save(plan.document)
}

// planner works out an evolution.
type planner struct {
	state *schemaState
	plan  evolution
}

func planEvolution(schema *Schema, state *schemaState) evolution {
	p := &planner{state: state}
	own := schema.Own()
	if !state.catalogued || state.format < len(migrations) {
		p.edit().Adopted = own == nil
	}
	if own == nil {
		return p.plan
	}
	for _, table := range own.Tables {
		if err := p.planTable(table); err != nil {
			return evolution{refusal: err}
		}
	}
	for _, kind := range schema.Layout.Kinds {
		if err := p.planKind(kind.Name, describeKind(kind, schema.Layout)); err != nil {
			return evolution{refusal: err}
		}
	}
	return p.plan
}

// edit returns the plan's document, which starts as a copy of the stored one.
func (p *planner) edit() *document {
	if p.plan.document == nil {
		p.plan.document = p.state.document.clone()
	}
	return p.plan.document
}

func (p *planner) addStep(step func(backend.Tx) error) {
	p.edit()
	p.plan.steps = append(p.plan.steps, step)
}

func (p *planner) planTable(declared *data.Shape) error {
	entry, exists := p.state.document.Tables[declared.Name]
	actual := p.state.tables[declared.Name]
	signature := digest(declared.Signature())
	if !exists && actual != nil {
		const advice = "to read another program's log, adopt it with Schema.Log"
		return backend.Incompatible("the name %s is taken by something that refold did not make; %s", declared.Name, advice)
	}
	if !exists {
		p.edit().Tables[declared.Name] = tableEntry{Shape: declared, Accepted: []string{signature}}
		p.addStep(func(tx backend.Tx) error { return tx.Create(declared) })
		p.addStep(func(tx backend.Tx) error { return tx.Seal(declared) })
		return nil
	}
	if !slices.Contains(entry.Accepted, signature) {
		grown, err := p.planColumns(entry.Shape, declared)
		if err != nil {
			return err
		}
		p.edit().Tables[declared.Name] = tableEntry{Shape: grown, Accepted: append(slices.Clone(entry.Accepted), signature)}
	}
	for _, index := range actual.MissingIndexes(declared) {
		p.addStep(func(tx backend.Tx) error { return tx.AddIndex(declared, index) })
	}
	return nil
}

// planColumns returns the stored shape with the declared one's additions.
func (p *planner) planColumns(stored, declared *data.Shape) (*data.Shape, error) {
	grown := &data.Shape{Name: stored.Name, Keys: stored.Keys, Indexes: declared.Indexes}
	for _, was := range stored.Columns {
		if change := lossyChange(was, declared); change != "" {
			const advice = "history cannot be rewritten, so keep the field as it was, and add a nullable column or a new capability"
			return nil, backend.Incompatible("%s; %s", change, advice)
		}
		was.Leaves = declared.Columns[declared.Index(was.Name)].Leaves
		grown.Columns = append(grown.Columns, was)
	}
	for _, column := range declared.Columns {
		if stored.Index(column.Name) >= 0 {
			continue
		}
		if !column.Nullable && column.Default == nil {
			const format = `old records have no value for the new column %s.%s; make its field a pointer, or tag it db:"%[2]s,default=..."`
			return nil, backend.Incompatible(format, stored.Name, column.Name)
		}
		grown.Columns = append(grown.Columns, column)
		p.addStep(func(tx backend.Tx) error { return tx.AddColumn(stored.Name, column) })
	}
	return grown, nil
}

// lossyChange says how a declaration would misread a stored column, or returns "".
func lossyChange(was data.Column, declared *data.Shape) string {
	name := declared.Name + "." + was.Name
	place := declared.Index(was.Name)
	if place < 0 {
		return fmt.Sprintf("column %s was removed or renamed", name)
	}
	is := declared.Columns[place]
	if is.Type != was.Type || is.Nullable != was.Nullable {
		return fmt.Sprintf("column %s was %s and is now %s", name, describeType(was), describeType(is))
	}
	for _, leaf := range was.Leaves {
		if !slices.Contains(is.Leaves, leaf) {
			return fmt.Sprintf("%s in column %s was removed, renamed or retyped", leaf, name)
		}
	}
	return ""
}

func describeType(c data.Column) string {
	if c.Nullable {
		return "nullable " + string(c.Type)
	}
	return string(c.Type)
}

func describeKind(kind *history.Kind, layout *history.Layout) kindEntry {
	var entry kindEntry
	for _, use := range kind.Uses {
		table := layout.TableOf(use.Capability)
		if use.Optional {
			entry.Optional = append(entry.Optional, table)
		} else {
			entry.Required = append(entry.Required, table)
		}
	}
	slices.Sort(entry.Required)
	slices.Sort(entry.Optional)
	return entry
}

func (p *planner) planKind(name string, is kindEntry) error {
	was, exists := p.state.document.Kinds[name]
	signature := digest(fmt.Sprintf("required %s optional %s", strings.Join(is.Required, ","), strings.Join(is.Optional, ",")))
	if slices.Contains(was.Accepted, signature) {
		return nil
	}
	for _, table := range was.tables() {
		if !slices.Contains(is.tables(), table) {
			const format = "kind %s no longer carries %s, which its old records have; keep it as Optional, or declare a new kind"
			return backend.Incompatible(format, name, table)
		}
	}
	for _, table := range is.Required {
		if exists && !slices.Contains(was.Required, table) {
			const format = "kind %s now requires %s, which its old records lack; make it Optional, or declare a new kind"
			return backend.Incompatible(format, name, table)
		}
	}
	is.Accepted = append(slices.Clone(was.Accepted), signature)
	p.edit().Kinds[name] = is
	return nil
}
