//go:build unix

package cmd_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/refold/refold/internal/backend"
	. "github.com/refold/refold/internal/dev/dbtest"
)

const daemon, nobody = 1, 65534

// runAs has a process run as another user if this one is root, whom no file refuses.
func runAs(p *process, user uint32) {
	if os.Geteuid() == 0 {
		p.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	}
}

func TestAnotherUsersReaderSeesChangesAndLeavesNothing(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run commands as two users")
	}
	for _, mode := range []os.FileMode{0o777, 0o755} {
		dir := Must(os.MkdirTemp("", "refold-users"))
		defer os.RemoveAll(dir)
		Check(t, os.Chmod(dir, mode))
		Check(t, os.Chown(dir, daemon, daemon))
		path := filepath.Join(dir, "bus.db")
		as := func(user uint32, name string, args ...string) *process {
			p := command(t, name, args...)
			runAs(p, user)
			return p
		}
		send := func(text string) {
			as(daemon, "agent-bus", "--db", path, "--as", "ann", "send", "bob", text).expect(t, 0)
		}
		send("first")
		as(nobody, "replay-and-compare", path).expect(t, 0)
		as(nobody, "agent-bus", "--db", path, "--as", "eve", "send", "bob", "no").expect(t, 2)
		Equal(t, Must(filepath.Glob(path+"*")), []string{path})

		follower := as(nobody, "agent-bus", "--db", path, "log", "--follow", "--limit", "4")
		follower.Stdout = nil
		lines := bufio.NewScanner(Must(follower.StdoutPipe()))
		follower.start()
		Equal(t, lines.Scan(), true)
		for i := range 3 {
			send(fmt.Sprint("later ", i))
			Equal(t, lines.Scan() && strings.Contains(lines.Text(), fmt.Sprint("later ", i)), true)
			as(nobody, "replay-and-compare", path).expect(t, 0)
		}
		follower.expect(t, 0)
		send("last")
		Equal(t, Must(filepath.Glob(path+"*")), []string{path})
	}
}

func TestACopyWithTooLittleRoomLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	path, whole, short := filepath.Join(dir, "bus.db"), filepath.Join(dir, "whole.db"), filepath.Join(dir, "short.db")
	command(t, "agent-bus", "--db", path, "import", history(t, 3000)).expect(t, 0)
	command(t, "rebuild-projections", path, "--into", whole).expect(t, 0)
	for _, lackingKiB := range []int64{40, 200, 2000} {
		p := command(t, "rebuild-projections", path, "--into", short)
		limit := fmt.Sprintf(`ulimit -f %d; exec "$@"`, Must(os.Stat(whole)).Size()>>10-lackingKiB)
		p.Path, p.Args = Must(exec.LookPath("bash")), append([]string{"bash", "-c", limit, "bash"}, p.Args...)
		p.expect(t, 2)
		Equal(t, Must(filepath.Glob(short+"*")), nil)
	}
}

func TestACommitStandsWhenItsResultCannotBePrinted(t *testing.T) {
	path := SQLite(t).Target
	for says, args := range map[string][]string{
		"was committed, and stands":          {"agent-bus", "--db", path + "2", "--as", "ann", "claim", "x"},
		"import of 13 records was committed": {"agent-bus", "--db", path + "3", "import", "../testdata/sample.jsonl"},
		"rebuild through record 14":          {"rebuild-projections", path},
	} {
		if args[0] != "agent-bus" {
			command(t, "agent-bus", "--db", path, "import", "../testdata/sample.jsonl").expect(t, 0)
		}
		reader, writer, err := os.Pipe()
		Check(t, errors.Join(err, reader.Close()))
		p := command(t, args[0], args[1:]...)
		p.Stdout = writer
		p.expect(t, 0)
		Refused(t, errors.New(p.errs.String()), says, "could not be printed")
		Check(t, writer.Close())
	}
}

func TestOneSignalEndsACommandWhoseReaderHasStalled(t *testing.T) {
	path := SQLite(t).Target
	command(t, "agent-bus", "--db", path, "import", history(t, 2000)).expect(t, 0)
	for _, verb := range []string{"export", "log"} {
		reader, writer, err := os.Pipe()
		Check(t, err)
		p := command(t, "agent-bus", "--db", path, verb)
		p.Stdout, p.Stderr = writer, writer
		p.start()
		Must(reader.Read(make([]byte, 1)))
		time.Sleep(100 * time.Millisecond) // This lets the pipe fill.
		Check(t, p.Process.Signal(syscall.SIGTERM))
		watchdog := time.AfterFunc(30*time.Second, func() { _ = p.Process.Kill() })
		p.expect(t, 130)
		watchdog.Stop()
		Check(t, errors.Join(reader.Close(), writer.Close()))
	}
}

func TestAdviceWorksWhenItIsPasted(t *testing.T) {
	advised := regexp.MustCompile(`(?m)(?:to repair:|run|out:|one:) (rebuild-projections .*)$`)
	for damage, reporter := range map[string][]string{
		"DELETE FROM held_resources":                                    {"replay-and-compare"},
		"DELETE FROM refold_positions":                                  {"replay-and-compare"},
		"DROP TABLE refold_positions":                                   {"replay-and-compare"},
		"UPDATE refold_positions SET seq = 99":                          {"replay-and-compare"},
		"INSERT INTO bus_content VALUES (15, 'x')":                      {"replay-and-compare"},
		"DROP TABLE read_cursors":                                       {"agent-bus", "inbox", "--as", "coder", "--db"},
		"DROP TRIGGER " + backend.ObjectName("bus_row", "no", "delete"): {"replay-and-compare"},
		"INSERT INTO bus_row VALUES (15, 'release', 0); INSERT INTO bus_authored VALUES (15, 'x')": {"replay-and-compare"},
	} {
		names := []string{"-it's\ta \u202e\\.db", "caf\xe9\n.db"}
		if runtime.GOOS != "linux" {
			names = names[:1] // Other systems may want UTF-8.
		}
		for _, name := range names {
			db := SQLite(t)
			dir := filepath.Dir(db.Target)
			db.Target = filepath.Join(dir, name)
			command(t, "agent-bus", "--db", db.Target, "import", "../testdata/sample.jsonl").expect(t, 0)
			db.Exec(damage)
			p := command(t, reporter[0], append(reporter[1:], "./"+name)...)
			p.Dir = dir
			Equal(t, p.start().code() != 0, true)
			line := advised.FindStringSubmatch(p.out.String() + p.errs.String())
			if line == nil {
				t.Fatalf("%s: no advice in\n%s%s", damage, &p.out, &p.errs)
			}
			shell := exec.Command("bash", "-c", line[1])
			shell.Dir, shell.Env = dir, []string{"PATH=" + bin}
			if out, err := shell.CombinedOutput(); err != nil {
				t.Fatalf("%s: %s: %v\n%s", damage, line[1], err, out)
			}
			command(t, "replay-and-compare", db.Target).expect(t, 0)
			command(t, "agent-bus", "--db", db.Target, "--as", "ann", "send", "bob", "hello").expect(t, 0)
			command(t, "replay-and-compare", db.Target).expect(t, 0)
		}
	}
}
