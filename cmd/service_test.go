package cmd_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	service "github.com/refold/refold/internal/dev/tally"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

// raceForEver has some goroutines run commands, each of which notes in its record the count that it decided on.
func raceForEver(target string) {
	store := Must(replay.Open(ctx, target, service.Schema(false), replay.Options{Backend: postgres.Backend(), RelaxedSync: true}))
	race := func(entity string) {
		for {
			since := capability.Query{Where: []capability.Match{service.MentionOf.Where(typedtable.Eq("entity", entity))}}
			var seen service.Total
			Must(0, store.Read(ctx, func(s *replay.Snapshot) (err error) {
				seen, _, err = service.Totals.Get(s, entity)
				since.After = s.Head()
				return err
			}))
			seq, err := store.AppendUnless(ctx, []capability.Query{since}, service.Record(entity, fmt.Sprint(seen.Records)))
			if !errors.Is(err, replay.ErrConflict) {
				fmt.Println(Must(seq, err))
			}
		}
	}
	for i := range 11 {
		go race(fmt.Sprint(i % 4))
	}
	race("0")
}

// lockedBuffer is the output of a process that is still running.
type lockedBuffer struct {
	mutex sync.Mutex
	bytes bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.Write(p)
}

// seqs returns the number on each line that starts with a prefix.
func (b *lockedBuffer) seqs(prefix string) (seqs []int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for line := range strings.Lines(b.bytes.String()) {
		if number, has := strings.CutPrefix(line, prefix); has && strings.HasSuffix(line, "\n") {
			seqs = append(seqs, Must(strconv.Atoi(strings.TrimSpace(number))))
		}
	}
	return seqs
}

func TestRacersInTwoProcessesNeverBothWin(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(service.Schema(false))
		var wins []int
		for range 3 {
			var racers [2]*exec.Cmd
			var outputs [2]lockedBuffer
			for i := range racers {
				racers[i] = exec.CommandContext(t.Context(), os.Args[0])
				racers[i].Env = append(os.Environ(), "RACE_FOR_EVER="+db.Target)
				racers[i].Stdout, racers[i].Stderr = &outputs[i], os.Stderr
				Check(t, racers[i].Start())
			}
			Eventually(t, "both have won often", func() bool { return len(outputs[0].seqs("")) > 40 && len(outputs[1].seqs("")) > 40 })
			for i, racer := range racers {
				Check(t, racer.Process.Kill())
				Refused(t, racer.Wait(), "killed")
				wins = append(wins, outputs[i].seqs("")...)
			}
		}
		slices.Sort(wins)
		Equal(t, len(slices.Compact(slices.Clone(wins))), len(wins))
		Equal(t, int64(slices.Max(wins)) <= Must(store.Status(ctx)).Head, true)
		const decidedOnOldRows = `SELECT seq FROM (SELECT seq, note, row_number() OVER (PARTITION BY entity ORDER BY seq) - 1 AS before
			FROM tally_mention) m WHERE note <> CAST(before AS text)`
		Equal(t, db.Rows(decidedOnOldRows), nil)
		Clean(t, store)
	})
}

// buildOnSecondRelease builds the tally service on that release's source, which it takes from git.
func buildOnSecondRelease(t *testing.T) string {
	t.Helper()
	source := t.TempDir()
	archive, err := exec.CommandContext(t.Context(), "git", "-C", "..", "archive", "5b6c2ac").Output()
	if err != nil {
		t.Skip("this test needs the project's git history")
	}
	unpack := exec.CommandContext(t.Context(), "tar", "-x", "-C", source)
	unpack.Stdin = bytes.NewReader(archive)
	Check(t, unpack.Run())
	Check(t, os.CopyFS(filepath.Join(source, "internal/dev/tally"), os.DirFS("../internal/dev/tally")))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", source, "./internal/dev/tally/tally-worker").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(source, "tally-worker")
}

func TestTheSecondReleaseServesBesideThisBuild(t *testing.T) {
	t.Parallel()
	programs := [2]string{buildOnSecondRelease(t), filepath.Join(bin, "tally-worker")}
	Each(t, func(t *testing.T, db DB) {
		var workers [2]*exec.Cmd
		var outputs [2]lockedBuffer
		start := func(i int) {
			workers[i] = exec.CommandContext(t.Context(), programs[i], "serve", db.Target)
			workers[i].Stdout, workers[i].Stderr = &outputs[i], os.Stderr
			Check(t, workers[i].Start())
		}
		stop := func(i int) {
			Check(t, workers[i].Process.Signal(os.Interrupt))
			Check(t, workers[i].Wait())
		}
		await := func(i int, did string) {
			before := len(outputs[i].seqs(did))
			Eventually(t, programs[i]+" has "+did, func() bool { return len(outputs[i].seqs(did)) > before+60 })
		}
		start(0)
		for _, subscriber := range []int{0, 1, 0} { // Each stop hands the subscription to the other.
			await(subscriber, "delivered")
			start(1 - subscriber)
			await(1-subscriber, "appended")
			await(subscriber, "appended")
			stop(subscriber)
		}
		await(1, "delivered")
		stop(1)

		store := db.Open(service.Schema(true))
		Check(t, store.CatchUp(ctx))
		Clean(t, store)
		status := Must(store.Status(ctx))
		for did, last := range map[string]int64{"appended": status.Head, "delivered": status.Subscriptions[0].Position} {
			seqs := slices.Sorted(slices.Values(append(outputs[0].seqs(did), outputs[1].seqs(did)...)))
			Equal(t, []int{len(seqs), len(slices.Compact(slices.Clone(seqs))), seqs[len(seqs)-1]}, []int{int(last), int(last), int(last)})
		}
	})
}

func TestPassingOverAndRetryingByCommand(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	command(t, "agent-bus", "--db", db.Target, "import", history(t, 5)).expect(t, 0)
	store := db.Open(bus.Schema())
	mail := replay.Subscription{Name: "mail", Query: capability.Query{Through: 5}, Handle: func(_ context.Context, r capability.Record) error {
		if r.Seq == 3 {
			return errors.New("no \x1b[2J address")
		}
		return nil
	}}
	ended := make(chan error)
	go func() { ended <- store.Subscribe(ctx, mail) }()
	Eventually(t, "it fails", func() bool { return command(t, "rebuild-projections", db.Target, "--status").start().code() == 1 })
	run := func(code int, args ...string) string {
		return command(t, "rebuild-projections", append(args, db.Target)...).expect(t, code)
	}
	Equal(t, run(0, "--pass-over", "mail"), "subscription mail will pass over record 3\n")
	Check(t, <-ended)
	status := run(0, "--status")
	Equal(t, strings.Contains(status, "subscription mail passes over record 3") && strings.Contains(status, "address"), true)
	Equal(t, strings.Contains(status, "\x1b"), false)
	run(2, "--retry", "mail", "--records", "4")
	run(2, "--records", "3")
	Equal(t, run(0, "--retry", "mail", "--json"), `{"subscription":"mail","records":[3]}`+"\n")
}
