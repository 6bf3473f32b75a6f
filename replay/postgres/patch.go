package postgres

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
)

// Patch leaves foreign keys alone unless rows are deleted, since taking one off blocks
// the table's readers.
func (t *tx) Patch(table string, deletes bool, write func() error) error {
	suspended := activeTriggers
	if deletes {
		suspended += " UNION ALL " + foreignKeys
	}
	return t.around(table, suspended, write)
}

// Track gives the log's name to its function and its trigger too. The function runs as
// its owner, so that writers need no rights on the log.
func (t *tx) Track(log backend.ChangeLog) error {
	columns := []string{backend.LogID + " bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY", backend.LogEvent + " bigint"}
	for _, c := range log.Table.Columns {
		columns = append(columns, backend.Quote(c.Name)+" "+typeName(c.Type))
	}
	return t.script(fmt.Sprintf(`CREATE TABLE %[1]s (%[2]s);
CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$BEGIN
IF TG_OP <> 'INSERT' THEN %[3]s END IF;
IF TG_OP <> 'DELETE' THEN %[4]s END IF;
RETURN NULL; END$$;
CREATE TRIGGER %[1]s AFTER INSERT OR UPDATE OR DELETE ON %[5]s FOR EACH ROW EXECUTE FUNCTION %[1]s()`,
		log.Name, strings.Join(columns, ", "), log.Insert(backend.RowRemoved), log.Insert(backend.RowWritten), backend.Quote(log.Table.Name)))
}

// stopTracking removes the function and the trigger that fill a log. That
// locks the live table, and everyone queues behind a waiting lock, so each try is brief.
func (t *tx) stopTracking(table string) error {
	for start := time.Now(); ; {
		err := t.script("SAVEPOINT refold; SET LOCAL lock_timeout = 20; DROP FUNCTION IF EXISTS " + backend.Quote(table) + "() CASCADE")
		if !errors.Is(err, backend.ErrLocked) || time.Since(start) > t.db.config.Timeout {
			return err
		}
		if err := errors.Join(t.script("ROLLBACK TO refold"), backend.Sleep(t.ctx, 100*time.Millisecond)); err != nil {
			return err
		}
	}
}
