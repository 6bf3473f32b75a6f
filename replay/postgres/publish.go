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

// After TRUNCATE or a rename, an older snapshot sees no rows. So a rebuild loads a
// staging table, lists in a second one the keys at which the live table differs,
// and rewrites only those. A table is replaced only if its shape has changed.

func (t *tx) replaces(s *backend.Stage) bool {
	return s.Existing == nil || len(s.Existing.Differences(s.Table, t.ColumnType)) > 0
}

func (t *tx) Stage(s *backend.Stage) error {
	s.Load = s.Table.Staged(s.Scratch[0])
	if t.replaces(s) {
		if s.Online {
			return t.Create(s.Load)
		}
		return t.createTable("", s.Load)
	}
	// An online rebuild would outlive a crash that emptied an unlogged table.
	options := "UNLOGGED"
	if s.Online {
		options = ""
	}
	if err := t.createTable(options, s.Load); err != nil {
		return err
	}
	return t.now(fmt.Sprintf("CREATE %s TABLE %s AS SELECT %s FROM %s WITH NO DATA", options, s.Scratch[1], backend.List("", s.Table.KeyNames()), s.Scratch[0]))
}

// Track lists from now on each key that is written in either table, so that the
// comparison of the two need not be made under the write lock.
func (t *tx) Track(s *backend.Stage) error {
	if t.replaces(s) {
		return nil
	}
	keys := s.Table.KeyNames()
	return t.now(fmt.Sprintf(`CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$BEGIN
IF TG_OP <> 'DELETE' THEN INSERT INTO %[1]s VALUES (%[2]s); END IF;
IF TG_OP <> 'INSERT' THEN INSERT INTO %[1]s VALUES (%[3]s); END IF;
RETURN NULL; END$$;
CREATE TRIGGER %[1]s AFTER INSERT OR UPDATE OR DELETE ON %[4]s FOR EACH ROW EXECUTE FUNCTION %[1]s();
CREATE TRIGGER %[1]s AFTER INSERT OR UPDATE OR DELETE ON %[5]s FOR EACH ROW EXECUTE FUNCTION %[1]s()`,
		s.Scratch[1], backend.List("NEW.", keys), backend.List("OLD.", keys), backend.Quote(s.Table.Name), s.Scratch[0]))
}

// Narrow lists the keys at which the staged and the live table differ.
func (t *tx) Narrow(s *backend.Stage) error {
	if err := t.now("ANALYZE " + s.Scratch[0]); err != nil || t.replaces(s) {
		return err
	}
	keys, all := backend.List("", s.Table.KeyNames()), s.Table.Names()
	return t.now(fmt.Sprintf("INSERT INTO %[1]s SELECT %[2]s FROM %[3]s s FULL JOIN %[4]s l USING (%[2]s) WHERE (%[5]s) IS DISTINCT FROM (%[6]s); ANALYZE %[1]s",
		s.Scratch[1], keys, s.Scratch[0], backend.Quote(s.Table.Name), backend.List("s.", all), backend.List("l.", all)))
}

func (t *tx) Publish(s *backend.Stage) error {
	if !s.Online {
		if err := t.Narrow(s); err != nil {
			return err
		}
	}
	if t.replaces(s) {
		return t.replace(s)
	}
	if err := t.patch(s); err != nil {
		return err
	}
	if err := t.addIndexes(s.Table, s.Existing.MissingIndexes(s.Table)); err != nil || s.Online {
		return err
	}
	return t.now("DROP TABLE " + s.Scratch[0] + ", " + s.Scratch[1])
}

// patch rewrites the listed keys. As on SQLite, the application's triggers do not
// fire, and its foreign keys neither cascade nor object.
func (t *tx) patch(s *backend.Stage) error {
	live, keys := backend.Quote(s.Table.Name), s.Table.KeyNames()
	listed := func(alias string) string {
		return fmt.Sprintf("(%s) IN (SELECT * FROM %s)", backend.List(alias, keys), s.Scratch[1])
	}
	extra := fmt.Sprintf("%s l WHERE %s AND NOT EXISTS (SELECT FROM %s s WHERE (%s) = (%s))",
		live, listed("l."), s.Scratch[0], backend.List("s.", keys), backend.List("l.", keys))
	found, err := backend.First(t.Query("SELECT EXISTS (SELECT FROM " + s.Scratch[1] + "), EXISTS (SELECT FROM " + extra + ")"))
	if err != nil || found[0].Int == 0 {
		return err
	}
	suspended := activeTriggers
	if found[1].Int == 1 {
		suspended += " UNION ALL " + foreignKeys
	}
	rows := fmt.Sprintf("SELECT %s FROM %s s WHERE %s", backend.List("s.", s.Table.Names()), s.Scratch[0], listed("s."))
	return t.around(s, suspended, "DELETE FROM "+extra, backend.InsertStatement(s.Table, data.Upsert, rows))
}

