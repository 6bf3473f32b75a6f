package schemafile_test

import (
	"errors"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/schemafile"
)

// initSays checks that the first file for a database has some texts, and returns how many records it folds.
func initSays(t *testing.T, db DB, table string, texts ...string) string {
	t.Helper()
	file, err := schemafile.Files{}.InitFrom(ctx, db.Target, table, replay.Options{Backend: postgres.Backend()})
	Check(t, err)
	Refused(t, errors.New(file), texts...)
	views := SQLite(t)
	views.Open(load(t, file), replay.Options{LogTarget: db.Target})
	return views.Rows("SELECT coalesce(sum(records), 0) FROM kind_counts")[0]
}

func TestInitNamesTheOtherLogsAndCanBeGivenOne(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		db = db.Alone()
		db.Exec(`CREATE TABLE domain_event_entry (global_index bigint, payload text, payload_type text, time_stamp text, aggregate_identifier text);
INSERT INTO domain_event_entry VALUES (1, '{}', 'Issued', '2026-03-01T10:00:00Z', 'a');
CREATE TABLE audit_log (seq bigint, id bigint, action text); INSERT INTO audit_log VALUES (1, 1, 'a'), (1, 2, 'a')`)
		Equal(t, initSays(t, db, "", "layout of Axon", "--source TABLE", "audit_log"), "1")
		Equal(t, initSays(t, db, "AUDIT_log", `"seq" of`, "is not unique", `position = '"id"'`), "2")
		Refused(t, Err(schemafile.Files{}.InitFrom(ctx, db.Target, "other", replay.Options{Backend: postgres.Backend()})), "no table other", "audit_log")
	})
}

func TestInitFindsATimesUnitFromTheWholeColumn(t *testing.T) {
	for times, says := range map[string]string{
		"(0), (1772359200000), (1772359260000)":       "In the unit ms, its times run from 1970-01-01 to 2026-03-01",
		"(2461100.5), (2461101.5), (2461102.5)":       "in no usual unit",
		"(1772359200), (1772359201), (1772359260000)": "not all in one unit",
		"(1772359200), (1772359201), ('soon')":        "does not always hold a time",
		"(1772359200), (1772359201), (1772359202.5)":  `time_unit = "s"`,
	} {
		db := SQLite(t)
		db.Exec("CREATE TABLE events (kind DEFAULT 'Paid', created_at); INSERT INTO events (created_at) VALUES " + times)
		Equal(t, initSays(t, db, "", says), "3")
	}
}

func TestInitKnowsLiveStore(t *testing.T) {
	db := SQLite(t)
	db.Exec("CREATE TABLE eventlog (seqNumGlobal, seqNumClient, name, argsJson); INSERT INTO eventlog VALUES (1, 0, 'a', '{}'), (1, 1, 'a', '{}')")
	Equal(t, initSays(t, db, "", "seqNumGlobal * 1000000 + seqNumClient", "--tables"), "2")
}

func TestInitSaysWhatItLeavesOutOfMartensLog(t *testing.T) {
	t.Parallel()
	db := NewPostgresDatabase(t)
	db.Exec(`CREATE SEQUENCE mt_events_sequence; CREATE MATERIALIZED VIEW daily AS SELECT 1 AS id WITH NO DATA;
CREATE TABLE mt_events (seq_id bigint, tenant_id text DEFAULT 'red', stream_id text, type text DEFAULT 'paid', data jsonb, timestamp timestamptz DEFAULT now(),
	is_archived boolean, is_skipped boolean);
INSERT INTO mt_events (seq_id, is_archived, is_skipped) VALUES (1, FALSE, FALSE), (2, TRUE, FALSE), (3, FALSE, TRUE), (4, TRUE, FALSE)`)
	Equal(t, initSays(t, db, "", "daily was passed over", "archived streams, of which there are 2", "told to skip, of which there are 1"), "1")
	db.Exec("CREATE SEQUENCE mt_events_sequence_red; INSERT INTO mt_events (seq_id, tenant_id) VALUES (1, 'blue')")
	Equal(t, initSays(t, db, "", "Each tenant", "tenant_id = 'red'", `"mt_events_sequence_red"`), "1")
}

func TestInitDoubtsAPositionThatOneStreamHasAlone(t *testing.T) {
	db := SQLite(t)
	db.Exec("CREATE TABLE events (stream_id, sequence, type); INSERT INTO events VALUES ('a', 1, 'Opened')")
	Equal(t, initSays(t, db, "main.events", "does not start again"), "1")
}
