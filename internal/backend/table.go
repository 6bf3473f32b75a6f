package backend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
)

// Table is what the database holds under a name.
type Table struct {
	Name       string
	IsTable    bool // not a view, an index or anything else
	Columns    []Column
	Key        []string
	Indexes    [][]string // the columns of each complete secondary index
	Definition string     // the statement that would create it, where the database keeps one
	HasRowID   bool

	// TypeName gives the Type of a column that the engine creates in this database.
	TypeName func(data.Type) string
	// VerbatimPrefix goes before a selected column, to get its value just as it is stored.
	VerbatimPrefix string
}

// Column is a column as the database reports it.
type Column struct {
	Name, Type string
	Nullable   bool
	Generated  bool
	Classes    []data.Class // what its type lets it hold, or nil for anything
}

// Holds reports whether the column's type lets it hold values of a declared type.
func (c Column) Holds(declared data.Type) bool {
	return c.Classes == nil || slices.Contains(c.Classes, declared.Class())
}

// AddIndexColumn adds a column to the last index, or starts a new index with it.
func (t *Table) AddIndexColumn(name string, startsIndex bool) {
	if startsIndex {
		t.Indexes = append(t.Indexes, nil)
	}
	last := len(t.Indexes) - 1
	t.Indexes[last] = append(t.Indexes[last], name)
}

// Column finds a column, ignoring case as SQL does.
func (t *Table) Column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return Column{}, false
	}
	return t.Columns[i], true
}

// Names returns the names of the columns.
func (t *Table) Names() []string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return names
}

// Differences lists how the table's columns and key depart from a shape.
func (t *Table) Differences(want *data.Shape) []string {
	var found []string
	for _, w := range want.Columns {
		c, ok := t.Column(w.Name)
		switch {
		case !ok:
			found = append(found, "column "+w.Name+" is missing")
		case !strings.EqualFold(c.Type, t.TypeName(w.Type)):
			found = append(found, fmt.Sprintf("column %s has type %q, not %q", w.Name, c.Type, t.TypeName(w.Type)))
		case c.Nullable && !w.Nullable:
			found = append(found, "column "+w.Name+" allows NULL")
		case !c.Nullable && w.Nullable:
			found = append(found, "column "+w.Name+" does not allow NULL")
		}
	}
	for _, c := range t.Columns {
		if want.Index(c.Name) < 0 {
			found = append(found, "column "+c.Name+" is not declared")
		}
	}
	if !slices.Equal(t.Key, want.KeyNames()) {
		found = append(found, fmt.Sprintf("the key is (%s), not (%s)", strings.Join(t.Key, ", "), strings.Join(want.KeyNames(), ", ")))
	}
	return found
}

// MissingIndexes returns the declared indexes that no index of the table serves.
func (t *Table) MissingIndexes(want *data.Shape) [][]string {
	return slices.DeleteFunc(slices.Clone(want.Indexes), func(w []string) bool {
		return slices.ContainsFunc(t.Indexes, func(have []string) bool {
			return len(have) >= len(w) && slices.Equal(have[:len(w)], w)
		})
	})
}

// Has reports whether the table has all these columns.
func (t *Table) Has(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, found := t.Column(name)
		return !found
	})
}
