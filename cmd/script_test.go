// Package cmd_test runs the real commands, as real processes.
package cmd_test

import (
	"encoding/xml"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

var bin string

func TestMain(m *testing.M) {
	if target := os.Getenv("APPEND_FOR_EVER"); target != "" {
		appendForEver(target)
	}
	if target := os.Getenv("SUBSCRIBE_FOR_EVER"); target != "" {
		subscribeForEver(target)
	}
	if target := os.Getenv("RACE_FOR_EVER"); target != "" {
		raceForEver(target)
	}
	if build := os.Getenv("TALLY_BUILD"); build != "" {
		becomeTally(build)
	}
	// Under nohup the commands would inherit an ignored SIGHUP, and outlive the test that sends it. A caught signal is not inherited.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	bin = Must(os.MkdirTemp("", "refold-bin"))
	defer os.RemoveAll(bin)
	if err := os.Chmod(bin, 0o755); err != nil { // One test runs as another user.
		log.Panic(err)
	}
	if err := Build(bin, "cmd/...", "replay/examples/carts", "replay/examples/ledger/cmd/...", "internal/dev/tally/tally-worker"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// appendForEver acknowledges each append on standard output.
func appendForEver(target string) {
	b := Must(bus.Open(ctx, target, replay.Options{}))
	for {
		fmt.Println(Must(b.Send(ctx, bus.Message{From: "ann", To: "#channel-01", Text: "hello", Type: bus.Question})).Seq)
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("SAMPLE", Must(filepath.Abs("../testdata/sample.jsonl")))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE COMMAND...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if err, failed := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); failed {
					code = err.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
			// sql FILE STATEMENTS, or query FILE SELECT
			"sql": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(DB{Target: ts.MkAbs(args[0])}.TryExec(args[1]))
			},
			"query": func(ts *testscript.TestScript, _ bool, args []string) {
				db := SQLite(t)
				db.Target = ts.MkAbs(args[0])
				fmt.Fprintln(ts.Stdout(), strings.Join(db.Rows(args[1]), "\n"))
			},
			"truncate": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.Truncate(ts.MkAbs(args[0]), Must(strconv.ParseInt(args[1], 10, 64))))
			},
			// junit FILE prints each case of a report that parses.
			"junit": func(ts *testscript.TestScript, _ bool, args []string) {
				var report struct {
					Cases []struct {
						Name    string `xml:"name,attr"`
						Failure string `xml:"failure"`
						Error   string `xml:"error"`
					} `xml:"testsuite>testcase"`
				}
				ts.Check(xml.Unmarshal([]byte(ts.ReadFile(args[0])), &report))
				for _, c := range report.Cases {
					fmt.Fprintf(ts.Stdout(), "%s: %s%s\n", c.Name, c.Failure, c.Error)
				}
			},
		},
	})
}
