package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

const ours = " FROM pg_stat_activity WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()"

func TestAWriteNeverScansForAKey(t *testing.T) {
	db := Postgres(t)
	b := bus.New(db.Open(bus.Schema(), replay.Options{BufferRows: 10}))
	db.Exec("ANALYZE held_resources")
	Check(t, b.Store().Write(ctx, func(tx *replay.Tx) error {
		for i := range 200 {
			Must(b.In(tx).Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{fmt.Sprint(i)}}))
		}
		var scans int
		var setting string
		Check(t, sqlx.GetContext(ctx, tx.SQL(), &scans, "SELECT pg_stat_get_xact_tuples_returned('held_resources'::regclass)"))
		Check(t, sqlx.GetContext(ctx, tx.SQL(), &setting, "SHOW enable_seqscan"))
		Equal(t, []any{scans, setting}, []any{0, "on"})
		return nil
	}))
}

func TestWaitersHoldNoConnection(t *testing.T) {
	db := Postgres(t)
	b := bus.New(db.With("max_readers", "3").Open(bus.Schema()))
	var group sync.WaitGroup
	var reading atomic.Int64
	release := make(chan struct{})
	Check(t, b.Store().Write(ctx, func(*replay.Tx) error {
		for range 20 {
			group.Go(func() { Must(b.Send(ctx, hello)) })
			group.Go(func() {
				Must(0, b.Store().Read(ctx, func(*replay.Snapshot) error {
					reading.Add(1)
					<-release
					return nil
				}))
			})
		}
		defer close(release)
		Eventually(t, "three readers", func() bool { return reading.Load() >= 3 })
		Equal(t, db.Rows("SELECT count(*)"+ours+" AND state <> 'idle'"), []string{"4"})
		return nil
	}))
	group.Wait()
	Equal(t, Must(b.Store().Status(ctx)).Head, 20)
}

func TestLargeRowsAfterSmallOnesComeBackWhole(t *testing.T) {
	_, b := filled(t)
	for i := range 5 {
		Must(b.Send(ctx, bus.Message{From: "ann", To: "bob", Text: strings.Repeat(fmt.Sprint(i), 3<<20)}))
	}
	for _, follow := range []bool{false, true} {
		records := All(b.Log(ctx, bus.LogQuery{Limit: 1005, Follow: follow}))
		for i, r := range records[1000:] {
			Equal(t, r.Text == strings.Repeat(fmt.Sprint(i), 3<<20), true)
		}
		Equal(t, len(records), 1005)
	}
}

func TestAReaderDoesNotStopLaterRebuilds(t *testing.T) {
	db, b := filled(t)
	Check(t, b.Store().Read(ctx, func(s *replay.Snapshot) error {
		Check(t, s.SQL().QueryRowxContext(ctx, "SELECT count(*) FROM read_cursors").Scan(new(int)))
		for _, online := range []bool{true, true, false} {
			Equal(t, Must(b.Store().Rebuild(ctx, replay.RebuildOptions{Online: online, Only: []string{"reads"}})).Warnings, nil)
			Must(b.MarkRead(ctx, "ann", 1))
		}
		Equal(t, db.Rows("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'read_cursors'::regclass"), []string{"2"})
		return nil
	}))
	Must(b.Store().Rebuild(ctx, replay.RebuildOptions{IfStale: true}))
	Equal(t, db.Rows("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'read_cursors'::regclass"), []string{"0"})
	Clean(t, b.Store())
}

// atEachLogRead opens a store that calls meddle whenever an online rebuild is about to read a log.
func atEachLogRead(db DB, meddle func(n int)) *replay.Store {
	n := 0
	return db.Hooked(bus.Schema(), replay.Options{}, func(sql string) error {
		if strings.HasPrefix(sql, `SELECT count(*) FROM "refold_log_`) {
			n++
			meddle(n)
		}
		return nil
	})
}

