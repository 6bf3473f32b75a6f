package cmd_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/dev/workload"
	"github.com/refold/refold/replay"
)

var ctx = context.Background()

type process struct {
	*exec.Cmd
	out, errs bytes.Buffer
}

func command(t *testing.T, name string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), filepath.Join(bin, name), args...)}
	p.Stdout, p.Stderr = &p.out, &p.errs
	return p
}

func (p *process) start() *process { return Must(p, p.Start()) }

func (p *process) code() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (p *process) expect(t *testing.T, code int) string {
	t.Helper()
	if p.Process == nil {
		p.start()
	}
	if got := p.code(); got != code {
		t.Fatalf("%s: exit code %d, want %d\n%s%s", p.Args[1:], got, code, &p.out, &p.errs)
	}
	return p.out.String()
}

func history(t *testing.T, n int) string {
	t.Helper()
	var text bytes.Buffer
	Check(t, workload.Write(&text, 3, n))
	path := filepath.Join(t.TempDir(), "history.jsonl")
	Check(t, os.WriteFile(path, text.Bytes(), 0o600))
	return path
}

func TestManyProcessesCreateOneBus(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var senders []*process
		for i := range 32 {
			senders = append(senders, command(t, "agent-bus", "--db", db.Target, "--as", fmt.Sprint("a", i), "send", "bob", "hello").start())
		}
		for _, p := range senders {
			p.expect(t, 0)
		}
		Equal(t, db.Rows("SELECT count(DISTINCT agent), max(seq) FROM sent_source"), []string{"32|32"})
		command(t, "replay-and-compare", db.Target).expect(t, 0)
	})
}

func TestARaceForAResourceHasOneWinner(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		for round := range 15 {
			var racers []*process
			for i := range 8 {
				racers = append(racers, command(t, "agent-bus", "--db", db.Target, "--json", "--as", fmt.Sprint("a", i), "claim", "prize").start())
			}
			var winners, told []string
			for i, p := range racers {
				var refusal struct{ Code, Holder string }
				if p.code() == 0 {
					winners = append(winners, fmt.Sprint("a", i))
				} else if json.Unmarshal(p.errs.Bytes(), &refusal) == nil && p.code() == 1 && refusal.Code == "conflict" {
					told = append(told, refusal.Holder)
				}
			}
			if len(winners) != 1 || !slices.Equal(told, slices.Repeat(winners, 7)) {
				t.Fatalf("round %d: winners %v; losers were told %v", round, winners, told)
			}
			command(t, "agent-bus", "--db", db.Target, "--as", winners[0], "release", "prize").expect(t, 0)
		}
	})
}

func TestWhileAnotherProcessHoldsTheLock(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		agent := func(args ...string) *process {
			return command(t, "agent-bus", append(args, "--db", db.Target, "--as", "coder")...)
		}
		agent("import", "../testdata/sample.jsonl").expect(t, 0)
		Check(t, db.Open(bus.Schema()).Write(ctx, func(*replay.Tx) error {
			for _, verb := range []string{"inbox", "wait", "log", "thread 4", "holders", "channels", "export"} {
				Equal(t, agent(strings.Fields(verb+" --timeout 5s")...).expect(t, 0) != "", true)
			}
			command(t, "replay-and-compare", db.Target).expect(t, 0)
			command(t, "rebuild-projections", db.Target, "--status").expect(t, 0)
			agent("send", "a", "b", "--timeout", "50ms").expect(t, 3)
			command(t, "rebuild-projections", db.Target, "--timeout", "0").expect(t, 3)

			for _, next := range []func() *process{
				func() *process { return agent("send", "a", "b", "--timeout", "1h") },
				func() *process { return agent("import", "../testdata/sample.jsonl", "--timeout", "1h") },
				func() *process { return agent("wait", "--after", "99") },
				func() *process { return agent("log", "--follow") },
				func() *process { p := agent("send", "a", "-"); Must(p.StdinPipe()); return p },
				func() *process { return command(t, "rebuild-projections", db.Target, "--timeout", "1h") },
				func() *process { return command(t, "rebuild-projections", db.Target, "--timeout", "1h", "--online") },
				func() *process { return command(t, "rebuild-projections", db.Target, "--follow") },
			} {
				interrupt(t, next)
			}
			return nil
		}))
		Equal(t, db.Rows("SELECT count(*) FROM bus_row"), []string{"13"})
	})
}

