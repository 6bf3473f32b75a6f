//go:build cgo

package sqlite

import (
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// dropIndexesForLoad takes from a live table what would slow a large insert: the guard
// on inserts, and refold's indexes if the table is empty, since they are quicker to make
// afterwards. No one sees that, because they are restored before the commit, a read of
// the table or a statement of the caller's. It leaves alone a table that has an
// application's triggers, and reports whether the table is ready for a load.
func (t *tx) dropIndexesForLoad(c data.Change) (bool, error) {
	const large = 1024
	table := c.Table.Name
	if _, ready := t.dropped[table]; ready {
		return true, nil
	}
	if c.Rows.Len() < large || t.mode != backend.Write {
		return false, nil
	}
	attached, err := t.attachedTo(table)
	if err != nil {
		return false, err
	}
	for _, object := range attached {
		if object.kind == "trigger" && !object.ours() {
			return false, nil
		}
	}
	anyRow, err := backend.First(t.Query("SELECT 1 FROM " + backend.Quote(table) + " LIMIT 1"))
	if err != nil {
		return false, err
	}

	if t.dropped == nil {
		t.dropped = map[string][]string{}
	}
	t.dropped[table] = nil
	for _, object := range attached {
		emptyIndex := object.kind == "index" && object.ours() && anyRow == nil
		if !emptyIndex && object.name != guardName(table, "insert") {
			continue
		}
		err := t.script(object.dropStatement())
		if is(err, sqlite3.ErrLocked) {
			continue // An index cannot be dropped while the caller has a cursor open, so it stays.
		}
		if err != nil {
			return false, err
		}
		t.dropped[table] = append(t.dropped[table], object.definition)
	}
	return true, nil
}

// restoreIndexesFor undoes dropIndexesForLoad for the tables that a statement names.
func (t *tx) restoreIndexesFor(sql string) error {
	for table := range t.dropped {
		if !strings.Contains(sql, backend.Quote(table)) {
			continue
		}
		if err := t.restoreIndexes(table); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) restoreAllIndexes() error {
	for table := range t.dropped {
		if err := t.restoreIndexes(table); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) restoreIndexes(table string) error {
	for len(t.dropped[table]) > 0 {
		if err := t.scriptThatSorts(t.dropped[table][0]); err != nil {
			return err
		}
		t.dropped[table] = t.dropped[table][1:]
	}
	delete(t.dropped, table)
	return nil
}
