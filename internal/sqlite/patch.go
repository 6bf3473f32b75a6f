//go:build cgo

package sqlite

import (
	"fmt"
	"strings"

	"github.com/refold/refold/internal/backend"
)

// Patch takes off the application's triggers, and its unique indexes, which a row could
// trip over before the others are corrected. Foreign keys are off in a Bulk transaction.
func (t *tx) Patch(table string, _ bool, write func() error) error {
	detached, err := t.detachIf(table, func(object attachment) bool {
		return object.kind == "trigger" || strings.HasPrefix(object.definition, "CREATE UNIQUE")
	})
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return t.reattach(table, detached)
}

// Track names its triggers after the log, which is how Drop finds them.
func (t *tx) Track(log backend.ChangeLog) error {
	columns := []string{backend.LogID + " INTEGER PRIMARY KEY", backend.LogEvent, backend.List("", log.Table.Names())}
	script := fmt.Sprintf("CREATE TABLE %s (%s);", log.Name, strings.Join(columns, ", "))
	removed, written := log.Insert(backend.RowRemoved), log.Insert(backend.RowWritten)
	for operation, body := range map[string]string{"insert": written, "update": removed + written, "delete": removed} {
		script += fmt.Sprintf("CREATE TRIGGER %s_%s AFTER %[2]s ON %s BEGIN %s END;", log.Name, operation, backend.Quote(log.Table.Name), body)
	}
	return t.script(script)
}

// stopTracking drops the triggers that fill a log, if the table is one.
func (t *tx) stopTracking(log string) error {
	script := ""
	for _, operation := range []string{"insert", "update", "delete"} {
		script += "DROP TRIGGER IF EXISTS " + backend.Quote(log+"_"+operation) + ";"
	}
	return t.script(script)
}