// interrupt expects 130. A signal that lands before the program has started to
// listen kills it instead, so then it tries again, later.
func interrupt(t *testing.T, next func() *process) {
	t.Helper()
	for delay := 100 * time.Millisecond; ; delay *= 2 {
		p := next().start()
		time.Sleep(delay)
		Check(t, p.Process.Signal(os.Interrupt))
		if p.code() != -1 {
			p.expect(t, 130)
			return
		}
	}
}

func TestAnInterruptedImportLeavesNothing(t *testing.T) {
	db := SQLite(t)
	p := command(t, "agent-bus", "--db", db.Target, "import", "-")
	input := Must(p.StdinPipe())
	p.start()
	Must(input.Write(Must(os.ReadFile(history(t, 5000))))) // which returns only once it is being read
	Check(t, p.Process.Signal(os.Interrupt))
	p.expect(t, 130)
	Equal(t, db.Rows("SELECT count(*) FROM bus_row"), []string{"0"})
}

// killAtRandom runs a process whole, to learn how long it takes, and then kills it
// at random points of that, with check after each.
func killAtRandom(t *testing.T, next func() *process, check func(*process)) {
	t.Helper()
	whole, start := next(), time.Now()
	whole.expect(t, 0)
	took := time.Since(start)
	check(whole)
	random, killed := rand.New(rand.NewPCG(1, 2)), 0
	for killed < 12 {
		p := next().start()
		time.Sleep(time.Duration(random.Int64N(int64(took))))
		if _ = p.Process.Kill(); p.code() == -1 {
			killed++
		}
		check(p)
	}
}

func sound(t *testing.T, db DB) {
	t.Helper()
	Equal(t, db.Rows("PRAGMA integrity_check"), []string{"ok"})
}

func TestKillingAnAppendLoop(t *testing.T) {
	t.Parallel()
	db := SQLite(t)
	command(t, "agent-bus", "--db", db.Target, "import", history(t, 200)).expect(t, 0)
	random := rand.New(rand.NewPCG(1, 2))
	for range 15 {
		p := exec.CommandContext(t.Context(), os.Args[0])
		p.Env = append(os.Environ(), "APPEND_FOR_EVER="+db.Target)
		acks := Must(p.StdoutPipe())
		Check(t, p.Start())
		var last string
		Must(fmt.Fscanln(acks, &last))
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		Check(t, p.Process.Kill())
		all := append([]string{last}, strings.Fields(string(Must(io.ReadAll(acks))))...)
		_ = p.Wait()
		Equal(t, db.Rows("SELECT seq FROM sent_source WHERE agent = 'ann' AND seq IN ("+strings.Join(all, ",")+") ORDER BY 1"), all)
		sound(t, db)
		command(t, "replay-and-compare", db.Target).expect(t, 0)
	}
}

func TestKillingAnImport(t *testing.T) {
	t.Parallel()
	file := history(t, 4000)
	var db DB
	killAtRandom(t, func() *process {
		db = SQLite(t)
		command(t, "agent-bus", "--db", db.Target, "import", os.DevNull).expect(t, 0)
		return command(t, "agent-bus", "--db", db.Target, "import", file)
	}, func(p *process) {
		if n := db.Rows("SELECT count(*) FROM bus_row")[0]; n != "4000" && (n != "0" || p.code() == 0) {
			t.Fatalf("%s records", n)
		}
		sound(t, db)
		command(t, "replay-and-compare", db.Target).expect(t, 0)
	})
}