var readsOnline = replay.RebuildOptions{Online: true, Only: []string{"reads"}}

func TestARebuildThatLosesItsLockStops(t *testing.T) {
	db, b := filled(t)
	db.Exec("DELETE FROM read_cursors")
	loser := atEachLogRead(db, func(n int) {
		if n == 2 {
			db.Exec("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND objid = current_schema()::regnamespace")
		}
	})
	Refused(t, Err(loser.Rebuild(ctx, readsOnline)), "lost its lock")
	Equal(t, db.Rows("SELECT * FROM read_cursors"), nil)
	Must(b.Store().Rebuild(ctx, readsOnline))
	Clean(t, b.Store())
}

func TestAnOnlineRebuildFollowsPlainSQL(t *testing.T) {
	db, b := filled(t)
	conn := db.Connect()
	defer conn.Close()
	slow := conn.MustBegin()
	Must(atEachLogRead(db, func(n int) {
		switch n {
		case 1: // This transaction's entries come first in the log, and commit last.
			slow.MustExec("SET LOCAL session_replication_role = replica; DELETE FROM read_cursors WHERE agent < 'agent-50'")
			db.Exec("UPDATE read_cursors SET through = 0 WHERE agent >= 'agent-50'")
		case 3:
			Check(t, slow.Commit())
		}
	}).Rebuild(ctx, readsOnline))
	Clean(t, b.Store())

	truncating := atEachLogRead(db, func(n int) {
		if n == 2 {
			db.Exec("TRUNCATE read_cursors")
		}
	})
	Refused(t, Err(truncating.Rebuild(ctx, readsOnline)), "read_cursors was truncated")
}

func TestAStoreStaysInOneSchema(t *testing.T) {
	home, b := filled(t)
	tenant := Postgres(t)
	name := func(db DB) string { return db.Rows("SELECT current_schema()::text")[0] }
	both := tenant.With("search_path", name(tenant)+","+name(home))
	home.Exec("ALTER TABLE held_resources ADD COLUMN old int; DROP TABLE read_cursors")
	Must(bus.New(both.Open(bus.Schema())).Send(ctx, hello))
	Equal(t, tenant.Tables(""), nil)
	Clean(t, b.Store())

	// With a store in each schema, a missing table is not looked for in the other.
	tenant.Open(bus.Schema())
	tenant.Exec("DROP TABLE read_cursors")
	Clean(t, both.Open(bus.Schema()))
	Clean(t, b.Store())
}

func TestTheServersTimeoutsAreNotMisreported(t *testing.T) {
	db, b := filled(t)
	strict := db.With("statement_timeout", "300").With("idle_in_transaction_session_timeout", "300")
	other := strict.Open(bus.Schema(), replay.Options{Timeout: 600 * time.Millisecond})
	Check(t, b.Store().Write(ctx, func(*replay.Tx) error {
		Is(t, Err(bus.New(other).Send(ctx, hello)), replay.ErrLocked)
		return nil
	}))
	Check(t, other.Read(ctx, func(s *replay.Snapshot) error {
		time.Sleep(600 * time.Millisecond)
		Equal(t, len(All(s.Records(capability.Query{}))), 1000)
		Refused(t, s.SQL().QueryRowxContext(ctx, "SELECT pg_sleep(5)").Err(), "statement timeout")
		return nil
	}))
	err := Err(db.With("no_such_option", "1").TryOpen(bus.Schema()))
	Refused(t, err, "check the URL's options", "no_such_option")
	Equal(t, errors.Is(err, replay.ErrUnavailable), false)
}

func TestRowSecurityIsNotDrift(t *testing.T) {
	db, _ := filled(t)
	role := db.Rows("SELECT current_schema()::text")[0]
	db.Exec(fmt.Sprintf(`CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA %[1]s TO %[1]s;
ALTER TABLE read_cursors ENABLE ROW LEVEL SECURITY`, role))
	defer db.Exec(fmt.Sprintf("DROP OWNED BY %[1]s; DROP ROLE %[1]s", role))
	store := db.With("role", role).Open(bus.Schema(), replay.Options{ReadOnly: true})
	Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), "row security", "read_cursors")
	Equal(t, Must(store.Compare(ctx, replay.CompareOptions{Only: []string{"claims"}})).Equal, true)
}

