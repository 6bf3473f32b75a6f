package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// byteOrder is the collation under which text orders by its bytes.
const byteOrder = `"C"`

var typeNames = [...]string{data.ClassInt: "bigint", data.ClassReal: "double precision", data.ClassText: "text", data.ClassBlob: "bytea"}

// typeName keeps JSON as text, so that it is stored and compared byte for byte.
func typeName(of data.Type) string {
	if of == data.TypeBool {
		return "boolean"
	}
	return typeNames[of.Class()]
}

func columnDefinition(c data.Column) string {
	sqlType := typeName(c.Type)
	if sqlType == "text" {
		sqlType += " COLLATE " + byteOrder
	}
	return backend.ColumnDefinition(c, sqlType)
}

func (t *tx) createTable(shape *data.Shape) error {
	var columns []string
	for _, c := range shape.Columns {
		columns = append(columns, columnDefinition(c))
	}
	return t.script(fmt.Sprintf("CREATE TABLE %s (%s, CONSTRAINT %s PRIMARY KEY (%s))", backend.Quote(shape.Name),
		strings.Join(columns, ", "), backend.Quote(backend.ObjectName(shape.Name, "primary key")), backend.List("", shape.KeyNames())))
}

func (t *tx) Create(shape *data.Shape) error {
	if err := t.createTable(shape); err != nil {
		return err
	}
	return t.createIndexes(shape)
}

func (t *tx) createIndexes(shape *data.Shape) error {
	for _, columns := range shape.Indexes {
		if err := t.AddIndex(shape, columns); err != nil {
			return err
		}
	}
	return nil
}

// AddIndex ends the index with the key, as SQLite does, so that it serves the same
// orders.
func (t *tx) AddIndex(shape *data.Shape, columns []string) error {
	name := backend.Quote(backend.ObjectName(shape.Name, columns...))
	rest := slices.DeleteFunc(shape.KeyNames(), func(key string) bool { return slices.Contains(columns, key) })
	indexed := backend.List("", slices.Concat(columns, rest))
	return t.script(fmt.Sprintf("CREATE INDEX %s ON %s (%s)", name, backend.Quote(shape.Name), indexed))
}

func (t *tx) AddColumn(table string, c data.Column) error {
	return t.script("ALTER TABLE " + backend.Quote(table) + " ADD COLUMN " + columnDefinition(c))
}

func (t *tx) Seal(shape *data.Shape) error {
	return t.script(`DO $do$ BEGIN IF to_regproc('refold_append_only') IS NULL THEN
CREATE FUNCTION refold_append_only() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE EXCEPTION 'history is append-only'; END$$;
END IF; END $do$;
CREATE TRIGGER refold_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ` + backend.Quote(shape.Name) + `
EXECUTE FUNCTION refold_append_only()`)
}

func (t *tx) Drop(table string) error {
	if strings.HasPrefix(table, backend.OwnPrefix) {
		if err := t.stopTracking(table); err != nil {
			return err
		}
	}
	return t.script("DROP TABLE IF EXISTS " + backend.Quote(table))
}
