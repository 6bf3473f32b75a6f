package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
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
}

func (e edit) write() error {
	if len(e.Added) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(e.Path, e.content, e.mode)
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
		for _, worktree := range worktrees {
			planned, err := planHook(ctx, strings.ToLower(strings.TrimSpace(name)), worktree)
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

// guardLine lets someone commit who has no agent's name, and perhaps no agent-bus either.
const guardLine = `[ -z "${AGENT_BUS_AS:-}" ] || ` + hookCommand + ` pre-commit || exit 1`

var shellScript = regexp.MustCompile(`^#!.*\b(ba|da|k|z)?sh\b.*\n`)

// planGuard puts the guard first in an existing script, which may end with an exit or an exec.
func planGuard(ctx context.Context, worktree string) (edit, error) {
	paths, err := git(ctx, "-C", worktree, "rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-commit")
	if err != nil {
		return edit{}, err
	}
	e := edit{Path: paths[0], Added: []string{}, mode: 0o777}
	script, err := os.ReadFile(e.Path)
	if errors.Is(err, fs.ErrNotExist) {
		script = []byte("#!/bin/sh\n")
	} else if err != nil {
		return edit{}, err
	}
	if info, err := os.Stat(e.Path); err == nil && info.Mode()&0o100 == 0 && runtime.GOOS != "windows" {
		return edit{}, fmt.Errorf("git does not run %s, since it is not executable; make it so, or remove it. Nothing was changed", e.Path)
	}
	if strings.Contains(string(script), hookCommand+" pre-commit") {
		return e, nil
	}
	firstLine := shellScript.Find(script)
	if firstLine == nil {
		const format = "%s is not a shell script; have it run `%s pre-commit`, and fail if that does. Nothing was changed"
		return edit{}, fmt.Errorf(format, e.Path, hookCommand)
	}
	e.Added = []string{"pre-commit"}
	e.content = slices.Concat(firstLine, []byte(guardLine+"\n"), script[len(firstLine):])
	return e, nil
}
