package replay_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// openMany appends enough for SQLite's back end to strip the tables.
func openMany(tx *replay.Tx) error {
	for i := range 5000 {
		if _, err := tx.Append(open(fmt.Sprint("o", i))); err != nil {
			return err
		}
	}
	return nil
}

func TestNoOneSeesWhatALargeWriteTakesFromATable(t *testing.T) {
	const objects = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name"
	errUndo := errors.New("undo")
	for name, write := range map[string]func(t *testing.T, tx *replay.Tx, before []string, log *Log) error{
		"a commit":   func(_ *testing.T, tx *replay.Tx, _ []string, _ *Log) error { return openMany(tx) },
		"a rollback": func(_ *testing.T, tx *replay.Tx, _ []string, _ *Log) error { return errors.Join(openMany(tx), errUndo) },
		"plain SQL": func(t *testing.T, tx *replay.Tx, before []string, _ *Log) error {
			Check(t, openMany(tx))
			var during []string
			Check(t, sqlx.SelectContext(ctx, tx.SQL(), &during, objects))
			Equal(t, during, before)
			return nil
		},
		"a read by index": func(t *testing.T, tx *replay.Tx, _ []string, log *Log) error {
			Check(t, openMany(tx))
			Equal(t, len(All(tx.Records(capability.Query{Where: []capability.Match{orderOf.Where(typedtable.Eq("id", "o7"))}}))), 1)
			Equal(t, slices.ContainsFunc(log.Take(), func(sql string) bool { return strings.HasPrefix(sql, "CREATE INDEX refold_shop_order") }), true)
			return nil
		},
		"an open cursor": func(t *testing.T, tx *replay.Tx, _ []string, _ *Log) error {
			rows := Must(tx.SQL().QueryContext(ctx, objects))
			defer rows.Close()
			Equal(t, rows.Next(), true)
			return errors.Join(openMany(tx), rows.Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, log := SQLite(t), &Log{}
			store := db.Hooked(shop, replay.Options{}, log.Add)
			before := db.Rows(objects)
			log.Take()
			if err := store.Write(ctx, func(tx *replay.Tx) error { return write(t, tx, before, log) }); !errors.Is(err, errUndo) {
				Check(t, err)
			}
			Equal(t, db.Rows(objects), before)
			Clean(t, store)
		})
	}
}

func TestALargeWriteKeepsThePolicyOfAnApplicationsTrigger(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shop)
	db.Exec(`CREATE TABLE seen (one INTEGER PRIMARY KEY);
CREATE TRIGGER on_order AFTER INSERT ON shop_order BEGIN INSERT OR IGNORE INTO seen VALUES (1); END;
CREATE TRIGGER on_opening AFTER INSERT ON openings BEGIN INSERT OR IGNORE INTO seen VALUES (2); END`)
	Check(t, store.Write(ctx, openMany))
	Equal(t, db.Rows("SELECT one FROM seen"), []string{"1", "2"})
}
