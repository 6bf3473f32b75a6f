package main

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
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

// measureUpgrades times whole processes. The baseline is the first release, if scripts/bench
// has built it, and otherwise this build.
func measureUpgrades(size int) {
	path, file := fresh("upgrade.db"), generate(size)
	check(command("agent-bus", "--db", path, "import", file).Run())
	check(os.Remove(file))
	connect := func() *sql.DB { return plain(path, "OFF") }
	run := func(statements string) {
		db := connect()
		defer db.Close()
		must(db.ExecContext(ctx, statements))
	}
	upgradeAfter := func(change string) func() float64 {
		return func() float64 {
			run(makeStale + "; " + change)
			return process("rebuild-projections", path, "--if-stale")()
		}
	}
	baseline, folder := "this build", ""
	if _, err := os.Stat(filepath.Join(*dir, "release")); err == nil {
		baseline, folder = "the first release", "release"
	}
	contenders := []contender{
		{"baseline rebuild", process(filepath.Join(folder, "rebuild-projections"), path)},
		{"an upgrade of no row", upgradeAfter("")},
		{"an upgrade of 1% of a table", upgradeAfter(changeOnePercent)},
		{"an upgrade of every row", upgradeAfter(changeEveryTable)},
		{"a rebuild", process("rebuild-projections", path)},
		{"baseline comparison", process(filepath.Join(folder, "replay-and-compare"), path)},
		{"a comparison", process("replay-and-compare", path)},
	}
	t := alternate(*runs, identical(connect, tableNames()...), contenders...)
	fmt.Printf("\n%d records, against %s\n", size, baseline)
	for _, c := range contenders[1:5] {
		fmt.Printf("  %-28s %7.3f s  %.2f× its rebuild\n", c.name, t[c.name], t[c.name]/t["baseline rebuild"])
	}
	fmt.Printf("  %-28s %7.3f s  %.2f× its comparison\n", "a comparison", t["a comparison"], t["a comparison"]/t["baseline comparison"])
	fmt.Printf("  an upgrade of no row writes %d KiB to the database\n", walBytes(connect(), path, upgradeAfter(""))>>10)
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
