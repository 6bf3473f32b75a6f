package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// around runs change between the pairs that a query of the catalog returns: one
// that takes something off a live table, and one that puts it back.
func (t *tx) around(table, pairs string, change func() error) error {
	var before, after []string
	for row, err := range t.Query(pairs, data.Text(backend.Quote(table))) {
		if err != nil {
			return err
		}
		before = append(before, row[0].Text)
		after = append(after, row[1].Text)
	}
	slices.Reverse(after) // A foreign key may need an index that is listed after it.
	if err := t.scripts(before); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return t.scripts(after)
}

func (t *tx) scripts(statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	return t.script(strings.Join(statements, ";\n"))
}

// explainMisfit explains why something could not be moved to a table of a new shape.
func explainMisfit(table string, err error) error {
	e, fromServer := errors.AsType[*pgconn.PgError](err)
	if !fromServer || e.Code == insufficientPrivilege {
		return err
	}
	if strings.HasPrefix(e.Code, syntaxOrAccess) || strings.HasPrefix(e.Code, dependentObjects) {
		const advice = "does not fit its new shape; drop or change that, and rebuild again"
		return fmt.Errorf("something that depends on %s %s: %w %s", table, advice, e, e.Detail)
	}
	return err
}

// These queries take the quoted name of a table.
const (
	activeTriggers = `SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', $1::text, tgname),
	format('ALTER TABLE %s ENABLE TRIGGER %I', $1::text, tgname)
FROM pg_trigger WHERE tgrelid = to_regclass($1::text) AND NOT tgisinternal AND tgenabled = 'O'`

	// A key comes back NOT VALID: it holds for new rows, and tolerates orphans.
	foreignKeys = `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
	format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
		pg_get_constraintdef(oid) || CASE WHEN convalidated THEN ' NOT VALID' ELSE '' END)
FROM pg_constraint WHERE confrelid = to_regclass($1::text) AND contype = 'f' AND conparentid = 0`

	attachments = `SELECT '', pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
	WHERE indrelid = to_regclass($1::text) AND NOT indisprimary AND NOT starts_with(i.relname, 'refold_')
UNION ALL SELECT '', pg_get_triggerdef(oid) FROM pg_trigger
	WHERE tgrelid = to_regclass($1::text) AND NOT tgisinternal AND NOT starts_with(tgname, 'refold_')
UNION ALL SELECT '', format('ALTER TABLE %s OWNER TO %s', $1::text, relowner::regrole) FROM pg_class WHERE oid = to_regclass($1::text)
UNION ALL SELECT '', format('GRANT %s %s ON %s TO %s %s', privilege_type, scope, $1::text,
	CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
	FROM (SELECT '' AS scope, relacl AS acl FROM pg_class WHERE oid = to_regclass($1::text)
		UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute
		WHERE attrelid = to_regclass($1::text) AND NOT attisdropped) lists, aclexplode(acl)
UNION ALL SELECT '', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', $1::text)
	FROM pg_class WHERE oid = to_regclass($1::text) AND relrowsecurity
UNION ALL SELECT '', format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', policyname, $1::text, permissive, cmd,
	(SELECT string_agg(quote_ident(r), ', ') FROM unnest(roles) r), 'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')')
	FROM pg_policies WHERE to_regclass(format('%I.%I', schemaname, tablename)) = to_regclass($1::text)`

	views = `SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
	'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
WHERE d.refobjid = to_regclass($1::text) AND v.relkind = 'v'`
)
