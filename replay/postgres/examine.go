package postgres

import (
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// This file finds the rules of a table that another program maintains. Each query takes the table's oid.

// unwritable names the kinds of relation that a patch could not check its work on.
var unwritable = map[string]string{"v": backend.AView, "m": "a materialised view", "f": "a foreign table"}

func (t *tx) Examine(quoted string) (*backend.Audited, error) {
	const find = `SELECT oid::bigint, oid::regclass::text, relname::text, relkind::text, relkind = 'p' OR NOT relhassubclass
FROM pg_class WHERE oid = to_regclass($1::text)`
	found, err := backend.First(t.Query(find, data.Text(quoted)))
	if found == nil {
		return nil, err
	}
	table := &backend.Audited{Name: found[1].Text, Alias: backend.Quote(found[2].Text), Unwritable: unwritable[found[3].Text], RowID: "tableoid, ctid"}
	table.Movable = found[4].Int == 1
	described, err := t.Describe(table.Name)
	if err != nil {
		return nil, err
	}
	for _, part := range []struct {
		query string
		add   func(row []data.Value)
	}{
		{columnsQuery, func(row []data.Value) { addColumn(table, described.Columns[len(table.Columns)], row) }},
		{checksQuery, func(row []data.Value) {
			table.Checks = append(table.Checks, backend.Check{Name: "the check " + row[0].Text, Condition: row[1].Text})
		}},
		{uniquesQuery, func(row []data.Value) { addUniqueTerm(table, row) }},
		{foreignKeysQuery, func(row []data.Value) { addForeignKeyTerm(table, row) }},
		{triggersQuery, func(row []data.Value) {
			trigger := backend.Trigger{Name: row[0].Text, Code: row[1].Text, Verbs: strings.Fields(row[2].Text), Of: row[3].Text}
			table.Triggers = append(table.Triggers, trigger)
		}},
	} {
		for row, err := range t.Query(part.query, found[0]) {
			if err != nil {
				return nil, err
			}
			part.add(row)
		}
	}
	return table, nil
}

// In columnsQuery, a change to a partition's key would move the row, which the server counts as two writes.
const columnsQuery = `SELECT format_type(atttypid, atttypmod), attnotnull OR typnotnull, attgenerated <> '', attidentity = 'a',
	EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = attrelid AND attnum = ANY (partattrs)),
	coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0), ''),
	coalesce((SELECT min(s.oid::regclass::text) FROM pg_class s WHERE relkind = 'S' AND s.oid IN (
		SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid UNION
		SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum)), ''),
	attidentity <> '', CASE WHEN NOT collisdeterministic THEN collname::text WHEN typname = 'citext' THEN 'citext' ELSE '' END,
	EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND attnum = ANY (indkey[0:indnkeyatts - 1]))
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
LEFT JOIN pg_collation c ON c.oid = attcollation
WHERE attrelid = $1::bigint::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

var (
	integerTypes = []string{"smallint", "integer", "bigint"}
	textTypes    = []string{"text", "character varying", "character"}
)

func addColumn(table *backend.Audited, described backend.Column, row []data.Value) {
	column := &backend.AuditedColumn{Column: described, FullType: row[0].Text, Default: row[5].Text, Sequence: row[6].Text}
	column.Select = verbatim(described, backend.Quote(column.Name))
	column.Nullable = row[1].Int == 0
	column.Generated = row[2].Int == 1
	column.Fixed = row[3].Int == 1 || row[4].Int == 1
	column.Counted = row[7].Int == 1 || column.Sequence != "" && column.Default != ""
	column.Collation = row[8].Text
	column.Indexed = row[9].Int == 1
	switch {
	case column.Type == "bytea":
		column.Prefers = data.ClassBlob
	case column.Type == "boolean" || slices.Contains(integerTypes, column.Type):
		column.Prefers = data.ClassInt
	case slices.Contains(textTypes, column.Type):
		column.Prefers = data.ClassText
	}
	if row[3].Int == 1 {
		table.Override = " OVERRIDING SYSTEM VALUE"
	}
	table.Columns = append(table.Columns, column)
}

const checksQuery = `SELECT conname::text, pg_get_expr(conbin, conrelid) FROM pg_constraint
WHERE conrelid = $1::bigint::oid AND contype = 'c' ORDER BY 1`

const uniquesQuery = `SELECT place, pg_get_indexdef(indexrelid, place, false), coalesce(attname::text, ''), relname::text,
	coalesce(pg_get_expr(indpred, indrelid), ''), pg_get_indexdef(indexrelid) LIKE '%) NULLS NOT DISTINCT%', NOT indimmediate, indisprimary
FROM pg_index JOIN pg_class i ON i.oid = indexrelid CROSS JOIN generate_series(1, indnkeyatts) place
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place - 1]
WHERE indrelid = $1::bigint::oid AND indisunique AND indisready ORDER BY relname, place`

func addUniqueTerm(table *backend.Audited, row []data.Value) {
	if row[0].Int == 1 {
		table.Uniques = append(table.Uniques, backend.Unique{Name: row[3].Text, Where: row[4].Text, NullsEqual: row[5].Int == 1, Deferrable: row[6].Int == 1})
	}
	if row[7].Int == 1 {
		table.Key = append(table.Key, row[2].Text)
	}
	unique := &table.Uniques[len(table.Uniques)-1]
	unique.Terms = append(unique.Terms, backend.Term{SQL: row[1].Text, Caseless: isCaseless(table, row[2].Text)})
}

func isCaseless(table *backend.Audited, column string) bool {
	place := table.Column(column)
	return place >= 0 && table.Columns[place].Collation != ""
}

// withFamily lets a query call the table and its partitions or heirs family.
const withFamily = "WITH RECURSIVE family(id) AS (SELECT $1::bigint::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)\n"

// foreignKeysQuery takes a key into any of the family for one into the table. The server repeats a key for each
// partition at either end, and only the topmost that leads into the family is wanted.
const foreignKeysQuery = withFamily + `SELECT place, conrelid::regclass::text,
	(CASE WHEN inward THEN $1::bigint::oid ELSE confrelid END)::regclass::text, condeferrable, c.attname::text, p.attname::text,
	confdeltype <> 'a' OR confupdtype <> 'a', inward AND (confrelid <> $1::bigint::oid OR conparentid <> 0)
