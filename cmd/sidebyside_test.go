package cmd_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaycli"
	"github.com/refold/refold/typedtable"
)

// The tally is a service with two builds, which the test binary can become. The later one
// retypes a column, and renames the projection.
type tally[N any] struct {
	ID    int64 `db:"id,key"`
	Total N     `db:"total"`
}

var ticked = capability.NewKind("ticked")

// runTally runs a verb of one build. show and read convert between a total and its column.
func runTally[N any](name string, show func(int64) N, read func(N) int64) {
	tallies := typedtable.New[int64, tally[N]]("tallies")
	counter := projection.New(name, projection.Stamp{}, func(p *projection.Plan) {
		state := projection.Keep(p, tallies)
		p.On(ticked, func(capability.Header) error {
			was, _ := state.Get(1)
			state.Put(tally[N]{1, show(read(was.Total) + 1)})
			return nil
		})
	})
	schema := replay.Schema{Name: "tally", Kinds: []*capability.Kind{ticked}, Projections: []*projection.Projection{counter}}
	verb := os.Args[1]
	os.Args = append([]string{"tally"}, os.Args[2:]...)
	switch verb {
	case "rebuild":
		replaycli.Rebuild(schema, replaycli.Options{Backend: postgres.Backend()})
	case "compare":
		replaycli.Compare(schema, replaycli.Options{Backend: postgres.Backend()})
	}

	options := replay.Options{Backend: postgres.Backend(), SideBySide: true, OnStale: replay.RebuildStaleOnline, RelaxedSync: true}
	store := Must(replay.Open(ctx, os.Args[1], schema, options))
	mustCount := func(from typedtable.Reader, least int64) error {
		row, _, err := tallies.Get(from, 1)
		if err == nil && read(row.Total) < least {
			return fmt.Errorf("the total is %v, and should be at least %d", row.Total, least)
		}
		return err
	}
	var acknowledged atomic.Int64
	go func() {
		for {
			least := acknowledged.Load()
			Must(0, store.Read(ctx, func(s *replay.Snapshot) error { return mustCount(s, least) }))
		}
	}()
	// It ticks once for each line of input, having checked that it has counted every record.
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var seq int64
		Must(0, store.Write(ctx, func(tx *replay.Tx) error {
			seq = Must(tx.Append(ticked.New()))
			return mustCount(tx, seq)
		}))
		acknowledged.Store(seq)
		fmt.Println(seq)
	}
	os.Exit(0)
}

func becomeTally(build string) {
	if build == "old" {
		runTally("counter", func(n int64) int64 { return n }, func(n int64) int64 { return n })
	}
	runTally("totals", func(n int64) string { return strconv.FormatInt(n, 10) }, func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	})
}

func tallyCommand(t *testing.T, build string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	p.Env = append(os.Environ(), "TALLY_BUILD="+build)
	p.Stdout, p.Stderr = &p.out, &p.errs
	return p
}

// ticking starts a service that ticks without pause. It returns how many ticks it has made, and
// a function that stops it and expects that nothing was refused.
func ticking(t *testing.T, build string, db DB) (ticks *atomic.Int64, stop func()) {
	p := tallyCommand(t, build, "serve", db.Target)
	p.Stdout = nil
	in, out := Must(p.StdinPipe()), bufio.NewScanner(Must(p.StdoutPipe()))
	p.start()
	ticks = new(atomic.Int64)
	var stopping atomic.Bool
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer in.Close()
		for !stopping.Load() && Err(io.WriteString(in, "\n")) == nil && out.Scan() {
			ticks.Add(1)
		}
		ticks.Add(1 << 40) // No one must wait for a service that has failed.
	}()
	return ticks, func() {
		stopping.Store(true)
		<-stopped
		p.expect(t, 0)
	}
}

func TestTwoBuildsRunSideBySide(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		awaitTicks := func(ticks *atomic.Int64) {
			from := ticks.Load()
			Eventually(t, "it ticks", func() bool { return ticks.Load() >= min(from+20, 1<<40) })
		}
		oldTicks, stopOld := ticking(t, "old", db)
		awaitTicks(oldTicks)
		newTicks, stopNew := ticking(t, "new", db)
		awaitTicks(newTicks)
		awaitTicks(oldTicks)
		stopOld()
		oldTicks, stopOld = ticking(t, "old", db)
		awaitTicks(oldTicks)
		for _, build := range []string{"old", "new"} {
			tallyCommand(t, build, "compare", db.Target).expect(t, 0)
		}
		stopOld()
		awaitTicks(newTicks)
		stopNew()

		kept := db.Tables("refold_kept")[0]
		Equal(t, strings.Contains(tallyCommand(t, "old", "rebuild", db.Target, "--status").expect(t, 1), "works in "+kept), true)
		db.Exec("DELETE FROM " + kept)
		Equal(t, strings.Contains(tallyCommand(t, "old", "compare", db.Target).expect(t, 1), "--side-by-side --only counter"), true)
		status := tallyCommand(t, "new", "rebuild", db.Target, "--status").expect(t, 0)
		Equal(t, strings.Contains(status, "--drop removes "+kept), true)
		tallyCommand(t, "new", "rebuild", db.Target, "--drop", regexp.MustCompile(`counter@\w+`).FindString(status)).expect(t, 0)
		Equal(t, db.Tables("refold_kept"), nil)
	})
}

func TestKillingASideBySideUpgrade(t *testing.T) {
	t.Parallel()
	for _, online := range []string{"--online=false", "--online"} {
		Each(t, func(t *testing.T, first DB) {
			var db DB
			tick := func(n int) {
				p := tallyCommand(t, "old", "serve", db.Target)
				p.Stdin = strings.NewReader(strings.Repeat("\n", n))
				p.expect(t, 0)
			}
			killAtRandom(t, func() *process {
				db = first.Another()
				tick(3)
				return tallyCommand(t, "new", "rebuild", db.Target, "--if-stale", "--side-by-side", online)
			}, func(*process) {
				tallyCommand(t, "old", "compare", db.Target).expect(t, 0)
				tick(1)
			})
		})
	}
}
