package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay"
)

// measureTeam times what a team of agents does all day, on a small bus and on a large one.
func measureTeam(records int) {
	fmt.Println("\nclaims in one process, with 10,000 held paths against 10")
	few, many := busWithHeldPaths(10), busWithHeldPaths(10_000)
	for _, resource := range []string{"src/pkg00/new.go", "docs/**", "src/pkg00/*.md", "*.md", "**/*.md"} {
		claim := func(b *bus.Bus) func() float64 {
			return func() float64 {
				defer func() { must(b.Release(ctx, bus.Release{Agent: "ann", Resources: []string{resource}})) }()
				return timed(func() { must(b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{resource}, TTL: time.Hour})) })
			}
		}
		printGrowth(resource, 300, claim(few), claim(many))
	}
	check(few.Close())
	check(many.Close())

	fmt.Printf("commands as processes, at %d records against 1,000\n", records)
	small, large := generatedBus(1000), generatedBus(records)
	for _, verb := range []string{"who", "log --tail 20"} {
		on := func(db string) func() float64 {
			return process("agent-bus", append(strings.Fields(verb), "--db", db)...)
		}
		printGrowth(verb, 41, on(small), on(large))
	}

	hook := func(name string) func() float64 {
		return func() float64 {
			cmd := command("agent-bus", "hook", "--db", large, "--root", *dir, "--as", "ann")
			const event = `{"hook_event_name":%q,"cwd":%q,"tool_name":"Edit","tool_input":{"file_path":"a"}}`
			cmd.Stdin = strings.NewReader(fmt.Sprintf(event, name, *dir))
			cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(*dir, "cache"))
			return timed(func() { check(cmd.Run()) })
		}
	}
	send := process("agent-bus", "--db", large, "--as", "ann", "send", "agent-00", "hi")
	times := alternate(101, nil, contender{"before", hook("PreToolUse")}, contender{"after", hook("PostToolUse")}, contender{"send", send})
	fmt.Printf("  a hook before an edit: %.1f ms, %.2f× a send\n", 1000*times["before"], times["before"]/times["send"])
	fmt.Printf("  a hook after a tool call: %.1f ms, %.2f× the one before an edit\n", 1000*times["after"], times["after"]/times["before"])
}

func printGrowth(name string, rounds int, small, large func() float64) {
	times := alternate(rounds, nil, contender{"small", small}, contender{"large", large})
	fmt.Printf("  %-18s %6.2f ms  %.2f×\n", name, 1000*times["large"], times["large"]/times["small"])
}

func busWithHeldPaths(n int) *bus.Bus {
	b := must(bus.Open(ctx, fresh(fmt.Sprintf("held-%d.db", n)), replay.Options{}))
	var paths []string
	for i := range n {
		paths = append(paths, fmt.Sprintf("src/pkg%02d/file%04d.go", i%100, i))
	}
	for some := range slices.Chunk(paths, 32) {
		must(b.Claim(ctx, bus.Claim{Agent: "bob", Resources: some}))
	}
	return b
}

func generatedBus(records int) string {
	db, file := fresh(fmt.Sprintf("team-%d.db", records)), generate(records)
	check(command("agent-bus", "--db", db, "import", file).Run())
	check(os.Remove(file))
	return db
}
