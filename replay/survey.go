package replay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
)

// survey is what the engine knows of a database's schema. It holds until some DDL
// happens or the catalog changes, and is shared, so it is never altered.
type survey struct {
	schemaVersion, generation int64

	format     int
	catalogued bool
	catalog    *catalog
	others     map[string]string // the tables of other histories, and their names
	tables     map[string]*backend.Table
	stored     link.Stored
	verdicts   []ProjectionStatus // for each projection, leaving its position aside
	unreadable map[string]string  // why a projection's table cannot be read

	// evolved is the catalog with the schema's additions, and steps makes them. It
	// is nil if there are none, or if they are refused.
	evolved *catalog
	steps   []func(backend.Tx) error
	refusal error
}

// look surveys the database.
func (t *session) look() (err error) {
	t.survey = &survey{schemaVersion: t.tx.SchemaVersion(), others: map[string]string{}, unreadable: map[string]string{}}
	if err := t.readCatalog(); err != nil {
		return err
	}
	names := slices.Concat(slices.Sorted(maps.Keys(t.layout.Sources)), slices.Sorted(maps.Keys(t.owners)), slices.Sorted(maps.Keys(t.catalog.Tables)))
	slices.Sort(names)
	if t.tables, err = t.tx.Inspect(slices.Compact(names)...); err != nil {
		return err
	}
	if err := t.findHistory(); err != nil {
		return err
	}
	if t.refusal = t.planEvolution(); t.refusal != nil {
		t.evolved = nil
	}
	for _, p := range t.projections {
		t.verdicts = append(t.verdicts, t.judge(p))
	}
	err = t.locate()
	t.generation = t.positions[generationRow].revision
	return err
}

func (t *session) readCatalog() (err error) {
	if t.catalog, err = parseCatalog("{}"); err != nil {
		return err
	}
	if own, err := t.tx.Inspect(formatTable.Name); err != nil || len(own) == 0 {
		return err
	}
	version, err := backend.First(t.tx.Query("SELECT max(version) FROM refold_format"))
	if err != nil {
		return err
	}
	if t.format = int(version[0].Int); t.format > len(migrations) {
		return incompatible("it has format %d, and this build knows formats up to %d; use a newer build", t.format, len(migrations))
	}
	for row, err := range t.tx.Query("SELECT history, document FROM refold_catalog") {
		if err != nil {
			return err
		}
		c, err := parseCatalog(row[1].Text)
		if err != nil {
			return err
		}
		if row[0].Text == t.schema.Name {
			t.catalog, t.catalogued = c, true
			continue
		}
		for _, p := range c.Projections {
			for _, table := range p.Tables {
				t.others[table] = row[0].Text
			}
		}
	}
	return nil
}

// findHistory checks that history's tables are there, and notes what every read of
// them must pass over.
func (t *session) findHistory() error {
	if t.catalogued && t.catalog.Adopted != t.layout.Adopted {
		return incompatible("history %s is catalogued with adopted=%t; give this schema another name", t.schema.Name, t.catalog.Adopted)
	}
	t.stored = link.Stored{Tables: map[string]*backend.Table{}, Skipped: t.catalog.Skipped}
	if t.layout.Adopted {
		if t.stored.Tables = t.tables; t.tables[t.layout.Header] == nil {
			return fmt.Errorf("%w: the database has no table %s; check the path and Log.Table", ErrNotFound, t.layout.Header)
		}
		if err := t.history.Check(t.tables); err != nil {
			return incompatible("%v; correct the declaration", err)
		}
	}
	for name, entry := range t.catalog.Tables {
		table := t.tables[name]
		if table == nil || !table.IsTable {
			return fmt.Errorf("%w: history table %s is missing; restore a backup", ErrCorrupt, name)
		}
		for _, column := range entry.Shape.Columns {
			if _, found := table.Column(column.Name); !found {
				return fmt.Errorf("%w: history table %s has lost column %s; restore a backup", ErrCorrupt, name, column.Name)
			}
		}
		t.stored.Tables[name] = table
	}
	for _, name := range slices.Sorted(maps.Keys(t.catalog.Kinds)) {
		if !slices.ContainsFunc(t.layout.Kinds, func(k *link.Kind) bool { return k.Name == name }) {
			t.stored.OtherKinds = append(t.stored.OtherKinds, name)
		}
	}
	return nil
}

// catalogOwner returns the projection that the catalog gives a table to, or "".
func (s *survey) catalogOwner(table string) string {
	for name, p := range s.catalog.Projections {
		if slices.Contains(p.Tables, table) {
			return name
		}
	}
	return ""
}

// holds reports whether a projection's table exists, and is the engine's own.
func (s *survey) holds(table string) bool {
	return s.tables[table] != nil && s.tables[table].IsTable && s.catalogOwner(table) != ""
}

// mayOwn refuses to rebuild projections whose tables belong to something else.
func (t *session) mayOwn(chosen []*declared) error {
	for _, p := range chosen {
		for _, name := range p.tables {
			switch owner, table := t.catalogOwner(name), t.tables[name]; {
			case t.others[name] != "":
				return incompatible("table %s of projection %s belongs to history %s; give it another name", name, p.Name, t.others[name])
			case table != nil && (owner == "" || !table.IsTable):
				return incompatible("the name %s, which projection %s wants, is taken by something that refold did not make; rename one of them", name, p.Name)
			case owner != "" && !slices.Contains(chosen, t.named(owner)):
				return incompatible("table %s of projection %s belongs to projection %s; rebuild both together or, if that one is retired, remove it with rebuild-projections --drop %[3]s", name, p.Name, owner)
			}
		}
	}
	return nil
}
