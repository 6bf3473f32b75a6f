package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/dev/tally"
	"github.com/refold/refold/internal/dev/workload"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

var (
	ctx   = context.Background()
	hello = bus.Message{From: "ann", To: "bob", Text: "hello"}
)

func filled(t *testing.T) (DB, *bus.Bus) {
	t.Helper()
	db := Postgres(t)
	b := bus.New(db.Open(bus.Schema()))
	var history bytes.Buffer
	Check(t, workload.Write(&history, 1, 1000))
	Must(b.Import(ctx, &history))
	return db, b
}

// terminate ends the test's own connections, and waits for them to go.
func terminate(db DB) {
	db.Exec("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()")
}

func TestNothingPassesAnUncommittedAppend(t *testing.T) {
	db, b := filled(t)
	next, stop := iter.Pull2(b.Log(t.Context(), bus.LogQuery{After: 999, Follow: true}))
	defer stop()
	seq := func() int64 { r, err, _ := next(); return Must(r, err).Seq }
	Equal(t, seq(), 1000)
	var others sync.WaitGroup
	rebuilder, sender := db.Open(bus.Schema()), bus.New(db.Open(bus.Schema()))
	Check(t, b.Store().Write(ctx, func(tx *replay.Tx) error {
		Must(b.In(tx).Send(ctx, hello))
		Must(tx.SQL().ExecContext(ctx, "SELECT 1")) // sent, and not committed
		others.Go(func() { Must(rebuilder.Rebuild(ctx, replay.RebuildOptions{})) })
		others.Go(func() { Must(sender.Send(ctx, hello)) })
		Eventually(t, "both wait", func() bool {
			return db.Rows("SELECT count(*) FROM pg_stat_activity WHERE application_name = current_setting('application_name') AND wait_event = 'advisory'")[0] == "2"
		})
		return nil
	}))
	Equal(t, []int64{seq(), seq()}, []int64{1001, 1002})
	others.Wait()
	Equal(t, db.Rows("SELECT seq FROM received_source WHERE agent = 'bob' ORDER BY 1"), []string{"1001", "1002"})
	Clean(t, b.Store())

	terminate(db)
	Must(bus.New(db.Open(bus.Schema())).Send(ctx, hello))
	Equal(t, seq(), 1003)
}

func TestATerminatedRebuildLeavesTheOldTables(t *testing.T) {
	db, b := filled(t)
	db.Exec("DELETE FROM sent_source WHERE seq > 500; DELETE FROM read_cursors")
	before := db.Dump(b.Store())
	for _, at := range []string{"COPY", `INSERT INTO "read_cursors"`} {
		for _, online := range []bool{false, true} {
			var once sync.Once
			store := db.Hooked(bus.Schema(), replay.Options{}, func(sql string) error {
				if strings.Contains(sql, at) {
					once.Do(func() { terminate(db) })
				}
				return nil
			})
			Is(t, Err(store.Rebuild(ctx, replay.RebuildOptions{Online: online})), replay.ErrUnavailable)
			Equal(t, db.Dump(db.Open(bus.Schema())), before)
		}
	}
	store := db.Open(bus.Schema())
	Must(store.Rebuild(ctx, replay.RebuildOptions{}))
	Clean(t, store)
	Equal(t, len(db.Tables("refold_")), 3)
}

type cursor struct {
	Agent   string `db:"agent,key"`
	Through int64  `db:"through"`
}

func TestAnOlderSnapshotKeepsItsRows(t *testing.T) {
	db, b := filled(t)
	db.Exec("UPDATE read_cursors SET through = -1")
	cursors := typedtable.New[string, cursor]("read_cursors")
	Check(t, b.Store().Read(ctx, func(s *replay.Snapshot) error {
		before := All(cursors.Select(s, typedtable.Query{}))
		Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
		Equal(t, All(cursors.Select(s, typedtable.Query{})), before)
		Equal(t, before[0].Through, -1)
		return nil
	}))
	Clean(t, b.Store())
}