// keeping returns the bus with a projection that puts one row for each read mark.
func keeping[R any](version int, row func(was R) R) replay.Schema {
	table := typedtable.New[int64, R]("kept")
	schema := bus.Schema()
	schema.Projections = append(schema.Projections, projection.New("kept", projection.Stamp{Version: version}, func(p *projection.Plan) {
		state := projection.Keep(p, table)
		p.On(bus.Kinds.Read, func(capability.Header) error {
			was, _ := state.Get(0)
			state.Put(row(was))
			return nil
		})
	}))
	return schema
}

type (
	narrow struct {
		ID int64   `db:"id,key"`
		X  float64 `db:"x,index"`
	}
	wider struct {
		narrow
		Note *string `db:"note"`
	}
)

var (
	narrowSchema = keeping(1, func(was narrow) narrow { return narrow{X: was.X + 1.0/3} })
	widerSchema  = keeping(2, func(was wider) wider { return wider{narrow: narrow{X: was.X + 1}} })
)

func TestLiveFloatsDoNotDependOnTheServersDigits(t *testing.T) {
	b := bus.New(Postgres(t).With("extra_float_digits", "0").With("default_query_exec_mode", "exec").Open(narrowSchema))
	for range 5 {
		Must(b.MarkRead(ctx, "ann", 0))
	}
	Clean(t, b.Store())
}

func TestAColumnThatPostgreSQLReservesIsRefused(t *testing.T) {
	type box struct {
		ID   int64 `db:"id,key"`
		XMin int64 `db:"xmin"`
	}
	err := Err(Postgres(t).TryOpen(keeping(1, func(was box) box { return was })))
	Is(t, err, replay.ErrIncompatible)
	Refused(t, err, "kept.xmin", "db tag")
}

const describeKept = `WITH t AS (SELECT * FROM pg_class WHERE oid = 'kept'::regclass)
SELECT concat_ws(' ', coalesce(relacl, acldefault('r', relowner)), reloptions, relreplident, relrowsecurity, relforcerowsecurity, obj_description(oid)) FROM t
UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(k.oid), obj_description(k.oid)) FROM pg_constraint k, t WHERE t.oid IN (conrelid, confrelid) AND contype IN ('c', 'u', 'f')
UNION ALL SELECT concat_ws(' ', tgname, tgenabled, obj_description(g.oid)) FROM pg_trigger g, t WHERE tgrelid = t.oid AND NOT tgisinternal
UNION ALL SELECT concat_ws(' ', attacl, attstattarget, col_description(t.oid, attnum)) FROM pg_attribute, t WHERE attrelid = t.oid AND attname = 'x'
UNION ALL SELECT concat_ws(' ', pubname, rowfilter) FROM pg_publication_tables WHERE tablename = 'kept'
UNION ALL SELECT rulename::text FROM pg_rules WHERE tablename = 'kept'
UNION ALL SELECT concat_ws(' ', stxname, obj_description(s.oid)) FROM pg_statistic_ext s
UNION ALL SELECT concat_ws(' ', polname, obj_description(p.oid)) FROM pg_policy p ORDER BY 1`

