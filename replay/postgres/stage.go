package postgres

import (
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// After TRUNCATE or a rename, an older snapshot sees no rows. So a rebuild loads a
// staging table, lists in a second one the keys at which the live table differs,
// and rewrites only those. A table is replaced only if its shape has changed.

// stagedTable is one table of a rebuild. Its NewName takes the rows. Unless it is
// reshaped, its AuxName lists the keys that may differ.
type stagedTable struct {
	backend.Replacement
	target   *data.Shape
	reshaped bool
}

type stagedTables []stagedTable

func (s stagedTables) Target(i int) *data.Shape { return s[i].target }

// each runs a step for every table.
func (s stagedTables) each(in backend.Tx, step func(*tx, stagedTable) error) error {
	t := in.(*tx) //nolint:forcetypeassert // Staged tables are published in the database that staged them.
	for _, table := range s {
		if err := step(t, table); err != nil {
			return err
		}
	}
	return nil
}

func planStaging(replacements []backend.Replacement) stagedTables {
	tables := make(stagedTables, len(replacements))
	for i, r := range replacements {
		reshaped := r.Existing == nil || len(r.Existing.Differences(r.Table)) > 0
		tables[i] = stagedTable{Replacement: r, target: r.Table.Staged(r.NewName), reshaped: reshaped}
	}
	return tables
}

// plainStaging is a rebuild in one transaction. Its scratch tables need not be logged,
// and a new table is indexed after its load.
type plainStaging struct{ stagedTables }

func (t *tx) Stage(replacements []backend.Replacement) (backend.Staged, error) {
	staged := plainStaging{planStaging(replacements)}
	return staged, staged.each(t, func(t *tx, s stagedTable) error {
		if s.reshaped {
			return t.createTable("", s.target)
		}
		return t.createScratch("UNLOGGED", s)
	})
}

func (p plainStaging) Publish(in backend.Tx) error {
	return p.each(in, func(t *tx, s stagedTable) error {
		if err := t.diffStaged(s); err != nil {
			return err
		}
		if s.reshaped {
			if err := t.addIndexes(s.target, s.target.Indexes); err != nil {
				return err
			}
			return t.replace(s)
		}
		if err := t.patch(s); err != nil {
			return err
		}
		return t.script("DROP TABLE " + s.NewName + ", " + s.AuxName)
	})
}

// onlineStaging is a rebuild in many transactions. Its scratch tables are logged, since
// it would outlive a crash that emptied unlogged ones.
type onlineStaging struct{ stagedTables }

func (t *tx) StageOnline(replacements []backend.Replacement) (backend.StagedOnline, error) {
	staged := onlineStaging{planStaging(replacements)}
	return staged, staged.each(t, func(t *tx, s stagedTable) error {
		if s.reshaped {
			return t.Create(s.target)
		}
		return t.createScratch("", s)
	})
}

// PrepareSwitch compares the tables without the write lock. That is sound because the
// keys that are written from then on are listed too.
func (o onlineStaging) PrepareSwitch(transact backend.Transactor) error {
	err := transact(backend.Bulk, func(in backend.Tx) error { return o.each(in, (*tx).trackChanges) })
	if err != nil {
		return err
	}
	return transact(backend.Unordered, func(in backend.Tx) error { return o.each(in, (*tx).diffStaged) })
}

func (o onlineStaging) Publish(in backend.Tx) error {
	return o.each(in, func(t *tx, s stagedTable) error {
		if s.reshaped {
			return t.replace(s)
		}
		return t.patch(s)
	})
}

// createScratch makes the staging table, and the empty list of keys.
func (t *tx) createScratch(options string, s stagedTable) error {
	if err := t.createTable(options, s.target); err != nil {
		return err
	}
	keys := backend.List("", s.Table.KeyNames())
	return t.script(fmt.Sprintf("CREATE %s TABLE %s AS SELECT %s FROM %s WITH NO DATA", options, s.AuxName, keys, s.NewName))
}

// trackChanges lists from now on each key that is written in either table.
func (t *tx) trackChanges(s stagedTable) error {
	if s.reshaped {
		return nil
	}
	keys := s.Table.KeyNames()
	return t.script(fmt.Sprintf(`CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$BEGIN
IF TG_OP <> 'DELETE' THEN INSERT INTO %[1]s VALUES (%[2]s); END IF;
IF TG_OP <> 'INSERT' THEN INSERT INTO %[1]s VALUES (%[3]s); END IF;
RETURN NULL; END$$;
CREATE TRIGGER %[1]s AFTER INSERT OR UPDATE OR DELETE ON %[4]s FOR EACH ROW EXECUTE FUNCTION %[1]s();
CREATE TRIGGER %[1]s AFTER INSERT OR UPDATE OR DELETE ON %[5]s FOR EACH ROW EXECUTE FUNCTION %[1]s()`,
		s.AuxName, backend.List("NEW.", keys), backend.List("OLD.", keys), backend.Quote(s.Table.Name), s.NewName))
}

// diffStaged lists the keys at which the staged and the live table differ.
func (t *tx) diffStaged(s stagedTable) error {
	if err := t.script("ANALYZE " + s.NewName); err != nil || s.reshaped {
		return err
	}
	keys := backend.List("", s.Table.KeyNames())
	return t.script(fmt.Sprintf(`INSERT INTO %[1]s SELECT %[2]s FROM %[3]s s FULL JOIN %[4]s l USING (%[2]s)
WHERE (%[5]s) IS DISTINCT FROM (%[6]s); ANALYZE %[1]s`,
		s.AuxName, keys, s.NewName, backend.Quote(s.Table.Name), backend.List("s.", s.Table.Names()), backend.List("l.", s.Table.Names())))
}

// patch gives the live table the staged rows and any index that it lacks.
func (t *tx) patch(s stagedTable) error {
	if err := t.rewriteListedKeys(s); err != nil {
		return err
	}
	return t.addIndexes(s.Table, s.Existing.MissingIndexes(s.Table))
}

// rewriteListedKeys works as on SQLite: the application's triggers do not fire, and its
// foreign keys neither cascade nor object.
func (t *tx) rewriteListedKeys(s stagedTable) error {
	liveKey := backend.List("l.", s.Table.KeyNames())
	stagedKey := backend.List("s.", s.Table.KeyNames())
	extraRows := fmt.Sprintf("%s l WHERE (%s) IN (SELECT * FROM %s) AND NOT EXISTS (SELECT FROM %s s WHERE (%s) = (%[2]s))",
		backend.Quote(s.Table.Name), liveKey, s.AuxName, s.NewName, stagedKey)
	stagedRows := fmt.Sprintf("SELECT %s FROM %s s WHERE (%s) IN (SELECT * FROM %s)",
		backend.List("s.", s.Table.Names()), s.NewName, stagedKey, s.AuxName)

	found, err := backend.First(t.Query("SELECT EXISTS (SELECT FROM " + s.AuxName + "), EXISTS (SELECT FROM " + extraRows + ")"))
	if err != nil {
		return err
	}
	anyListed, anyExtra := found[0].Int == 1, found[1].Int == 1
	if !anyListed {
		return nil
	}
	suspended := activeTriggers
	if anyExtra {
		suspended += " UNION ALL " + foreignKeys
	}
	return t.around(s.Table.Name, suspended, "DELETE FROM "+extraRows, backend.InsertStatement(s.Table, data.Upsert, stagedRows))
}

// replace swaps in a table of a new shape, with what was attached to the old one.
func (t *tx) replace(s stagedTable) error {
	live := backend.Quote(s.Table.Name)
	takeName := "ALTER TABLE " + s.NewName + " RENAME TO " + live
	if s.Existing == nil {
		return t.script(takeName)
	}
	// Defining a view again binds it to the table that now has the name.
	redefineViews, err := backend.Strings(t.Query(views, data.Text(live)))
	if err != nil {
		return err
	}
	swap := []string{"ALTER TABLE " + live + " RENAME TO " + s.AuxName, takeName}
	swap = append(swap, redefineViews...)
	swap = append(swap, "DROP TABLE "+s.AuxName)
	return t.around(s.Table.Name, foreignKeys+" UNION ALL "+attachments, swap...)
}
