package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

func (t *tx) createTable(options string, shape *data.Shape) error {
	var columns []string
	for _, c := range shape.Columns {
		columns = append(columns, columnDefinition(c))
	}
	return t.script(fmt.Sprintf("CREATE %s TABLE %s (%s, CONSTRAINT %s PRIMARY KEY (%s))", options, backend.Quote(shape.Name),
		strings.Join(columns, ", "), backend.Quote(backend.ObjectName(shape.Name, "primary key")), backend.List("", shape.KeyNames())))
}

func (t *tx) Create(shape *data.Shape) error {
	if err := t.createTable("", shape); err != nil {
		return err
	}
	return t.addIndexes(shape, shape.Indexes)
}

func (t *tx) addIndexes(shape *data.Shape, indexes [][]string) error {
	for _, columns := range indexes {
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

// stopTracking removes the function and triggers that write to a scratch table. That
// locks the live table, and everyone queues behind a waiting lock, so each try is brief.
func (t *tx) stopTracking(table string) error {
	for start := time.Now(); ; {
		err := t.script("SAVEPOINT refold; SET LOCAL lock_timeout = 20; DROP FUNCTION IF EXISTS " + backend.Quote(table) + "() CASCADE")
		if !errors.Is(err, backend.ErrLocked) || time.Since(start) > t.db.config.Timeout {
			return err
		}
		if err := errors.Join(t.script("ROLLBACK TO refold"), backend.Sleep(t.ctx, 100*time.Millisecond)); err != nil {
			return err
		}
	}
}
