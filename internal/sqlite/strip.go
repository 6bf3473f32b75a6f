//go:build cgo

package sqlite

import (
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// strip takes from a live table what would slow a large insert: the guard on
// inserts, and refold's indexes if the table is empty, since they are quicker to make
// afterwards. No one sees that, because restore comes before the commit, a read of
// the table or a statement of the caller's. It leaves alone a table that has an
// application's triggers, and reports whether the table is stripped.
func (t *tx) strip(c data.Change) (bool, error) {
	const large = 1024
	table := c.Table.Name
	if _, stripped := t.stripped[table]; stripped || c.Rows.Len() < large || t.mode != backend.Write {
		return stripped, nil
	}
	var drops, creates []string
	for row, err := range t.Query(`SELECT type, name, sql, EXISTS (SELECT 1 FROM `+backend.Quote(table)+`) FROM sqlite_schema
WHERE tbl_name = $1 COLLATE NOCASE AND type IN ('index', 'trigger')`, data.Text(table)) {
		if err != nil {
			return false, err
		}
		kind, name, empty := row[0].Text, row[1].Text, row[3].Int == 0
		switch ours := strings.HasPrefix(name, backend.OwnPrefix); {
		case kind == "trigger" && !ours:
			return false, nil
		case kind == "index" && ours && empty, name == backend.ObjectName(table, "no", "insert"):
			drops, creates = append(drops, "DROP "+kind+" "+backend.Quote(name)), append(creates, row[2].Text)
		}
	}
	if t.stripped == nil {
		t.stripped = map[string][]string{}
	}
	t.stripped[table] = nil
	for i, drop := range drops {
		// An index cannot be dropped while the caller has a cursor open, so then it stays.
		if err := t.script(drop); err == nil {
			t.stripped[table] = append(t.stripped[table], creates[i])
		} else if !is(err, sqlite3.ErrLocked) {
			return false, err
		}
	}
	return true, nil
}

// restore undoes strip for the tables that a statement names, or for all if it is empty.
func (t *tx) restore(sql string) error {
	for table, creates := range t.stripped {
		if sql != "" && !strings.Contains(sql, backend.Quote(table)) {
			continue
		}
		for ; len(creates) > 0; creates = creates[1:] {
			if err := t.sorting(creates[0]); err != nil {
				t.stripped[table] = creates
				return err
			}
		}
		delete(t.stripped, table)
	}
	return nil
}
