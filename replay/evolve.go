package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// planEvolution works out what the schema adds to the database's history, and
// refuses a change that would lose or misread any of it.
func (t *session) planEvolution() error {
	if !t.catalogued || t.format < len(migrations) {
		t.edit().Adopted = t.layout.Adopted
	}
	if t.layout.Adopted {
		return nil
	}
	for _, table := range t.layout.Tables {
		if err := t.planTable(table); err != nil {
			return err
		}
	}
	for _, kind := range t.layout.Kinds {
		if err := t.planKind(kind); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) edit() *catalog {
	if s.evolved == nil {
		s.evolved = s.catalog.clone()
	}
	return s.evolved
}

func (s *survey) then(step func(backend.Tx) error) {
	s.edit()
	s.steps = append(s.steps, step)
}

func createHistory(tx backend.Tx, table *data.Shape) error {
	if err := tx.Create(table); err != nil {
		return err
	}
	return tx.Seal(table)
}

func (t *session) planTable(table *data.Shape) error {
	entry, exists := t.catalog.Tables[table.Name]
	accepted := digest(table.Signature())
	if !exists {
		if t.tables[table.Name] != nil {
			return incompatible("the name %s is taken by something that refold did not make; to read another program's log, adopt it with Schema.Log", table.Name)
		}
		t.edit().Tables[table.Name] = tableEntry{table, []string{accepted}}
		t.then(func(tx backend.Tx) error { return createHistory(tx, table) })
		return nil
	}
	if !slices.Contains(entry.Accepted, accepted) {
		grown, err := t.planColumns(entry.Shape, table)
		if err != nil {
			return err
		}
		t.edit().Tables[table.Name] = tableEntry{grown, append(slices.Clone(entry.Accepted), accepted)}
	}
	for _, index := range t.tables[table.Name].MissingIndexes(table) {
		t.then(func(tx backend.Tx) error { return tx.AddIndex(table, index) })
	}
	return nil
}

// planColumns returns the stored shape with the declared one's additions.
func (t *session) planColumns(stored, declared *data.Shape) (*data.Shape, error) {
	const instead = "history cannot be rewritten, so keep the field as it was, and add a nullable column or a new capability"
	grown := &data.Shape{Name: stored.Name, Keys: stored.Keys, Columns: slices.Clone(stored.Columns), Indexes: declared.Indexes}
	for i, was := range stored.Columns {
		place := declared.Index(was.Name)
		if place < 0 {
			return nil, incompatible("column %s.%s was removed or renamed; %s", stored.Name, was.Name, instead)
		}
		is := declared.Columns[place]
		if is.Type != was.Type || is.Nullable != was.Nullable {
			return nil, incompatible("column %s.%s was %s and is now %s; %s", stored.Name, was.Name, typeOf(was), typeOf(is), instead)
		}
		for _, leaf := range was.Leaves {
			if !slices.Contains(is.Leaves, leaf) {
				return nil, incompatible("%s in column %s.%s was removed, renamed or retyped; %s", leaf, stored.Name, was.Name, instead)
			}
		}
		grown.Columns[i].Leaves = is.Leaves
	}
	for _, column := range declared.Columns {
		if stored.Index(column.Name) >= 0 {
			continue
		}
		if !column.Nullable && column.Default == nil {
			return nil, incompatible(`old records have no value for the new column %s.%s; make its field a pointer, or tag it db:"%[2]s,default=..."`, stored.Name, column.Name)
		}
		grown.Columns = append(grown.Columns, column)
		t.then(func(tx backend.Tx) error { return tx.AddColumn(stored.Name, column) })
	}
	return grown, nil
}

func typeOf(c data.Column) string {
	if c.Nullable {
		return "nullable " + string(c.Type)
	}
	return string(c.Type)
}

func (t *session) planKind(kind *link.Kind) error {
	var is kindEntry
	for _, use := range kind.Uses {
		table := t.layout.Tables[1+slices.Index(t.layout.Capabilities, use.Capability)].Name
		if use.Optional {
			is.Optional = append(is.Optional, table)
		} else {
			is.Required = append(is.Required, table)
		}
	}
	slices.Sort(is.Required)
	slices.Sort(is.Optional)
	accepted := digest(fmt.Sprintf("required %s optional %s", strings.Join(is.Required, ","), strings.Join(is.Optional, ",")))
	was, exists := t.catalog.Kinds[kind.Name]
	if slices.Contains(was.Accepted, accepted) {
		return nil
	}
	for _, table := range was.tables() {
		if !slices.Contains(is.tables(), table) {
			return incompatible("kind %s no longer carries %s, which its old records have; keep it as Optional, or declare a new kind", kind.Name, table)
		}
	}
	for _, table := range is.Required {
		if exists && !slices.Contains(was.Required, table) {
			return incompatible("kind %s now requires %s, which its old records lack; make it Optional, or declare a new kind", kind.Name, table)
		}
	}
	is.Accepted = append(slices.Clone(was.Accepted), accepted)
	t.edit().Kinds[kind.Name] = is
	return nil
}

func (k kindEntry) tables() []string { return slices.Concat(k.Required, k.Optional) }

// evolve applies the planned additions, in a write transaction.
func (t *session) evolve() error {
	if t.evolved == nil {
		return t.refusal
	}
	if err := migrate(t.tx, t.format); err != nil {
		return err
	}
	for _, step := range t.steps {
		if err := step(t.tx); err != nil {
			return err
		}
	}
	return t.save(t.evolved)
}
