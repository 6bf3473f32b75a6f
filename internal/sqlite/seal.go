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
