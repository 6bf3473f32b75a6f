package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
)

func (a *app) initialiser() *cobra.Command {
	var hooks []string
	cmd := a.command(verb{
		use:     "init",
		short:   "Give a git repository one bus for all of its worktrees",
		example: "init --hooks claude,git",
		args:    cobra.NoArgs,
		needs:   writes | findsItsOwnBus,
	}, func(ctx context.Context, open opener, _ []string) error {
		repository, found := findRepository(".")
		if !found {
			return cli.Usage("this is not within a git worktree; go to one, or give each verb its bus with --db")
		}
		// A file of a submodule must not have two buses.
		for outer, found := repository.outer(); found; outer, found = outer.outer() {
			if strings.HasPrefix(repository.gitDir, outer.gitDir+string(filepath.Separator)) {
				repository = outer
			}
		}
		// Every file is read first, so that a bad one leaves all of them as they are.
		edits, err := planHooks(ctx, hooks)
		if err != nil {
			return err
		}
		if err := a.setUpBus(repository, open); err != nil {
			return err
		}
		for _, e := range edits {
			if err := e.write(); err != nil {
				return err
			}
			if e.warning != "" {
				a.Warn("hook_may_not_run", e.warning, map[string]any{"file": e.Path})
			}
		}
		if _, err := exec.LookPath("agent-bus"); err != nil && len(edits) > 0 {
			a.Warn("not_on_path", "the hooks run agent-bus, which is not on the PATH; put it there before you start an agent", nil)
		}
		return a.printSetUp(edits)
	})
	cmd.Flags().StringSliceVar(&hooks, "hooks", nil, "also install hooks for `NAME,...`: claude, gemini or git")
	complete(cmd, "hooks", "claude", "gemini", "git")
	return cmd
}

// setUpBus keeps the bus that the repository has, unless another is given.
func (a *app) setUpBus(repository gitRepository, open opener) error {
	was, err := repository.target()
	if err != nil {
		return err
	}
	a.db = cmp.Or(a.db, was, repository.defaultTarget())
	a.Database = a.db
	if _, err := open(); err != nil {
		return err
	}
	if !strings.Contains(a.db, "://") {
		a.db, err = filepath.Abs(a.db)
		if err != nil {
			return err
		}
	}
	if was == a.db {
		return nil
	}
	if was != "" {
		a.Warn("bus_changed", "the repository's bus was "+cli.HidePasswords(was)+", whose claims and mail no longer apply", nil)
	}
	return repository.setTarget(a.db)
}

func (a *app) printSetUp(edits []edit) error {
	target := cli.HidePasswords(a.db)
	if a.piped() {
		return cli.WriteJSON(cli.Stdout, struct {
			DB    string `json:"db"`
			Hooks []edit `json:"hooks"`
		}{target, append([]edit{}, edits...)})
	}
	out := cli.NewTable(cli.Stdout)
	out.Row("every worktree uses the bus " + target)
	for _, e := range edits {
		if len(e.Added) == 0 {
			out.Row("unchanged: " + e.Path)
		} else {
			out.Row(fmt.Sprintf("changed: %s now runs %s at %s", e.Path, hookCommand, strings.Join(e.Added, ", ")))
		}
	}
	if len(edits) > 0 {
		out.Row("run this again after you add a worktree, or commit the settings")
	}
	out.Row("start each agent with a name of its own in AGENT_BUS_AS; without one, the hooks do nothing")
	return out.Flush()
}
