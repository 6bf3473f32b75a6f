package main

import (
	"cmp"
	"context"
	"fmt"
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
		repository, err := outermostRepository()
		if err != nil {
			return err
		}
		// Every file is read first, so that a bad one leaves all of them as they are.
		edits, err := installing.planAll(ctx, hooks)
		if err != nil {
			return err
		}
		if err := a.setUpBus(repository, open); err != nil {
			return err
		}
		if err := a.apply(edits, "hook_may_not_run"); err != nil {
			return err
		}
		if !isOnPath("agent-bus") && len(edits) > 0 {
			a.Warn("not_on_path", notOnPath, nil)
		}
		return a.printSetUp(edits)
	})
	cmd.Flags().StringSliceVar(&hooks, "hooks", nil, "also install hooks for `NAME,...`: "+strings.Join(hookNames(), ", "))
	complete(cmd, "hooks", hookNames()...)
	return cmd
}

// outermostRepository passes over a submodule, since a file must not have two buses.
func outermostRepository() (gitRepository, error) {
	repository, found := findRepository(".")
	if !found {
		return repository, cli.Usage("this is not within a git worktree; go to one, or give each verb its bus with --db")
	}
	for outer, found := repository.outer(); found; outer, found = outer.outer() {
		if strings.HasPrefix(repository.gitDir, outer.gitDir+string(filepath.Separator)) {
			repository = outer
		}
	}
	return repository, nil
}

// apply writes some edits, and gives their warnings under one code.
func (a *app) apply(edits []edit, code string) error {
	for _, e := range edits {
		if err := e.write(); err != nil {
			return err
		}
		if e.warning != "" {
			a.Warn(code, e.warning, map[string]any{"file": e.Path})
		}
	}
	return nil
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

func (a *app) printEdits(edits []edit) error {
	return cli.WriteJSON(cli.Stdout, struct {
		DB    string `json:"db"`
		Hooks []edit `json:"hooks"`
	}{cli.HidePasswords(a.db), append([]edit{}, edits...)})
}

func (a *app) printSetUp(edits []edit) error {
	if a.piped() {
		return a.printEdits(edits)
	}
	out := cli.NewTable(cli.Stdout)
	out.Row("every worktree uses the bus " + cli.HidePasswords(a.db))
	for _, e := range edits {
		if len(e.Added) == 0 {
			out.Row("unchanged: " + e.Path)
		} else {
			out.Row(fmt.Sprintf("changed: %s now runs %s at %s", e.Path, hookCommand, strings.Join(e.Added, ", ")))
		}
	}
	if len(edits) > 0 {
		out.Row("commit the settings, or run this again with the same --hooks after you add a worktree")
	}
	out.Row("start each agent with a name of its own: agent-bus run NAME -- COMMAND")
	return out.Flush()
}
