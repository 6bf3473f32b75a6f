// Command agent-bus is a message bus for coding agents: one short process for each
// call, any number at once.
package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

type app struct {
	cli.App
	db, agent, root string
	text            bool
	inheritsName    bool           // from the variable
	repository      *gitRepository // the one whose worktrees hold the resources, or nil
	initialised     bool           // the bus is that repository's, so it must exist
	bus             *bus.Bus       // once a verb has opened it
}

func main() {
	a := &app{}
	a.Explain = a.explain
	root := &cobra.Command{
		Use: "agent-bus",
		Long: "A message bus for coding agents: messages, channels, read marks and leased claims.\n" +
			"On a terminal it prints for people; with --json or into a pipe, one JSON object a line.\n\n" +
			"Exit codes: 0 done, 1 the answer is no, 2 could not do it, 3 locked, 130 interrupted.",
		Example: "  agent-bus init --hooks claude,git\n  agent-bus run bob -- claude\n  export AGENT_BUS_AS=ann\n  agent-bus join '#build'\n" +
			"  agent-bus send '#build' '@bob is CI green?' --type question\n  agent-bus claim src/a.go --ttl 10m\n  agent-bus inbox",
		RunE: func(*cobra.Command, []string) error { return cli.Usage("give a verb, such as send or inbox") },
	}
	// The variables are read later, so that --help never shows a password.
	flags := root.PersistentFlags()
	flags.StringVar(&a.db, "db", "", "a SQLite path or a postgres:// URL, in place of the repository's bus (or set AGENT_BUS_DB)")
	flags.StringVar(&a.agent, "as", "", "the `AGENT` to act for (or set AGENT_BUS_AS)")
	flags.StringVar(&a.root, "root", "", "treat resources as files under `DIR` (or set AGENT_BUS_ROOT)")
	flags.BoolVar(&a.text, "text", false, "print for people, even into a pipe")
	addVerbs := func(heading string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: heading, Title: heading + ":"})
		for _, v := range verbs {
			v.GroupID = heading
			root.AddCommand(v)
		}
	}
	cobra.EnableCommandSorting = false
	addVerbs("Set up", a.initialiser(), a.runner(), a.checker(), a.uninstaller(), a.hook())
	addVerbs("Share files", a.who(), a.claim(), a.release(), a.holders())
	addVerbs("Talk", a.send(), a.inbox(), a.wait(), a.read(), a.thread(), a.channels(),
		a.membership("join", "Join a channel", (*bus.Bus).Join), a.membership("leave", "Leave a channel", (*bus.Bus).Leave))
	addVerbs("Look after history", a.log(), a.importer(), a.exporter(), a.redact())
	a.Main(root)
}

// needs says what a verb does.
type needs int

const (
	writes needs = 1 << iota
	actsForAgent
	findsItsOwnBus
	existingBus // for a verb that writes, and has no use for a new one
)

// verb describes one of the command's verbs.
type verb struct {
	use, short, example string
	args                cobra.PositionalArgs
	needs               needs
}

// opener opens the bus. A verb calls it only once its input has been read.
type opener func() (*bus.Bus, error)

func (a *app) command(v verb, run func(ctx context.Context, open opener, args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: v.use, Short: v.short, Example: "  agent-bus " + v.example}
	cmd.Args = func(cmd *cobra.Command, given []string) error {
		if v.args(cmd, given) != nil {
			return fmt.Errorf("usage: agent-bus %s (got %d operands; quote text with spaces, and a '#channel')", v.use, len(given))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.locate(v.needs); err != nil {
			return err
		}
		defer a.close()
		open := func() (*bus.Bus, error) { return a.open(cmd.Context(), v.needs) }
		return run(cmd.Context(), open, args)
	}
	return cmd
}

func (a *app) open(ctx context.Context, need needs) (*bus.Bus, error) {
	readOnly := need&writes == 0
	options := replay.Options{Backend: postgres.Backend(), ReadOnly: readOnly, Create: replay.CreateInEmpty, Timeout: a.Timeout()}
	if need&existingBus != 0 || a.initialised {
		options.Create = replay.CreateNever
	}
	b, err := bus.Open(ctx, a.db, options)
	if a.initialised && errors.Is(err, replay.ErrNotFound) {
		return nil, fmt.Errorf("%w, or run agent-bus init to start a new bus", err)
	}
	if err != nil {
		return nil, err
	}
	a.bus = b
	if readOnly {
		return b, b.Store().Read(ctx, a.mentionSkipped)
	}
	return b, nil
}

func (a *app) close() {
	if a.bus != nil {
		_ = a.bus.Close()
	}
}

// mentionSkipped says on standard error that a read will leave some records out.
func (a *app) mentionSkipped(s *replay.Snapshot) error {
	skipped := s.Skipped()
	if len(skipped) == 0 {
		return nil
	}
	if a.JSON {
		return cli.WriteJSON(cli.Stderr, map[string][]int64{"skipped": skipped})
	}
	fmt.Fprintln(cli.Stderr, "agent-bus: passing over skipped records:", cli.BriefSeqs(skipped))
	return nil
}

func parseSeq(text string) (int64, error) {
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, cli.Usage("%q is not a seq", text)
	}
	return seq, nil
}

func complete(cmd *cobra.Command, flag string, choices ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
