package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/refold/refold/internal/cli"
)

const hookCommand = "agent-bus hook"

// edit is a file that is to run the hook at some more events.
type edit struct {
	Path  string   `json:"file"`
	Added []string `json:"added"`

	content []byte
	mode    fs.FileMode // if it is new
	warning string      // of why the hook may not run
}

func (e edit) write() error {
	if len(e.Added) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o777); err != nil {
		return err
	}
	return cli.ReplaceFile(e.Path, e.content, e.mode)
}

// planHooks returns the edits that install some hooks in every worktree.
func planHooks(ctx context.Context, names []string) ([]edit, error) {
	if len(names) == 0 {
		return nil, nil
	}
	worktrees, err := listWorktrees(ctx)
	if err != nil {
		return nil, err
	}
	var edits []edit
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		folders := worktrees
		if name == "git" {
			folders = withSubmodules(ctx, worktrees)
		}
		for _, folder := range folders {
			planned, err := planHook(ctx, name, folder)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(edits, func(e edit) bool { return e.Path == planned.Path }) {
				edits = append(edits, planned)
			}
		}
	}
	return edits, nil
}

// listWorktrees leaves out a bare repository, and worktrees that have been deleted.
func listWorktrees(ctx context.Context) ([]string, error) {
	lines, err := git(ctx, "worktree", "list", "--porcelain")
	var worktrees []string
	for _, line := range lines {
		path, isWorktree := strings.CutPrefix(line, "worktree ")
		if _, err := os.Stat(filepath.Join(path, ".git")); isWorktree && err == nil {
			worktrees = append(worktrees, path)
		}
	}
	// Git lists a submodule by its folder within .git, and not by its worktree.
	top, topErr := git(ctx, "rev-parse", "--show-toplevel")
	return append(worktrees, top...), errors.Join(err, topErr)
}

// withSubmodules adds the worktrees' submodules, each of which has hooks of its own.
func withSubmodules(ctx context.Context, worktrees []string) []string {
	all := slices.Clone(worktrees)
	for _, worktree := range worktrees {
		// This fails if a worktree tracks another repository that is no submodule.
		submodules, _ := git(ctx, "-C", worktree, "submodule", "foreach", "--quiet", "--recursive", "pwd")
		all = append(all, submodules...)
	}
	return all
}

func planHook(ctx context.Context, name, worktree string) (edit, error) {
	if name == "git" {
		return planGuard(ctx, worktree)
	}
	for _, agent := range codingAgents {
		if agent.name == name {
			return planSettings(agent, filepath.Join(worktree, agent.settings))
		}
	}
	return edit{}, cli.Usage("--hooks takes claude, gemini and git, and not %q", name)
}
