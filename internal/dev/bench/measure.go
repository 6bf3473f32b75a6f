package main

import (
	"database/sql"
	"fmt"
	"hash/maphash"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

func timed(fn func()) float64 {
	start := time.Now()
	fn()
	return time.Since(start).Seconds()
}

func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[min(len(samples)-1, int(q*float64(len(samples))))]
}

// contender does its work once, and returns the seconds that count.
type contender struct {
	name string
	run  func() float64
}

// alternate runs contenders in turn, with verify after each, and returns their medians.
func alternate(rounds int, verify func(name string), contenders ...contender) map[string]float64 {
	samples, medians := map[string][]float64{}, map[string]float64{}
	for round := range rounds {
		for _, c := range contenders {
			runtime.GC()
			samples[c.name] = append(samples[c.name], c.run())
			if verify != nil && round == 0 {
				verify(c.name)
			}
		}
	}
	for name, times := range samples {
		medians[name] = quantile(times, 0.5)
	}
	return medians
}

var seed = maphash.MakeSeed()

// digest sums the hashes of every row of some tables.
func digest(db *sql.DB, tables ...string) (sum uint64) {
	for _, table := range tables {
		rows := must(db.QueryContext(ctx, "SELECT * FROM "+table))
		cells := make([]sql.RawBytes, len(must(rows.Columns())))
		targets := make([]any, len(cells))
		for i := range cells {
			targets[i] = &cells[i]
		}
		for rows.Next() {
			check(rows.Scan(targets...))
			line := []byte(table)
			for _, cell := range cells {
				line = append(append(line, 0), cell...)
			}
			sum += maphash.Bytes(seed, line)
		}
		check(rows.Err())
	}
	return sum
}

// identical returns a verify that insists on the tables as they are now.
func identical(open func() *sql.DB, tables ...string) func(string) {
	now := func() uint64 {
		db := open()
		defer db.Close()
		return digest(db, tables...)
	}
	want := now()
	return func(name string) {
		if now() != want {
			log.Panicf("%s produced different tables", name)
		}
	}
}

func command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(*dir, name), args...)
	cmd.Stderr = os.Stderr
	return cmd
}

func process(name string, args ...string) func() float64 {
	return func() float64 { return timed(func() { check(command(name, args...).Run()) }) }
}

// cost is the most memory that a process held, and all that it wrote to any file, in MiB.
type cost struct{ peak, written int }

// peak runs a command and prints its cost. It is a small process of its own, because a child's peak
// starts at its parent's.
func peak(args []string) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	check(cmd.Run())
	// Linux adds a child's counts to its parent's. Elsewhere nothing is counted.
	var read, written int
	counts, _ := os.ReadFile("/proc/self/io")
	_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written)
	fmt.Println(peakMiB(cmd.ProcessState), written>>20)
}

// watched is process, which also keeps the highest cost.
func watched(most *cost, name string, args ...string) func() float64 {
	return func() float64 {
		return timed(func() {
			out := must(command("bench", append([]string{"peak", filepath.Join(*dir, name)}, args...)...).Output())
			var now cost
			must(fmt.Sscan(string(out), &now.peak, &now.written))
			*most = cost{max(most.peak, now.peak), max(most.written, now.written)}
		})
	}
}