func TestKillingARebuild(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{}, {"--online"}, {"--if-stale"}, {"--if-stale", "--online"}} {
		Each(t, func(t *testing.T, db DB) {
			args := append([]string{db.Target}, flags...)
			// With this many records, an upgrade on SQLite replaces its largest table and patches the rest.
			command(t, "agent-bus", "--db", db.Target, "import", history(t, 3500)).expect(t, 0)
			store := db.Open(bus.Schema(), replay.Options{OnStale: replay.LeaveStale})
			tables := slices.Collect(maps.Keys(db.Dump(store)))
			counts := "SELECT (SELECT count(*) FROM " + strings.Join(tables, "), (SELECT count(*) FROM ") + ")"
			fresh := db.Rows(counts)[0]
			old := strings.Repeat("0|", len(tables)-1) + "0"
			killAtRandom(t, func() *process {
				db.Exec("DELETE FROM " + strings.Join(tables, "; DELETE FROM "))
				if slices.Contains(flags, "--if-stale") {
					db.Exec("DELETE FROM refold_positions WHERE projection <> ''")
				}
				return command(t, "rebuild-projections", args...)
			}, func(p *process) {
				Check(t, store.Write(ctx, func(*replay.Tx) error { return nil })) // waits out its transaction
				if now := db.Rows(counts)[0]; now != fresh && (now != old || p.code() == 0) {
					t.Fatalf("tables are neither all old nor all new: %s", now)
				}
				if !db.Postgres {
					sound(t, db)
				}
			})
			command(t, "rebuild-projections", args...).expect(t, 0)
			Equal(t, db.Tables("refold_"), []string{"refold_catalog", "refold_format", "refold_positions"})
			Clean(t, store)
		})
	}
}

func TestComparisonsAndOnlineRebuildsUnderASteadyWriter(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		command(t, "agent-bus", "--db", db.Target, "import", history(t, 1000)).expect(t, 0)
		b := bus.New(db.Open(bus.Schema()))
		var stop atomic.Bool
		done := make(chan error)
		go func() {
			var err error
			for i := 0; err == nil && !stop.Load(); i++ {
				_, err = b.Send(ctx, bus.Message{From: "ann", To: "#channel-01", Type: bus.Alert})
				err = errors.Join(err, Err(b.Claim(ctx, bus.Claim{Agent: fmt.Sprint("a", i%3), Resources: []string{"r"}, Force: true})))
				time.Sleep(time.Millisecond)
			}
			done <- err
		}()
		heads := map[int64]bool{}
		for len(heads) < 6 {
			var result struct{ Head int64 }
			Check(t, json.Unmarshal([]byte(command(t, "replay-and-compare", db.Target, "--json").expect(t, 0)), &result))
			if heads[result.Head] = true; len(heads) == 3 {
				command(t, "rebuild-projections", db.Target, "--online").expect(t, 0)
			}
		}
		stop.Store(true)
		Check(t, <-done)
	})
}

func TestABackupIsReadAndLeftAsItWas(t *testing.T) {
	db := SQLite(t)
	command(t, "agent-bus", "--db", db.Target, "import", "../testdata/sample.jsonl").expect(t, 0)
	checkpointed := Must(os.ReadFile(db.Target))
	Must(bus.New(db.Open(bus.Schema())).Send(ctx, bus.Message{From: "ann", To: "bob"})) // only in the WAL
	withWAL := map[string][]byte{"": Must(os.ReadFile(db.Target)), "-wal": Must(os.ReadFile(db.Target + "-wal"))}
	for head, files := range map[int]map[string][]byte{14: {"": checkpointed}, 15: withWAL} {
		for _, mode := range []os.FileMode{0o777, 0o555} {
			dir, out := Must(os.MkdirTemp(bin, "")), Must(os.MkdirTemp(bin, ""))
			path := filepath.Join(dir, "backup.db")
			for suffix, content := range files {
				Check(t, errors.Join(os.WriteFile(path+suffix, content, 0o600), os.Chmod(path+suffix, mode&0o666)))
			}
			Check(t, errors.Join(os.Chmod(dir, mode), os.Chmod(out, 0o777)))
			for _, args := range [][]string{{"replay-and-compare"}, {"rebuild-projections", "--status"}, {"rebuild-projections", "--into", filepath.Join(out, "copy.db")}} {
				p := command(t, args[0], append(args[1:], path, "--json")...)
				p.Env = append(os.Environ(), "TMPDIR="+out)
				runAs(p, nobody)
				Equal(t, strings.Contains(p.expect(t, 0), fmt.Sprintf(`"head":%d,`, head)), true)
			}
			for suffix, content := range files {
				Equal(t, bytes.Equal(Must(os.ReadFile(path+suffix)), content), true)
			}
			Equal(t, len(Must(os.ReadDir(out))), 1)
			Check(t, os.Chmod(dir, 0o755))
		}
	}
}

