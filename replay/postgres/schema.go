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

func (t *tx) ByteOrder() string { return `"C"` }

// ColumnType keeps JSON as text, so that it is stored and compared byte for byte.
func (t *tx) ColumnType(of data.Type) string {
	if of == data.TypeBool {
		return "boolean"
	}
	return [...]string{data.ClassInt: "bigint", data.ClassReal: "double precision", data.ClassText: "text", data.ClassBlob: "bytea"}[of.Class()]
}

func (t *tx) definition(c data.Column) string {
	sqlType := t.ColumnType(c.Type)
	if sqlType == "text" {
		sqlType += " COLLATE " + t.ByteOrder()
	}
	return backend.ColumnDefinition(c, sqlType)
}

func (t *tx) createTable(options string, shape *data.Shape) error {
	var columns []string
	for _, c := range shape.Columns {
		columns = append(columns, t.definition(c))
	}
	return t.now(fmt.Sprintf("CREATE %s TABLE %s (%s, CONSTRAINT %s PRIMARY KEY (%s))", options, backend.Quote(shape.Name),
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
	return t.now(fmt.Sprintf("CREATE INDEX %s ON %s (%s)", name, backend.Quote(shape.Name), backend.List("", slices.Concat(columns, rest))))
}

func (t *tx) AddColumn(table string, c data.Column) error {
	return t.now("ALTER TABLE " + backend.Quote(table) + " ADD COLUMN " + t.definition(c))
}

func (t *tx) Seal(shape *data.Shape) error {
	return t.now(`DO $do$ BEGIN IF to_regproc('refold_append_only') IS NULL THEN
CREATE FUNCTION refold_append_only() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE EXCEPTION 'history is append-only'; END$$;
END IF; END $do$;
CREATE TRIGGER refold_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ` + backend.Quote(shape.Name) + " EXECUTE FUNCTION refold_append_only()")
}

func (t *tx) Drop(table string) error {
	if strings.HasPrefix(table, backend.OwnPrefix) {
		if err := t.untrack(table); err != nil {
			return err
		}
	}
	return t.now("DROP TABLE IF EXISTS " + backend.Quote(table))
}

// untrack removes the function and triggers that write to a scratch table. That
// locks the live table, and everyone queues behind a waiting lock, so each try is brief.
func (t *tx) untrack(table string) error {
	for start := time.Now(); ; {
		err := t.now("SAVEPOINT refold; SET LOCAL lock_timeout = 20; DROP FUNCTION IF EXISTS " + backend.Quote(table) + "() CASCADE")
		if !errors.Is(err, backend.ErrLocked) || time.Since(start) > t.db.Timeout {
			return err
		}
		if err := errors.Join(t.now("ROLLBACK TO refold"), backend.Sleep(t.ctx, 100*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (t *tx) Inspect(names ...string) (map[string]*backend.Table, error) {
	var args backend.Args
	// Each row is: name, what it describes, two texts, a flag, and two sort keys.
	sql := `WITH r AS (SELECT n, c.oid, c.relkind FROM unnest(ARRAY[` + args.Add(backend.Texts(names)...) + `]::text[]) n
	JOIN pg_class c ON c.oid = to_regclass(quote_ident(n)))
SELECT n, 0, '', '', relkind = 'r', 0::bigint, 0::bigint FROM r
UNION ALL SELECT n, 1, attname::text, format_type(atttypid, atttypmod), attnotnull, 0, attnum
	FROM r JOIN pg_attribute ON attrelid = r.oid WHERE attnum > 0 AND NOT attisdropped
UNION ALL SELECT n, 2, coalesce(attname::text, ''), '', indisprimary, indexrelid::bigint, k.place
	FROM r JOIN pg_index ON indrelid = r.oid CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY k(num, place)
	LEFT JOIN pg_attribute ON attrelid = r.oid AND attnum = k.num WHERE indisvalid AND indpred IS NULL
ORDER BY 1, 2, 6, 7`
	tables := map[string]*backend.Table{}
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		switch table, text, flag := tables[row[0].Text], row[2].Text, row[4].Int == 1; {
		case row[1].Int == 0:
			tables[row[0].Text] = &backend.Table{IsTable: flag}
		case row[1].Int == 1:
			table.Columns = append(table.Columns, backend.Column{Name: text, Type: row[3].Text, Nullable: !flag})
		case flag:
			table.Key = append(table.Key, text)
		case row[6].Int == 1:
			table.Indexes = append(table.Indexes, []string{text})
		default:
			last := &table.Indexes[len(table.Indexes)-1]
			*last = append(*last, text)
		}
	}
	return tables, nil
}

// Verify finds nothing: checking pages needs an extension and more rights than
// SELECT. An invalid index counts as missing.
func (t *tx) Verify(string) ([]backend.Fault, error) { return nil, nil }

func (t *tx) Orphans(tables []string) ([]backend.Orphans, error) {
	var args backend.Args
	// Each foreign key gives the query that counts its orphans.
	sql := `SELECT conrelid::regclass::text, n, format('SELECT count(*) FROM %s c WHERE %s AND NOT EXISTS (SELECT FROM %I p WHERE %s)', conrelid::regclass,
	string_agg(format('c.%I IS NOT NULL', c.attname), ' AND '), n, string_agg(format('p.%I = c.%I', p.attname, c.attname), ' AND '))
FROM unnest(ARRAY[` + args.Add(backend.Texts(tables)...) + `]::text[]) n JOIN pg_constraint k ON confrelid = to_regclass(quote_ident(n)) AND contype = 'f' AND NOT convalidated
CROSS JOIN unnest(conkey, confkey) pair(child, parent)
JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = child JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = parent
GROUP BY k.oid, conrelid, n ORDER BY 1, 2`
	var found []backend.Orphans
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		count, err := backend.First(t.Query(row[2].Text))
		if err != nil {
			return nil, err
		}
		if count[0].Int > 0 {
			found = append(found, backend.Orphans{Table: row[0].Text, Parent: row[1].Text, Rows: count[0].Int})
		}
	}
	return found, nil
}