FROM pg_constraint k CROSS JOIN LATERAL (SELECT confrelid IN (TABLE family)) direction(inward)
CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY pair(child, parent, place)
JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = child
JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = parent
WHERE contype = 'f' AND (conrelid = $1::bigint::oid AND conparentid = 0
	OR inward AND NOT EXISTS (SELECT FROM pg_constraint above WHERE above.oid = k.conparentid AND above.confrelid IN (TABLE family)))
ORDER BY 2, k.oid, place`

func addForeignKeyTerm(table *backend.Audited, row []data.Value) {
	if row[0].Int == 1 {
		key := backend.ForeignKey{Child: row[1].Text, Parent: row[2].Text, Deferrable: row[3].Int == 1, Acts: row[6].Int == 1, Partial: row[7].Int == 1}
		table.ForeignKeys = append(table.ForeignKeys, key)
	}
	key := &table.ForeignKeys[len(table.ForeignKeys)-1]
	from, to := row[4].Text, row[5].Text
	caseless := key.Parent == table.Name && isCaseless(table, to) || key.Child == table.Name && isCaseless(table, from)
	key.From = append(key.From, backend.Term{SQL: backend.Quote(from), Column: from, Caseless: caseless})
	key.To = append(key.To, backend.Term{SQL: backend.Quote(to), Column: to, Caseless: caseless})
}

// triggersQuery includes those of the table's partitions, and its rules, which can do as much.
const triggersQuery = withFamily + `SELECT tgname::text, prosrc, concat_ws(' ', CASE WHEN tgtype & 4 > 0 THEN 'INSERT' END,
	CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END, CASE WHEN tgtype & 8 > 0 THEN 'DELETE' END),
	(SELECT coalesce(string_agg(quote_ident(attname), ' '), '') FROM pg_attribute WHERE attrelid = tgrelid AND attnum = ANY (tgattr))
FROM pg_trigger JOIN family ON id = tgrelid JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION SELECT rulename::text, pg_get_ruledef(oid), CASE ev_type WHEN '2' THEN 'UPDATE' WHEN '3' THEN 'INSERT' ELSE 'DELETE' END, ''
FROM pg_rewrite WHERE ev_class = $1::bigint::oid AND ev_type <> '1' AND ev_enabled IN ('O', 'A') ORDER BY 1`