func TestARoleThatCanOnlySelectCompares(t *testing.T) {
	db, _ := filled(t)
	role := db.Rows("SELECT current_schema()::text")[0]
	db.Exec(fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD 'p@ss w0rd'; GRANT USAGE ON SCHEMA %[1]s TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA %[1]s TO %[1]s", role))
	defer db.Exec(fmt.Sprintf("DROP OWNED BY %[1]s; DROP ROLE %[1]s", role))
	target := Must(url.Parse(db.Target))
	target.User = url.UserPassword(role, "p@ss w0rd")
	var log bytes.Buffer
	store := Must(replay.Open(ctx, target.String(), bus.Schema(), replay.Options{Backend: postgres.Backend(), ReadOnly: true,
		Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}))
	defer store.Close()
	Clean(t, store)
	Equal(t, []bool{strings.Contains(log.String(), "SELECT"), strings.Contains(log.String()+store.Name(), "w0rd")}, []bool{true, false})

	target.User = url.User(role)
	t.Setenv("PGPASSWORD", "p@ss w0rd")
	Check(t, Must(replay.Open(ctx, target.String(), bus.Schema(), replay.Options{Backend: postgres.Backend()})).Close())
}

func TestNoErrorShowsAPassword(t *testing.T) {
	host := Must(url.Parse(Postgres(t).Target)).Host
	for _, target := range []string{
		"postgres://u:s3cret@HOST/db", "postgres://u@HOST/db?password=s3cret", "postgres://u:s3cret@HOST/db?sslmode=wrong", "postgres://u:%zzs3cret@HOST/db",
		"postgres://u@HOST/db?Password=s3cret", "postgres://u@HOST/db?pwd=s3cret", "postgres//u:s3cret@HOST/db",
		"postgres://u:a@s3cret@HOST/db", "postgres://u:1/s3cret@HOST/db", "postgres://u:1?s3cret@HOST/db", "postgres://u:1#s3cret@HOST/db", "mysql://u:s3cret@HOST/db", "host=HOST password=s3cret",
	} {
		err := Err(bus.Open(ctx, strings.Replace(target, "HOST", host, 1), replay.Options{Backend: postgres.Backend()}))
		if err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", target, err)
		}
	}
}

// proxy relays to the test's server. It counts round trips and, once cut is set,
// drops the reply to the next COMMIT.
type proxy struct {
	trips atomic.Int64
	cut   atomic.Bool
}

func (p *proxy) start(t *testing.T, db DB) DB {
	t.Helper()
	target := Must(url.Parse(db.Target))
	listener, server := Must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")), target.Host
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream := Must(new(net.Dialer).DialContext(ctx, "tcp", server))
			var sent atomic.Bool
			go relay(upstream, client, func([]byte) bool { sent.Store(true); return true })
			go relay(client, upstream, func(reply []byte) bool {
				if sent.Swap(false) {
					p.trips.Add(1)
				}
				return !bytes.Contains(reply, []byte("COMMIT\x00")) || !p.cut.Swap(false)
			})
		}
	}()
	query := target.Query()
	query.Set("sslmode", "disable")
	target.Host, target.RawQuery = listener.Addr().String(), query.Encode()
	db.Target = target.String()
	return db
}

func relay(to io.WriteCloser, from io.Reader, pass func([]byte) bool) {
	defer to.Close()
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		_, _ = to.Write(buffer[:n])
	}
}

func TestALostCommitIsUnknownAndSafeToRetry(t *testing.T) {
	var p proxy
	db := Postgres(t)
	b := bus.New(p.start(t, db).Open(bus.Schema()))
	keyed := hello
	keyed.Key = "k"
	p.cut.Store(true)
	Is(t, Err(b.Send(ctx, keyed)), replay.ErrUnknownOutcome)
	Equal(t, Must(b.Send(ctx, keyed)).Seq, 1)
	Equal(t, db.Rows("SELECT count(*) FROM bus_row"), []string{"1"})
}

func TestRoundTripsAreFew(t *testing.T) {
	var p proxy
	b := bus.New(p.start(t, Postgres(t)).Open(bus.Schema()))
	fewest := func(call func()) int64 { // once statements are prepared
		least := int64(99)
		for range 5 {
			p.trips.Store(0)
			call()
			least = min(least, p.trips.Load())
		}
		return least
	}
	Equal(t, fewest(func() { Must(b.Send(ctx, hello)) }), 3)                                              // lock, writes, commit
	Equal(t, fewest(func() { All(b.Inbox(ctx, bus.InboxQuery{Agent: "bob", All: true, Limit: 20})) }), 3) // begin, page, end

	store := p.start(t, Postgres(t)).Open(tally.Schema(false), replay.Options{SideBySide: true})
	Equal(t, fewest(func() { Must(store.Append(ctx, tally.Record("a", ""))) }), 3) // lock, read, writes with the commit
	Equal(t, fewest(func() {
		Equal(t, All(tally.Totals.Select(store.Latest(ctx), typedtable.Query{})), []tally.Total{{Entity: "a", Records: 5}})
	}), 1)
}

