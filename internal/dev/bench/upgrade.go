package main

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// The benchmark has only one build of the bus. So it stands in for a changed stamp by
// removing the positions, and for changed handlers by changing the stored rows.
const (
	makeStale        = "DELETE FROM refold_positions WHERE projection <> ''"
	changeOnePercent = "UPDATE received_source SET seq = -seq WHERE seq % 100 = 0"
	changeEveryTable = `UPDATE sent_source SET seq = -seq; UPDATE received_source SET seq = -seq;
UPDATE message_identity SET seq = -seq; UPDATE publication_keys SET seq = -seq; UPDATE answered_source SET seq = -seq;
UPDATE awaiting_answer SET seq = -seq; UPDATE held_resources SET claim_seq = -claim_seq; UPDATE claim_operations SET seq = -seq;
UPDATE channel_members SET seq = -seq; UPDATE channel_activity SET last_seq = -last_seq; UPDATE read_cursors SET through = -through`
)

// isBuilt reports whether scripts/bench has built a program, or a folder of them.
func isBuilt(name string) bool {
	_, err := os.Stat(filepath.Join(*dir, name))
	return err == nil
}

// baseline returns the path of one of the second release's commands, or else of this build's.
func baseline(command string) string {
	if isBuilt("release") {
		return filepath.Join("release", command)
	}
	return command
}

// upgradeStore is a store that holds a generated history.
type upgradeStore struct {
	target  string
	connect func() *sql.DB
	settle  string // is run after the rows have been changed
}

func (s upgradeStore) importHistory(size int) {
	file := generate(size)
	check(command("agent-bus", "--db", s.target, "import", file).Run())
	check(os.Remove(file))
}

// after returns a contender's run, which first makes some changes.
func (s upgradeStore) after(changes string, run func() float64) func() float64 {
	return func() float64 {
		db := s.connect()
		must(db.ExecContext(ctx, changes))
		must(db.ExecContext(ctx, s.settle))
		check(db.Close())
		return run()
	}
}

// storeJob is a command on the store, after some changes to it.
type storeJob struct {
	name, changes, command string
	flags                  []string
}

func upgradeOf(what, change string) storeJob {
	return storeJob{"an upgrade of " + what, makeStale + "; " + change, "rebuild-projections", []string{"--if-stale"}}
}

// race times whole processes on each job, against those of the second release if that is built.
func (s upgradeStore) race(jobs ...storeJob) {
	verify := identical(s.connect, tableNames()...)
	for _, job := range jobs {
		var now, before cost
		args := append([]string{s.target}, job.flags...)
		contenders := []contender{{"this", s.after(job.changes, watched(&now, job.command, args...))}}
		if isBuilt("release") {
			contenders = append(contenders, contender{"release", s.after(job.changes, watched(&before, baseline(job.command), args...))})
		}
		t := alternate(*runs, verify, contenders...)
		fmt.Printf("  %-28s %7.3f s, peak %d MiB, writes %d MiB\n", job.name, t["this"], now.peak, now.written)
		if isBuilt("release") {
			fmt.Printf("    %.2f× the time of the second release, which writes %d MiB\n", t["this"]/t["release"], before.written)
		}
	}
}

func measureUpgrades(size int) {
	path := fresh("upgrade.db")
	store := upgradeStore{target: path, connect: func() *sql.DB { return plain(path, "OFF") }, settle: "SELECT 1"}
	store.importHistory(size)
	fmt.Printf("\nupgrades, %d records\n", size)
	store.race(
		storeJob{name: "a comparison", changes: "SELECT 1", command: "replay-and-compare"},
		upgradeOf("no row", ""),
		upgradeOf("1% of a table", changeOnePercent),
		upgradeOf("every row", changeEveryTable),
		storeJob{name: "a rebuild", changes: "SELECT 1", command: "rebuild-projections"})
	upgrade := store.after(makeStale, process("rebuild-projections", path, "--if-stale"))
	fmt.Printf("  an upgrade of no row writes %d KiB to the database\n", walBytes(store.connect(), path, upgrade)>>10)
	if size == slices.Max(*sizes) {
		measureOnlineUpgrade(path)
	}
}

func measurePostgresUpgrade(size int) {
	url := os.Getenv("REFOLD_POSTGRES_URL")
	if url == "" {
		return
	}
	target := inSchema(url)
	store := upgradeStore{target: target, connect: func() *sql.DB { return must(sql.Open("pgx", target)) }, settle: "VACUUM ANALYZE"}
	store.importHistory(size)
	fmt.Printf("\nupgrades on PostgreSQL, %d records\n", size)
	store.race(upgradeOf("no row", ""))
}

// measureOnlineUpgrade has this process append, while a later build upgrades beside it.
func measureOnlineUpgrade(path string) {
	for _, sideBySide := range []bool{false, true} {
		b := must(bus.Open(ctx, path, replay.Options{SideBySide: sideBySide}))
		takeBack := process("rebuild-projections", path)
		upgrade := func() float64 {
			return process("bench", "upgrade", path, strconv.FormatBool(sideBySide), rand.Text())()
		}
		reportLongestAppend(fmt.Sprintf("an online upgrade (side by side: %t)", sideBySide), b, upgrade, takeBack)
		check(b.Close())
	}
}

// upgradeAsLaterBuild upgrades a bus online, as a build whose only change is to its stamps.
func upgradeAsLaterBuild(args []string) {
	path, sideBySide, code := args[0], args[1] == "true", args[2]
	schema := bus.Schema()
	for i, p := range schema.Projections {
		later := new(*link.Open(p))
		later.Code = code
		schema.Projections[i] = new(projection.Projection)
		link.Put(schema.Projections[i], later)
	}
	check(must(replay.Open(ctx, path, schema, replay.Options{OnStale: replay.RebuildStaleOnline, SideBySide: sideBySide})).Close())
}

// measureEmbedder runs a program that was built on this engine, and on the baseline's.
func measureEmbedder() {
	sends := func(name, program string) contender {
		return contender{name, func() float64 {
			return must(strconv.ParseFloat(string(must(command(program, "send", fresh("live.db")).Output())), 64))
		}}
	}
	t := alternate(7**runs, nil, sends("baseline", baseline("embedder")), sends("this", "embedder"))
	fmt.Printf("\nagainst %s\n  a live append takes %.2f× its time\n", baseline("embedder"), t["this"]/t["baseline"])
	rows := strconv.Itoa(2 * slices.Max(*sizes))
	var before, now cost
	watched(&before, baseline("embedder"), "keep", fresh("keep.db"), rows)()
	watched(&now, "embedder", "keep", fresh("keep.db"), rows)()
	fmt.Printf("  with %s Keep rows the peak is %d MiB, and its peak %d MiB\n", rows, now.peak, before.peak)
}

// walBytes returns what work writes to a SQLite file. An open snapshot keeps it all in the WAL.
func walBytes(db *sql.DB, path string, work func() float64) int64 {
	defer db.Close()
	snapshot := must(db.QueryContext(ctx, "SELECT seq FROM bus_row"))
	defer snapshot.Close()
	snapshot.Next()
	check(snapshot.Err())
	work()
	return must(os.Stat(path + "-wal")).Size()
}
