package postgres

import (
	"fmt"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// SchemaVersion never changes, because PostgreSQL cannot say cheaply that DDL has run.
func (t *tx) SchemaVersion() int64 { return 0 }

// Occupied is false, because a server's database is always shared with others.
func (t *tx) Occupied() (bool, error) { return false, nil }

// inspectQuery describes the relations of the store's schema whose names fill its gap. Each
// row has a name, what it describes, three texts, two flags and a number to sort by.
const inspectQuery = `WITH r AS (
	SELECT relname::text AS n, oid, relkind FROM pg_class WHERE relnamespace = $1::bigint::oid AND relname = ANY (ARRAY[%s]::name[]))
SELECT n, 0, '', '', relkind::text, row_security_active(oid),
	EXISTS (SELECT FROM pg_trigger WHERE tgrelid = r.oid AND tgname = 'refold_append_only' AND tgenabled IN ('O', 'A')), 0::bigint FROM r
UNION ALL SELECT n, 1, '', attname::text, format_type(atttypid, atttypmod), attnotnull, false, attnum
	FROM r JOIN pg_attribute ON attrelid = r.oid WHERE attnum > 0 AND NOT attisdropped
UNION ALL SELECT n, 2, i.relname::text, coalesce(attname::text, ''), '', indisprimary, false, k.place
	FROM r JOIN pg_index ON indrelid = r.oid JOIN pg_class i ON i.oid = indexrelid
	CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY k(num, place)
	LEFT JOIN pg_attribute ON attrelid = r.oid AND attnum = k.num WHERE indisvalid AND indpred IS NULL
ORDER BY 1, 2, 3, 8`

// What a row of inspectQuery describes.
const (
	aRelation = iota
	aColumn
	anIndexColumn
)

func (t *tx) Inspect(names ...string) (map[string]*backend.Table, error) {
	args := backend.Args{data.Int(t.db.server.home)}
	sql := fmt.Sprintf(inspectQuery, args.Add(backend.Texts(names)...))
	tables := map[string]*backend.Table{}
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		name, index, column, kind := row[0].Text, row[2].Text, row[3].Text, row[4].Text
		table, flag := tables[name], row[5].Int == 1
		switch row[1].Int {
		case aRelation:
			tables[name] = &backend.Table{Name: name, IsTable: kind == "r", Filtered: flag, Sealed: row[6].Int == 1, TypeName: typeName}
		case aColumn:
			table.Columns = append(table.Columns, backend.Column{Name: column, Type: kind, Nullable: !flag})
		case anIndexColumn:
			if flag {
				table.Key = append(table.Key, column)
			} else {
				table.AddIndexColumn(index, column)
			}
		}
	}
	return tables, nil
}

// Tables also lists the materialised views in other schemas that read a table of this one.
func (t *tx) Tables() ([]string, error) {
	const sql = `SELECT relname::text FROM pg_class WHERE relnamespace = $1::bigint::oid AND relkind IN ('r', 'p', 'm') AND NOT relispartition
UNION SELECT v.relnamespace::regnamespace || '.' || v.relname FROM pg_class t JOIN pg_depend d ON d.refobjid = t.oid
JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
WHERE t.relnamespace = $1::bigint::oid AND v.relkind = 'm' AND v.relnamespace <> t.relnamespace ORDER BY 1`
	return backend.Strings(t.Query(sql, data.Int(t.db.server.home)))
}

// Scratch also lists a log whose table has gone, while its function has not.
func (t *tx) Scratch() ([]string, error) {
	const sql = `SELECT relname::text FROM pg_class WHERE relnamespace = $1::bigint::oid AND relkind = 'r' AND relname LIKE 'refold%'
UNION SELECT proname::text FROM pg_proc WHERE pronamespace = $1::bigint::oid AND proname LIKE 'refold%'`
	names, err := backend.Strings(t.Query(sql, data.Int(t.db.server.home)))
	return slices.DeleteFunc(names, func(name string) bool { return !backend.ScratchName.MatchString(name) }), err
}

func (t *tx) Scan(table *backend.Table, columns []string) data.Rows {
	return t.Stream(backend.ScanStatement(table, columns))
}

// Verify finds nothing: checking pages needs an extension and more rights than
// SELECT. An invalid index counts as missing.
func (t *tx) Verify(string) ([]backend.Fault, error) { return nil, nil }

// orphanQueries gives the child, the parent and a query that counts the orphans, for
// each unchecked foreign key into the tables whose names fill its gap.
const orphanQueries = `SELECT conrelid::regclass::text, n,
	format('SELECT count(*) FROM %%s c WHERE %%s AND NOT EXISTS (SELECT FROM %%I p WHERE %%s)', conrelid::regclass,
		string_agg(format('c.%%I IS NOT NULL', c.attname), ' AND '), n,
		string_agg(format('p.%%I = c.%%I', p.attname, c.attname), ' AND '))
FROM unnest(ARRAY[%s]::text[]) n
JOIN pg_constraint k ON confrelid = to_regclass(quote_ident(n)) AND contype = 'f' AND NOT convalidated
CROSS JOIN unnest(conkey, confkey) pair(child, parent)
JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = child
JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = parent
GROUP BY k.oid, conrelid, n ORDER BY 1, 2`

func (t *tx) Orphans(tables []string) ([]backend.Orphans, error) {
	var args backend.Args
	sql := fmt.Sprintf(orphanQueries, args.Add(backend.Texts(tables)...))
	var found []backend.Orphans
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		count, err := backend.Integer(t.Query(row[2].Text))
		if err != nil {
			return nil, err
		}
		if count > 0 {
			found = append(found, backend.Orphans{Table: row[0].Text, Parent: row[1].Text, Rows: count})
		}
	}
	return found, nil
}