func TestFollowingAnotherProgramAcrossKills(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"wal", "delete"} {
		db := SQLite(t)
		db.Exec("PRAGMA journal_mode = " + mode + `; CREATE TABLE emt_messages (stream_id TEXT DEFAULT 'c', message_data JSONB DEFAULT '{"quantity":1}',
message_type TEXT, global_position INTEGER PRIMARY KEY, created DATETIME DEFAULT CURRENT_TIMESTAMP); INSERT INTO emt_messages (message_type) VALUES ('CartOpened')`)
		add := func(n int) {
			db.Exec("INSERT INTO emt_messages (message_type) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT 'ItemAdded' FROM n", n)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			p := command(t, "carts", db.Target, "--follow").start()
			add(5000)
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			add(1)
			Check(t, p.Process.Kill())
			p.expect(t, -1)
		}
		p := command(t, "carts", db.Target, "--follow").start()
		for _, want := range []string{"50011", "50012"} {
			add(1)
			Eventually(t, "it catches up", func() bool { return command(t, "carts", db.Target, "--status").start().code() == 0 })
			Equal(t, db.Rows("SELECT items FROM cart_totals"), []string{want})
		}
		Check(t, p.Process.Signal(os.Interrupt))
		p.expect(t, 130)
	}
}

func TestOnATerminal(t *testing.T) {
	db := SQLite(t)
	shown := func(p *process, env ...string) string {
		p.Stdout, p.Stderr, p.Env = nil, nil, append([]string{"TERM=xterm"}, env...)
		terminal := Must(pty.Start(p.Cmd))
		defer terminal.Close()
		text, _ := io.ReadAll(terminal) // It ends with an error, on Linux.
		_ = p.Wait()
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	const nasty = "\x1b[2J\a\u009b\u202e\r\x7f"
	for _, args := range [][]string{{"send", "ann", nasty}, {"claim", nasty}, {"inbox"}, {"holders"}, {"log", "--json"}, {"export"}, {"holders", "--json"}, {"release", nasty + "x"}, {"log", "--" + nasty}} {
		text := shown(command(t, "agent-bus", append(args, "--db", db.Target, "--as", "ann")...), "NO_COLOR=1")
		if strings.ContainsAny(text, "\x1b\a\u009b\u202e\r\x7f") || !strings.Contains(text, "[2J") {
			t.Errorf("%q shows %q", args, text)
		}
	}
	Equal(t, strings.Contains(shown(command(t, "replay-and-compare", db.Target)), "\x1b[32mok"), true)
	Equal(t, strings.Contains(shown(command(t, "replay-and-compare", db.Target), "NO_COLOR=1"), "\x1b"), false)

	// An import that has stalled is long work.
	p := command(t, "agent-bus", "--db", db.Target, "import", "-")
	input := Must(p.StdinPipe())
	terminal, device, err := pty.Open()
	Check(t, err)
	defer terminal.Close()
	p.Stderr = device
	Check(t, errors.Join(p.Start(), device.Close(), Err(io.WriteString(input, "\n\n\n\n"))))
	Must(bufio.NewReader(terminal).ReadString('g')) // of "importing"
	Check(t, input.Close())
	p.expect(t, 0)
}