// A pooler may hand over a session that lacks this client's statements, or has another's.
func TestAPoolersSessionNamesTheSettingToUse(t *testing.T) {
	db := Postgres(t)
	sendAfter := func(b *bus.Bus, sql string) error {
		return b.Store().Write(ctx, func(tx *replay.Tx) error {
			Must(tx.SQL().ExecContext(ctx, sql))
			return Err(b.In(tx).Send(ctx, hello))
		})
	}
	first := bus.New(db.Open(bus.Schema()))
	Must(first.Send(ctx, hello))
	var taken string
	Check(t, first.Store().Write(ctx, func(tx *replay.Tx) error {
		return tx.SQL().QueryRowxContext(ctx, "SELECT name FROM pg_prepared_statements WHERE statement LIKE 'INSERT%bus_row%'").Scan(&taken)
	}))
	Refused(t, sendAfter(first, "DEALLOCATE ALL"), "26000", "default_query_exec_mode=exec")
	Refused(t, sendAfter(bus.New(db.Open(bus.Schema())), "PREPARE "+taken+" AS SELECT 1"), "42P05", "default_query_exec_mode=exec")
	Equal(t, db.Rows("SELECT count(*) FROM bus_row"), []string{"1"})
}

func TestWithoutPreparedStatements(t *testing.T) {
	db := Postgres(t)
	db.Target += "&default_query_exec_mode=exec"
	b := bus.New(db.Open(bus.Schema()))
	Must(b.Send(ctx, hello))
	Must(b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{"r"}, Force: true}))
	for _, online := range []bool{false, true} {
		db.Exec("DELETE FROM received_source")
		Must(b.Store().Rebuild(ctx, replay.RebuildOptions{Online: online}))
		Equal(t, len(All(b.Inbox(ctx, bus.InboxQuery{Agent: "bob"}))), 1)
		Clean(t, b.Store())
	}
}

func TestEveryMemberOfAGroupHearsThatItsCommitWasLost(t *testing.T) {
	var p proxy
	db := Postgres(t)
	store := p.start(t, db).Open(tally.Schema(false))
	var running sync.WaitGroup
	Check(t, db.Open(tally.Schema(false)).Write(ctx, func(*replay.Tx) error {
		for range 5 {
			queued := Waiting(ctx)
			running.Go(func() { Is(t, Err(store.Append(queued, tally.Record("a", ""))), replay.ErrUnknownOutcome) })
			<-queued.Asked
		}
		p.cut.Store(true)
		return nil
	}))
	running.Wait()
	Equal(t, db.Rows("SELECT records FROM totals"), []string{"5"}) // No one has gone again.
}

func TestAnAppendThatTheServerEndsBeforeItsCommitDidNotHappen(t *testing.T) {
	db := Postgres(t)
	store := db.Open(tally.Schema(false))
	db.Exec(`CREATE FUNCTION quit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END$$;
		CREATE TRIGGER quit AFTER INSERT ON totals FOR EACH ROW EXECUTE FUNCTION quit()`)
	Is(t, Err(store.Append(ctx, tally.Record("a", ""))), replay.ErrUnavailable)
	Equal(t, db.Rows("SELECT count(*) FROM tally_row"), []string{"0"})
}

func TestReadersThatShareAConnectionEachHaveASnapshotOfTheirOwn(t *testing.T) {
	store := Postgres(t).With("max_readers", "1").Open(tally.Schema(false))
	var running sync.WaitGroup
	for reader := range 8 {
		running.Go(func() {
			for i := range int64(20) {
				entity := fmt.Sprint(reader)
				Must(store.Append(ctx, tally.Record(entity, "")))
				Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
					Equal(t, All(tally.Totals.Select(s, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("entity", entity)}}))[0].Records, i+1)
					if i%5 == 4 {
						Refused(t, Err(s.SQL().QueryContext(ctx, "DELETE FROM totals")), "read-only")
					}
					return nil
				}))
			}
		})
	}
	running.Wait()
}
