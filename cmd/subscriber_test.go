package cmd_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

// subscribeForEver prints its process id and each seq. Its standard output is a file that all
// the subscribers append to.
func subscribeForEver(target string) {
	store := Must(replay.Open(ctx, target, bus.Schema(), replay.Options{Backend: postgres.Backend(), RelaxedSync: true}))
	panic(store.Subscribe(ctx, replay.Subscription{Name: "mail", Handle: func(_ context.Context, r capability.Record) error {
		_, err := fmt.Println(os.Getpid(), r.Seq)
		time.Sleep(time.Millisecond)
		return err
	}}))
}

func TestKillingTwoCompetingSubscribers(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, db DB) {
		const records = 500
		command(t, "agent-bus", "--db", db.Target, "import", history(t, records)).expect(t, 0)
		path := filepath.Join(t.TempDir(), "delivered")
		out := Must(os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
		defer out.Close()
		start := func() *exec.Cmd {
			p := exec.CommandContext(t.Context(), os.Args[0])
			p.Env = append(os.Environ(), "SUBSCRIBE_FOR_EVER="+db.Target)
			p.Stdout, p.Stderr = out, os.Stderr
			return Must(p, p.Start())
		}
		delivered := func() []string { return strings.Fields(string(Must(os.ReadFile(path)))) }
		subscribers := []*exec.Cmd{start(), start()}
		random := rand.New(rand.NewPCG(1, 2))
		for finished := false; !finished; {
			wanted := len(delivered()) + 2*random.IntN(30)
			Eventually(t, "a subscriber delivers", func() bool {
				fields := delivered()
				finished = len(fields) > 0 && fields[len(fields)-1] == strconv.Itoa(records)
				return len(fields) >= wanted || finished
			})
			victim := random.IntN(2)
			Check(t, subscribers[victim].Process.Kill())
			Refused(t, subscribers[victim].Wait(), "killed")
			subscribers[victim] = start()
		}

		// A record is repeated only by the process that takes over, and only the last one.
		fields := delivered()
		lastProcess, lastSeq, handovers := "", 0, 0
		for i := 0; i < len(fields); i += 2 {
			process, seq := fields[i], Must(strconv.Atoi(fields[i+1]))
			if seq != lastSeq+1 && (seq != lastSeq || process == lastProcess) {
				t.Fatalf("process %s gave record %d, after %s gave %d", process, seq, lastProcess, lastSeq)
			}
			if process != lastProcess {
				handovers++
			}
			lastProcess, lastSeq = process, seq
		}
		Equal(t, handovers > 3, true)
		Equal(t, strings.Contains(command(t, "rebuild-projections", db.Target, "--status").expect(t, 0), "\nmail "), true)
	})
}
