//go:build cgo

package sqlite

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

func (t *tx) ByteOrder() string { return "BINARY" }

func (t *tx) ColumnType(of data.Type) string {
	return [...]string{data.ClassInt: "INTEGER", data.ClassReal: "REAL", data.ClassText: "TEXT", data.ClassBlob: "BLOB"}[of.Class()]
}

func (t *tx) Create(shape *data.Shape) error {
	if err := t.createTable(shape); err != nil {
		return err
	}
	return t.createIndexes(shape)
}

func (t *tx) createTable(shape *data.Shape) error {
	var columns []string
	for _, c := range shape.Columns {
		columns = append(columns, backend.ColumnDefinition(c, t.ColumnType(c.Type)))
	}
	options := "STRICT, WITHOUT ROWID"
	if shape.Keys == 1 && shape.Columns[0].Type.Class() == data.ClassInt {
		options = "STRICT" // the key is the rowid
	}
	return t.script(fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) %s",
		backend.Quote(shape.Name), strings.Join(columns, ", "), backend.List("", shape.KeyNames()), options))
}

func (t *tx) createIndexes(shape *data.Shape) error {
	for _, columns := range shape.Indexes {
		if err := t.AddIndex(shape, columns); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) AddIndex(shape *data.Shape, columns []string) error {
	return t.sorting(fmt.Sprintf("CREATE INDEX %s ON %s (%s)",
		backend.ObjectName(shape.Name, columns...), backend.Quote(shape.Name), backend.List("", columns)))
}

// sorting runs a statement that may sort a whole table.
func (t *tx) sorting(sql string) error {
	// SQLite refuses the change once the connection has a temporary table, and then
	// the sort is in memory.
	if t.mode == backend.Write && t.script(tempOnDisk) == nil {
		defer func() { _ = t.script(tempInMemory) }()
	}
	return t.script(sql)
}

func (t *tx) AddColumn(table string, c data.Column) error {
	return t.script("ALTER TABLE " + backend.Quote(table) + " ADD COLUMN " + backend.ColumnDefinition(c, t.ColumnType(c.Type)))
}

func (t *tx) Drop(table string) error {
	return t.script("DROP TABLE IF EXISTS " + backend.Quote(table))
}

func (t *tx) Occupied() (bool, error) {
	row, err := backend.First(t.Query("SELECT 1 FROM sqlite_schema LIMIT 1"))
	return row != nil, err
}

func (t *tx) Inspect(names ...string) (map[string]*backend.Table, error) {
	if err := t.restore(""); err != nil {
		return nil, err
	}
	var args backend.Args
	named := "m.name COLLATE NOCASE IN (" + args.Add(backend.Texts(names)...) + ")"
	// Each row is: name, what it describes, two texts, and two numbers.
	sql := `SELECT m.name, 0, m.type, coalesce(m.sql, ''), 0, 0 FROM sqlite_schema m WHERE m.type <> 'trigger' AND ` + named + `
UNION ALL SELECT m.name, 1, c.name, c.type, c."notnull" + 2 * (c.hidden > 0), c.pk FROM sqlite_schema m, pragma_table_xinfo(m.name) c WHERE m.type = 'table' AND ` + named + `
UNION ALL SELECT m.name, 2, c.name, '', c.seqno, 0 FROM sqlite_schema m, pragma_index_list(m.name) i, pragma_index_info(i.name) c
	WHERE m.type = 'table' AND i.origin <> 'pk' AND NOT i.partial AND ` + named
	tables := map[string]*backend.Table{}
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		name := names[slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, row[0].Text) })]
		switch table, text := tables[name], row[2].Text; row[1].Int {
		case 0:
			tables[name] = &backend.Table{IsTable: text == "table", Definition: row[3].Text}
		case 1:
			table.Columns = append(table.Columns, backend.Column{Name: text, Type: row[3].Text, Nullable: row[4].Int&1 == 0, Generated: row[4].Int&2 != 0})
			if place := int(row[5].Int); place > 0 {
				table.Key = append(table.Key, make([]string, max(0, place-len(table.Key)))...)
				table.Key[place-1] = text
			}
		default:
			if row[4].Int == 0 {
				table.Indexes = append(table.Indexes, nil)
			}
			last := &table.Indexes[len(table.Indexes)-1]
			*last = append(*last, text)
		}
	}
	return tables, nil
}

func (t *tx) Verify(table string) ([]backend.Fault, error) {
	found, err := backend.Strings(t.Stream("PRAGMA integrity_check(" + backend.Quote(table) + ")"))
	if errors.Is(err, backend.ErrCorrupt) {
		return []backend.Fault{{Pages: true, Detail: err.Error()}}, nil
	}
	var faults []backend.Fault
	for _, detail := range found {
		ofIndex := strings.Contains(detail, " from index ") || strings.Contains(detail, " in index ")
		// A wrong type is left to the comparison, which can name its row.
		if detail != "ok" && !strings.Contains(detail, " value in ") {
			faults = append(faults, backend.Fault{Pages: !ofIndex, Detail: strings.Join(strings.Fields(detail), " ")})
		}
	}
	return faults, err
}

func (t *tx) Orphans(tables []string) ([]backend.Orphans, error) {
	var args backend.Args
	ours := " COLLATE NOCASE IN (" + args.Add(backend.Texts(tables)...) + ")"
	var found []backend.Orphans
	for row, err := range t.Stream(`SELECT k."table", k.parent, count(*) FROM
(SELECT DISTINCT m.name FROM sqlite_schema m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table' AND f."table"`+ours+`) child
CROSS JOIN pragma_foreign_key_check(child.name) k WHERE k.parent`+ours+` GROUP BY 1, 2 ORDER BY 1, 2`, args...) {
		if err != nil {
			return nil, err
		}
		found = append(found, backend.Orphans{Table: row[0].Text, Parent: row[1].Text, Rows: row[2].Int})
	}
	return found, nil
}
