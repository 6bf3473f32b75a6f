//go:build cgo

package sqlite

import (
	"fmt"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Seal also guards inserts, because INSERT OR REPLACE fires no delete trigger.
func (t *tx) Seal(shape *data.Shape) error {
	table := backend.Quote(shape.Name)
	var sql strings.Builder
	for _, guard := range [][2]string{
		{"update", ""},
		{"delete", ""},
		{"insert", " WHEN EXISTS (SELECT 1 FROM " + table + " WHERE seq = NEW.seq)"},
	} {
		fmt.Fprintf(&sql, "CREATE TRIGGER %s BEFORE %s ON %s%s BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;",
			backend.ObjectName(shape.Name, "no", guard[0]), strings.ToUpper(guard[0]), table, guard[1])
	}
	return t.script(sql.String())
}

// unseal lifts the guard on inserts for a large change, which it would slow,
// unless the table has an application's triggers too. No one else sees that:
// reseal puts it back before the commit, or a statement of the caller's.
func (t *tx) unseal(c data.Change) (bool, error) {
	const large = 1024
	if _, lifted := t.unsealed[c.Table.Name]; lifted || c.Rows.Len() < large || t.mode != backend.Write {
		return lifted, nil
	}
	name := backend.ObjectName(c.Table.Name, "no", "insert")
	guard, err := backend.First(t.Query("SELECT sql FROM sqlite_schema WHERE name = $1 AND (SELECT count(*) FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = $2 COLLATE NOCASE) = 3",
		data.Text(name), data.Text(c.Table.Name)))
	if guard == nil {
		return false, err
	}
	if t.unsealed == nil {
		t.unsealed = map[string]string{}
	}
	t.unsealed[c.Table.Name] = guard[0].Text
	return true, t.script("DROP TRIGGER " + name)
}

func (t *tx) reseal() error {
	for table, guard := range t.unsealed {
		if err := t.script(guard); err != nil {
			return err
		}
		delete(t.unsealed, table)
	}
	return nil
}
