package main

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

func open(target string, relaxed bool) *bus.Bus {
	return must(bus.Open(ctx, target, replay.Options{Backend: postgres.Backend(), RelaxedSync: relaxed, OnStale: replay.LeaveStale}))
}

func rebuild(target string) float64 {
	b := open(target, false)
	defer b.Close()
	return timed(func() { must(b.Store().Rebuild(ctx, replay.RebuildOptions{})) })
}

// measureHistory measures one history, and returns the time of its rebuild.
func measureHistory(file string, size int) float64 {
	path, finished := fresh("bus.db"), fresh("finished.db")
	check(command("agent-bus", "--db", path, "import", file).Run())
	connect := func() *sql.DB { return plain(path, "FULL") }
	with := func(use func(*sql.DB) float64) func() float64 {
		return func() float64 {
			db := connect()
			defer db.Close()
			return use(db)
		}
	}
	with(func(db *sql.DB) float64 {
		check(db.QueryRowContext(ctx, "SELECT count(*) FROM bus_row").Scan(&size))
		keepFinished(db, finished)
		return 0
	})()
	fmt.Printf("\n%d records\n", size)
	contenders := []contender{
		{"rebuild", func() float64 { return rebuild(path) }},
		{"floor", with(func(db *sql.DB) float64 { return floor(db, finished, false) })},
		{"raw copy", with(func(db *sql.DB) float64 { return floor(db, finished, true) })},
	}
	if wanted("baselines") && size != 100_000 { // which is there for the time per record
		contenders = append(contenders,
			contender{"A", with(func(db *sql.DB) float64 { return timed(func() { baselineA(db) }) })},
			contender{"B", with(func(db *sql.DB) float64 { return timed(func() { baselineB(db, false) }) })})
	}
	t := alternate(*runs, identical(connect, tableNames()...), contenders...)
	fmt.Printf("  rebuild   %7.3f s\n", t["rebuild"])
	for _, c := range contenders[1:] {
		if t[c.name] < t["rebuild"] {
			fmt.Printf("  %-8s  %7.3f s  the rebuild takes %.2f× its time\n", c.name, t[c.name], t["rebuild"]/t[c.name])
		} else {
			fmt.Printf("  %-8s  %7.3f s  the rebuild is %.2f× faster\n", c.name, t[c.name], t[c.name]/t["rebuild"])
		}
	}
	if largest := *history != "" || size == (*sizes)[len(*sizes)-1]; largest {
		if wanted("commands") {
			measureCommands(path, file)
		}
		if wanted("online") {
			measureOnline(path)
		}
	}
	return t["rebuild"]
}

// measureCommands times whole processes.
func measureCommands(path, file string) {
	var peaks [5]cost
	contenders := []contender{
		{"rebuild", watched(&peaks[0], "rebuild-projections", path)},
		{"compare", watched(&peaks[1], "replay-and-compare", path)},
		{"import", func() float64 { return watched(&peaks[2], "agent-bus", "--db", fresh("import.db"), "import", file)() }},
		{"export", watched(&peaks[3], "agent-bus", "--db", path, "export")},
		{"online", watched(&peaks[4], "rebuild-projections", path, "--online")},
	}
	t := alternate(*runs, nil, contenders...)
	for i, c := range contenders {
		fmt.Printf("  command: %-8s %7.3f s  %.2f× the rebuild, peak %d MiB\n", c.name, t[c.name], t[c.name]/t["rebuild"], peaks[i].peak)
	}
	if *history != "" {
		return
	}
	small := fresh("import.db")
	check(command("agent-bus", "--db", small, "import", generate(1000)).Run())
	inbox := func(db string) func() float64 {
		return process("agent-bus", "--db", db, "--as", "agent-07", "inbox", "--limit", "20")
	}
	t = alternate(101, nil, contender{"large", inbox(path)}, contender{"small", inbox(small)})
	fmt.Printf("  inbox --limit 20: %.1f ms here, %.1f ms at 1,000 records: %.2f×\n", t["large"]*1e3, t["small"]*1e3, t["large"]/t["small"])
}

func measureOnline(path string) {
	b := open(path, false)
	defer b.Close()
	reportLongestAppend("an online rebuild", b, process("rebuild-projections", path, "--online"), process("replay-and-compare", path))
}

// reportLongestAppend appends every 5 ms while another process works, and runs afterwards after each time.
func reportLongestAppend(what string, b *bus.Bus, work, afterwards func() float64) {
	send := func() {
		_, err := b.Send(ctx, bus.Message{From: "ann", To: "#channel-01", Text: body})
		if _, superseded := errors.AsType[*replay.StaleError](err); !superseded {
			check(err)
		}
	}
	var shares, waits, totals []float64
	for range *runs {
		var done atomic.Bool
		var total, longest float64
		go func() {
			total = work()
			done.Store(true)
		}()
		for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
			longest = max(longest, timed(send))
		}
		shares, waits, totals = append(shares, longest/total), append(waits, longest), append(totals, total)
		afterwards()
	}
	const format = "  %s %.2f s; the longest append took %.3f s: %.1f%%\n"
	fmt.Printf(format, what, quantile(totals, 0.5), quantile(waits, 0.5), 100*quantile(shares, 0.5))
}

// inSchema returns the URL of a new, empty schema.
func inSchema(url string) string {
	const name = "refold_bench"
	db := must(sql.Open("pgx", url))
	defer db.Close()
	must(db.ExecContext(ctx, "DROP SCHEMA IF EXISTS "+name+" CASCADE; CREATE SCHEMA "+name))
	return url + "&search_path=" + name
}

func measurePostgres() {
	url := os.Getenv("REFOLD_POSTGRES_URL")
	if url == "" {
		fmt.Println("\nPostgreSQL skipped: run under scripts/with-postgres")
		return
	}
	const size = 200_000
	target := inSchema(url)
	check(command("agent-bus", "--db", target, "import", generate(size)).Run())
	connect := func() *sql.DB { return must(sql.Open("pgx", target)) }
	db := connect()
	defer db.Close()
	settled := func(run func() float64) func() float64 {
		return func() float64 {
			must(db.ExecContext(ctx, "VACUUM ANALYZE"))
			return run()
		}
	}
	t := alternate(*runs, identical(connect, tableNames()...),
		contender{"rebuild", settled(func() float64 { return rebuild(target) })},
		contender{"B", settled(func() float64 { return timed(func() { baselineB(db, true) }) })})
	fmt.Printf("\nPostgreSQL, %d records\n  rebuild %.2f s, B %.2f s: %.1f× faster\n", size, t["rebuild"], t["B"], t["B"]/t["rebuild"])
	measureWriters(inSchema(url))
}
