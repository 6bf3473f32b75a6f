package postgres

import (
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// staged is new tables, which take the place of the live ones when they are published.
// An older snapshot then sees no rows in them, so a rebuild stages only the tables that
// it cannot patch.
type staged struct {
	tables  []backend.Replacement
	targets []*data.Shape
}

func stage(tables []backend.Replacement, create func(*data.Shape) error) (staged, error) {
	s := staged{tables: tables}
	for _, r := range tables {
		target := r.Table.Staged(r.NewName)
		if err := create(target); err != nil {
			return staged{}, err
		}
		s.targets = append(s.targets, target)
	}
	return s, nil
}

// StageOnline indexes the tables from the start, so that publishing them is quick.
func (t *tx) StageOnline(tables []backend.Replacement) (backend.Staged, error) {
	return stage(tables, t.Create)
}

func (s staged) Target(i int) *data.Shape { return s.targets[i] }

func (s staged) Publish(in backend.Tx) error {
	for _, r := range s.tables {
		if err := own(in).replace(r); err != nil {
			return err
		}
	}
	return nil
}

// unindexed is staged tables that get their indexes after the load, which is quicker.
type unindexed struct{ tables staged }

func (t *tx) Stage(tables []backend.Replacement) (backend.Staged, error) {
	s, err := stage(tables, t.createTable)
	return unindexed{s}, err
}

func (u unindexed) Target(i int) *data.Shape { return u.tables.Target(i) }

func (u unindexed) Publish(in backend.Tx) error {
	for _, target := range u.tables.targets {
		if err := own(in).createIndexes(target); err != nil {
			return err
		}
	}
	return u.tables.Publish(in)
}

// replace swaps in a new table, with what was attached to the old one.
func (t *tx) replace(r backend.Replacement) error {
	live := backend.Quote(r.Table.Name)
	takeName := "ALTER TABLE " + r.NewName + " RENAME TO " + live
	if err := t.script("ANALYZE " + r.NewName); err != nil {
		return err
	}
	if r.Existing == nil {
		return t.script(takeName)
	}
	// Defining a view again binds it to the table that now has the name.
	redefineViews, err := backend.Strings(t.Query(views, data.Text(live)))
	if err != nil {
		return err
	}
	swap := []string{"ALTER TABLE " + live + " RENAME TO " + r.AuxName, takeName}
	swap = append(swap, redefineViews...)
	swap = append(swap, "DROP TABLE "+r.AuxName)
	err = t.around(r.Table.Name, foreignKeys+" UNION ALL "+attachments, func() error { return t.scripts(swap) })
	return explainMisfit(r.Table.Name, err)
}

// own returns a transaction as this back end's own type.
func own(t backend.Tx) *tx {
	return t.(*tx) //nolint:forcetypeassert // Staged tables are published in the database that staged them.
}