func TestAReplacedTableKeepsWhatItsOwnerPutOnIt(t *testing.T) {
	for _, online := range []bool{false, true} {
		db := NewPostgresDatabase(t)
		Must(bus.New(db.Open(narrowSchema)).MarkRead(ctx, "ann", 0))
		db.Exec(`CREATE TABLE ids (id bigint PRIMARY KEY); INSERT INTO ids VALUES (0); CREATE TABLE notes (id bigint CONSTRAINT noted REFERENCES kept);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''fired''; END';
CREATE TRIGGER always AFTER INSERT ON kept EXECUTE FUNCTION refuse(); CREATE TRIGGER never AFTER UPDATE ON kept EXECUTE FUNCTION refuse();
ALTER TABLE kept ADD CONSTRAINT positive CHECK (x > 0), ADD CONSTRAINT one UNIQUE (x), ADD CONSTRAINT known FOREIGN KEY (id) REFERENCES ids,
	SET (fillfactor = 70), REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY,
	ENABLE ALWAYS TRIGGER always, DISABLE TRIGGER never, ALTER x SET STATISTICS 7;
CREATE POLICY some_rows ON kept USING (x > 1); CREATE RULE quiet AS ON DELETE TO kept DO ALSO NOTIFY gone; CREATE STATISTICS pair ON id, x FROM kept;
GRANT SELECT (x) ON kept TO PUBLIC; CREATE PUBLICATION feed FOR TABLE kept WHERE (id >= 0);
COMMENT ON TABLE kept IS 'a'; COMMENT ON COLUMN kept.x IS 'it''s b'; COMMENT ON CONSTRAINT positive ON kept IS 'c'; COMMENT ON TRIGGER never ON kept IS 'd';
COMMENT ON POLICY some_rows ON kept IS 'e'; COMMENT ON STATISTICS pair IS 'f'; COMMENT ON CONSTRAINT noted ON notes IS 'g';
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`)
		before := db.Rows(describeKept)
		store := db.Open(widerSchema, replay.Options{OnStale: replay.LeaveStale})

		db.Exec("CREATE TABLE parent (); ALTER TABLE kept INHERIT parent")
		Refused(t, Err(store.Rebuild(ctx, replay.RebuildOptions{Online: online})), "kept", "it inherits from parent")
		db.Exec("ALTER TABLE kept NO INHERIT parent")

		Must(store.Rebuild(ctx, replay.RebuildOptions{Online: online}))
		Equal(t, db.Rows(describeKept), before)
		Clean(t, store)
	}
}

func TestScratchTablesAreNeverPublished(t *testing.T) {
	db := NewPostgresDatabase(t)
	Must(bus.New(db.Open(narrowSchema)).MarkRead(ctx, "ann", 0))
	db.Exec("CREATE PUBLICATION everything FOR ALL TABLES")
	seen := map[string]bool{}
	store := db.Hooked(widerSchema, replay.Options{OnStale: replay.LeaveStale}, func(sql string) error {
		if strings.HasPrefix(sql, `SELECT count(*) FROM "refold_log_`) {
			const scratch = "SELECT DISTINCT left(relname, 10), relpersistence::text FROM pg_class WHERE relkind = 'r' AND relname ~ '^refold_(new|log)'"
			for _, row := range db.Rows(scratch) {
				seen[row] = true
			}
		}
		return nil
	})
	Must(store.Rebuild(ctx, replay.RebuildOptions{Online: true, Only: []string{"kept", "reads"}}))
	Equal(t, seen, map[string]bool{"refold_new|u": true, "refold_log|u": true})
	Equal(t, db.Rows("SELECT tablename::text FROM pg_publication_tables WHERE tablename ~ 'kept|refold_(new|log)'"), []string{"kept"})
	Clean(t, store)
}

func TestAKeyFromAPartitionedTableDoesNotStopARepair(t *testing.T) {
	db, b := filled(t)
	db.Exec(`CREATE TABLE notes (agent text COLLATE "C" REFERENCES read_cursors) PARTITION BY HASH (agent);
CREATE TABLE all_notes PARTITION OF notes FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO notes SELECT agent FROM read_cursors; INSERT INTO read_cursors VALUES ('ghost', 1)`)
	Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
	Clean(t, b.Store())
	Refused(t, db.TryExec("INSERT INTO notes VALUES ('ghost')"), "foreign key")
}
