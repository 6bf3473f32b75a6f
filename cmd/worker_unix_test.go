//go:build unix

package cmd_test

import (
	"bufio"
	"io"
	"syscall"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

func TestNoProcessOfAWorkerOutlivesTheCommand(t *testing.T) {
	t.Parallel()
	Needs(t, "timeout")
	db := Stored(t, "../testdata/carts.sqlite3.gz")
	for _, c := range []struct {
		worker string
		signal syscall.Signal
		code   int
	}{
		{"wait", syscall.SIGINT, 130}, {"wait", syscall.SIGTERM, 130}, {"wait", syscall.SIGKILL, -1}, {"echo rubbish; wait", 0, 2}, {"exit 1", 0, 2},
	} {
		const children = "trap '' INT TERM HUP PIPE; (sleep 3600 &); timeout 3600 sh -c 'echo; sleep 3600' | { read -r _; } & "
		worker := children + "sleep 0.1; echo started >&2; " + c.worker
		p := command(t, "replay-and-compare", db.Target, "--schema", "../testdata/carts-worker.star", "--worker", worker)
		p.Stderr = nil
		stderr := bufio.NewReader(Must(p.StderrPipe()))
		p.start()
		Equal(t, Must(stderr.ReadString('\n')), "started\n")
		Check(t, p.Process.Signal(c.signal))
		Must(io.ReadAll(stderr)) // Each of the worker's processes holds it open.
		Equal(t, p.code(), c.code)
	}
}
