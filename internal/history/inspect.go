package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Inspect describes the log's tables, and names each way in which they depart from the declaration.
func (h *Adopted) Inspect(log backend.Tx) (Stored, error) {
	beneath := strings.Trim(strings.TrimSpace(h.log.Source), `"`)
	found, err := log.Inspect(append(slices.Collect(maps.Keys(h.layout.Sources)), beneath)...)
	if err != nil {
		return Stored{}, err
	}
	stored := Stored{Tables: map[string]*backend.Table{}}
	if isSQLiteTable(found[beneath]) {
		stored.Beneath = found[beneath]
	}
	for name := range h.layout.Sources {
		stored.Tables[name], err = h.describe(log, name, found[name])
		if err != nil {
			return Stored{}, err
		}
	}
	return stored, h.check(stored.Tables)
}

func isSQLiteTable(t *backend.Table) bool { return t != nil && t.IsTable && t.Definition != "" }

// describe returns nil for a table that SQLite lacks.
func (h *Adopted) describe(log backend.Tx, name string, found *backend.Table) (*backend.Table, error) {
	if isSQLiteTable(found) {
		return found, nil
	}
	described, err := log.Describe(h.layout.from(name))
	isExpressions := name == h.layout.Header.Name && h.HasExpressions()
	switch {
	case err == nil || errors.Unwrap(err) != nil:
		return described, err // If it wraps another, the database itself is in trouble.
	case isExpressions || found != nil:
		return nil, h.refuse(fmt.Errorf("the log's SQL does not run: %w; correct the declaration", err))
	case name == h.layout.Header.Name:
		return nil, fmt.Errorf("%w: the database has no table %s; check the path and Log.Table", backend.ErrNotFound, name)
	}
	return nil, nil
}

// refuse reports a declaration that does not fit the database, with its place if that is known.
func (h *Adopted) refuse(cause error) error {
	if h.log.DeclaredAt != "" {
		cause = fmt.Errorf("%s: %w", h.log.DeclaredAt, cause)
	}
	return backend.Incompatible("%v", cause)
}

func (h *Adopted) check(tables map[string]*backend.Table) error {
	var problems []string
	for _, at := range h.allLocations() {
		for _, problem := range at.mismatches(tables[at.table]) {
			if !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	if len(problems) > 0 {
		return h.refuse(fmt.Errorf("%s; correct the declaration", strings.Join(problems, "; ")))
	}
	return nil
}

// allLocations lists the header's columns, and then each capability's.
func (h *Adopted) allLocations() []location {
	declared := h.layout.Header
	header := location{table: declared.Name, position: declared.Position, columns: []data.Column{{Name: declared.Kind}}}
	if declared.Time != "" {
		header.columns = append(header.columns, data.Column{Name: declared.Time})
	}
	return append([]location{header}, h.layout.locations...)
}

func (at location) mismatches(table *backend.Table) []string {
	if table == nil {
		return []string{"there is no table " + at.table}
	}
	var problems []string
	columns := at.columns
	if at.position == rowID && !table.HasRowID {
		problems = append(problems, "table "+at.table+" has no rowid; name its position column")
	}
	if at.position != rowID && at.position != "" {
		columns = append([]data.Column{{Name: at.position, Type: data.TypeInt}}, columns...)
	}
	for _, want := range columns {
		column, found := table.Column(want.Name)
		switch {
		case !found:
			has := strings.Join(table.Names(), ", ")
			problems = append(problems, fmt.Sprintf("table %s has no column %s (it has %s)", at.table, want.Name, has))
		case want.Type != "" && !column.Holds(want.Type):
			problems = append(problems, fmt.Sprintf("column %s.%s is %s, but is declared as %s", at.table, column.Name, column.Type, want.Type))
		}
	}
	return problems
}
