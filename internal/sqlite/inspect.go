//go:build cgo

package sqlite

import (
	"errors"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

func (t *tx) SchemaVersion() int64 { return t.schemaVersion }

func (t *tx) Occupied() (bool, error) {
	row, err := backend.First(t.Query("SELECT 1 FROM sqlite_schema LIMIT 1"))
	return row != nil, err
}

// The parts of the query that Inspect runs. Each row starts with an object's name, and
// with which of these it comes from.
const (
	objectRows = `SELECT m.name, 'object', m.type, coalesce(m.sql, ''), 0, 0, 0
FROM sqlite_schema m WHERE m.type <> 'trigger' AND `
	triggerRows = `SELECT m.tbl_name, 'trigger', m.name, '', 0, 0, 0 FROM sqlite_schema m WHERE m.type = 'trigger' AND `
	columnRows  = `SELECT m.name, 'column', c.name, c.type, c."notnull", c.hidden, c.pk
FROM sqlite_schema m, pragma_table_xinfo(m.name) c WHERE m.type = 'table' AND `
	indexRows = `SELECT m.name, 'index', c.name, i.name, 0, 0, 0
FROM sqlite_schema m, pragma_index_list(m.name) i, pragma_index_info(i.name) c
WHERE m.type = 'table' AND i.origin <> 'pk' AND NOT i.partial AND `
)

func (t *tx) Inspect(names ...string) (map[string]*backend.Table, error) {
	if err := t.restoreAllIndexes(); err != nil {
		return nil, err
	}
	asked := map[string]string{statisticsTable: statisticsTable} // SQLite ignores the case of a name.
	for _, name := range names {
		asked[strings.ToLower(name)] = name
	}
	var args backend.Args
	listed := " COLLATE NOCASE IN (" + args.Add(backend.Texts(append(slices.Clip(names), statisticsTable))...) + ")"
	named := "m.name" + listed
	sql := strings.Join([]string{objectRows + named, columnRows + named, indexRows + named, triggerRows + "m.tbl_name" + listed}, "\nUNION ALL ")

	tables := map[string]*backend.Table{}
	triggers := map[string]bool{}
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		name := asked[strings.ToLower(row[0].Text)]
		switch row[1].Text {
		case "object":
			tables[name] = describeObject(name, row[2].Text, row[3].Text)
		case "column":
			column := backend.Column{Name: row[2].Text, Type: row[3].Text, Nullable: row[4].Int == 0, Generated: row[5].Int > 0}
			addColumn(tables[name], column, int(row[6].Int))
		case "index":
			tables[name].AddIndexColumn(row[3].Text, row[2].Text)
		case "trigger":
			triggers[row[2].Text] = true
		}
	}
	for name, table := range tables {
		table.Sealed = triggers[guardName(name, "update")] && triggers[guardName(name, "delete")] && triggers[guardName(name, "insert")]
	}
	if tables[statisticsTable] == nil {
		return tables, nil
	}
	delete(tables, statisticsTable)
	// A table's statistics start with its number of rows.
	tiny, err := backend.Strings(t.Query("SELECT tbl FROM sqlite_stat1 WHERE CAST(stat AS INTEGER) < 100"))
	for _, name := range tiny {
		if table := tables[asked[strings.ToLower(name)]]; table != nil {
			table.ThoughtTiny = true
		}
	}
	return tables, err
}

// statisticsTable is where SQLite keeps the statistics for its planner.
const statisticsTable = "sqlite_stat1"

// Tables leaves out those of SQLite's own that hold only counts.
func (t *tx) Tables() ([]string, error) {
	const sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'sqlite_stat1') ORDER BY 1"
	return backend.Strings(t.Query(sql))
}

func (t *tx) Scratch() ([]string, error) {
	names, err := t.Tables()
	return slices.DeleteFunc(names, func(name string) bool { return !backend.ScratchName.MatchString(name) }), err
}

func describeObject(name, kind, definition string) *backend.Table {
	return &backend.Table{
		Name:        name,
		IsTable:     kind == "table",
		Definition:  definition,
		Constraints: ownersConstraints(definition),
		HasRowID:    !strings.Contains(strings.ToUpper(definition), "WITHOUT ROWID"),
		TypeName:    typeName,
		Verbatim:    verbatim,
	}
}

// addColumn adds a column, whose place in the key counts from 1, or is 0 for none.
func addColumn(table *backend.Table, column backend.Column, placeInKey int) {
	column.Classes = classesHeld(column.Type)
	table.Columns = append(table.Columns, column)
	for len(table.Key) < placeInKey {
		table.Key = append(table.Key, "")
	}
	if placeInKey > 0 {
		table.Key[placeInKey-1] = column.Name
	}
}

// attachment is an index or a trigger of a table.
type attachment struct{ kind, name, definition string }

func (a attachment) ours() bool            { return strings.HasPrefix(a.name, backend.OwnPrefix) }
func (a attachment) dropStatement() string { return "DROP " + a.kind + " " + backend.Quote(a.name) }

// attachedTo lists a table's indexes and triggers, oldest first.
func (t *tx) attachedTo(table string) ([]attachment, error) {
	const sql = `SELECT type, name, sql FROM sqlite_schema
WHERE tbl_name = $1 COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL ORDER BY rowid`
	var attached []attachment
	for row, err := range t.Query(sql, data.Text(table)) {
		if err != nil {
			return nil, err
		}
		attached = append(attached, attachment{kind: row[0].Text, name: row[1].Text, definition: row[2].Text})
	}
	return attached, nil
}

// Scan asks for the table's own order, which keeps SQLite from reading a covering index instead.
func (t *tx) Scan(table *backend.Table, columns []string) data.Rows {
	order := "t._rowid_"
	if !table.HasRowID {
		order = backend.List("t.", table.Key)
	}
	return t.Sweep(backend.ScanStatement(table, columns) + " ORDER BY " + order)
}

func (t *tx) Verify(table string) ([]backend.Fault, error) {
	found, err := backend.Strings(t.Stream("PRAGMA integrity_check(" + backend.Quote(table) + ")"))
	if errors.Is(err, backend.ErrCorrupt) {
		return []backend.Fault{{Pages: true, Detail: err.Error()}}, nil
	}
	var faults []backend.Fault
	for _, detail := range found {
		// A wrong type is left to the comparison, which can name its row.
		if detail == "ok" || strings.Contains(detail, " value in ") {
			continue
		}
		ofIndex := strings.Contains(detail, " from index ") || strings.Contains(detail, " in index ")
		faults = append(faults, backend.Fault{Pages: !ofIndex, Detail: strings.Join(strings.Fields(detail), " ")})
	}
	return faults, err
}

func (t *tx) Orphans(tables []string) ([]backend.Orphans, error) {
	var args backend.Args
	ours := " COLLATE NOCASE IN (" + args.Add(backend.Texts(tables)...) + ")"
	sql := `SELECT k."table", k.parent, count(*) FROM
(SELECT DISTINCT m.name FROM sqlite_schema m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table' AND f."table"` + ours + `) child
CROSS JOIN pragma_foreign_key_check(child.name) k WHERE k.parent` + ours + ` GROUP BY 1, 2 ORDER BY 1, 2`
	var found []backend.Orphans
	for row, err := range t.Stream(sql, args...) {
		if err != nil {
			return nil, err
		}
		found = append(found, backend.Orphans{Table: row[0].Text, Parent: row[1].Text, Rows: row[2].Int})
	}
	return found, nil
}
