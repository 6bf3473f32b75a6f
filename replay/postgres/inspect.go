package postgres

import (
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// SchemaVersion never changes, because PostgreSQL cannot say cheaply that DDL has run.
func (t *tx) SchemaVersion() int64 { return 0 }

// Occupied is false, because a server's database is always shared with others.
func (t *tx) Occupied() (bool, error) { return false, nil }

// inspectQuery describes the relations whose names fill its gap. Each row has a name,
// what it describes, two texts, a flag and two numbers to sort by.
const inspectQuery = `WITH r AS (
	SELECT n, c.oid, c.relkind FROM unnest(ARRAY[%s]::text[]) n JOIN pg_class c ON c.oid = to_regclass(quote_ident(n)))
SELECT n, 0, '', '', relkind = 'r', 0::bigint, 0::bigint FROM r
UNION ALL SELECT n, 1, attname::text, format_type(atttypid, atttypmod), attnotnull, 0, attnum
	FROM r JOIN pg_attribute ON attrelid = r.oid WHERE attnum > 0 AND NOT attisdropped
UNION ALL SELECT n, 2, coalesce(attname::text, ''), '', indisprimary, indexrelid::bigint, k.place
	FROM r JOIN pg_index ON indrelid = r.oid CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY k(num, place)
	LEFT JOIN pg_attribute ON attrelid = r.oid AND attnum = k.num WHERE indisvalid AND indpred IS NULL
ORDER BY 1, 2, 6, 7`

// What a row of inspectQuery describes.
const (
	aRelation = iota
	aColumn
	anIndexColumn
)

func (t *tx) Inspect(names ...string) (map[string]*backend.Table, error) {
	var args backend.Args
	sql := fmt.Sprintf(inspectQuery, args.Add(backend.Texts(names)...))
	tables := map[string]*backend.Table{}
	for row, err := range t.Query(sql, args...) {
		if err != nil {
			return nil, err
		}
		name, column, flag := row[0].Text, row[2].Text, row[4].Int == 1
		table := tables[name]
		switch row[1].Int {
		case aRelation:
			tables[name] = &backend.Table{Name: name, IsTable: flag, TypeName: typeName}
		case aColumn:
			table.Columns = append(table.Columns, backend.Column{Name: column, Type: row[3].Text, Nullable: !flag})
		case anIndexColumn:
			if flag {
				table.Key = append(table.Key, column)
			} else {
				table.AddIndexColumn(column, row[6].Int == 1)
			}
		}
	}
	return tables, nil
}

func (t *tx) Scan(table *backend.Table, columns []string, keys int) data.Rows {
	return t.Stream(backend.ScanStatement(table, columns, keys, byteOrder))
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