// replace swaps in a table of a new shape, with what was attached to the old one.
func (t *tx) replace(s *backend.Stage) error {
	if !s.Online {
		if err := t.addIndexes(s.Load, s.Load.Indexes); err != nil {
			return err
		}
	}
	live := backend.Quote(s.Table.Name)
	adopt := "ALTER TABLE " + s.Scratch[0] + " RENAME TO " + live
	if s.Existing == nil {
		return t.now(adopt)
	}
	// Defining a view again binds it to the table that now has the name.
	redefine, err := backend.Strings(t.Query(views, data.Text(live)))
	if err != nil {
		return err
	}
	swap := slices.Concat([]string{"ALTER TABLE " + live + " RENAME TO " + s.Scratch[1], adopt}, redefine, []string{"DROP TABLE " + s.Scratch[1]})
	return t.around(s, foreignKeys+" UNION ALL "+attachments, swap...)
}

// around runs statements between the pairs that a query of the catalog returns: one
// that takes something off the live table, and one that puts it back.
func (t *tx) around(s *backend.Stage, pairs string, statements ...string) error {
	var before, after []string
	for row, err := range t.Query(pairs, data.Text(backend.Quote(s.Table.Name))) {
		if err != nil {
			return err
		}
		before, after = append(before, row[0].Text), append(after, row[1].Text)
	}
	slices.Reverse(after) // A foreign key may need an index that is listed after it.
	err := t.now(strings.Join(slices.Concat(before, statements, after), ";\n"))
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code != "42501" && (strings.HasPrefix(e.Code, "42") || strings.HasPrefix(e.Code, "2B")) {
		return fmt.Errorf("something that depends on %s does not fit its new shape; drop or change that, and rebuild again: %w %s", s.Table.Name, e, e.Detail)
	}
	return err
}

const (
	activeTriggers = `SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', $1::text, tgname), format('ALTER TABLE %s ENABLE TRIGGER %I', $1::text, tgname)
FROM pg_trigger WHERE tgrelid = to_regclass($1::text) AND NOT tgisinternal AND tgenabled = 'O'`

	// A key comes back NOT VALID: it holds for new rows, and tolerates orphans.
	foreignKeys = `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
	format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid) || CASE WHEN convalidated THEN ' NOT VALID' ELSE '' END)
FROM pg_constraint WHERE confrelid = to_regclass($1::text) AND contype = 'f' AND conparentid = 0`

	attachments = `SELECT '', pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
	WHERE indrelid = to_regclass($1::text) AND NOT indisprimary AND NOT starts_with(i.relname, 'refold_')
UNION ALL SELECT '', pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = to_regclass($1::text) AND NOT tgisinternal AND NOT starts_with(tgname, 'refold_')
UNION ALL SELECT '', format('ALTER TABLE %s OWNER TO %s', $1::text, relowner::regrole) FROM pg_class WHERE oid = to_regclass($1::text)
UNION ALL SELECT '', format('GRANT %s %s ON %s TO %s %s', privilege_type, scope, $1::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
	FROM (SELECT '' AS scope, relacl AS acl FROM pg_class WHERE oid = to_regclass($1::text)
		UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = to_regclass($1::text) AND NOT attisdropped) lists, aclexplode(acl)
UNION ALL SELECT '', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', $1::text) FROM pg_class WHERE oid = to_regclass($1::text) AND relrowsecurity
UNION ALL SELECT '', format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', policyname, $1::text, permissive, cmd,
	(SELECT string_agg(quote_ident(r), ', ') FROM unnest(roles) r), 'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')')
	FROM pg_policies WHERE to_regclass(format('%I.%I', schemaname, tablename)) = to_regclass($1::text)`

	views = `SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
WHERE d.refobjid = to_regclass($1::text) AND v.relkind = 'v'`
)
