package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
)

// guardLine lets someone commit who has no agent's name, and perhaps no agent-bus either.
const guardLine = `[ -z "${AGENT_BUS_AS:-}" ] || ` + hookCommand + ` pre-commit || exit 1`

var (
	shellsFirstLine = regexp.MustCompile(`^#!.*\b(ba|da|k|z)?sh\b.*\n`)
	// runsGuard matches a line that does so in any language, and is no comment.
	runsGuard = regexp.MustCompile(`(?m)^[^#\n]*agent-bus\W+hook\W+pre-commit`)
)

// emptyScript is what the guard is added to where there is no script.
const emptyScript = "#!/bin/sh\n"

// findGuard returns an edit that changes nothing in a worktree's pre-commit script.
func findGuard(ctx context.Context, worktree string) (edit, error) {
	paths, err := git(ctx, "-C", worktree, "rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-commit", "--git-common-dir")
	if err != nil {
		return edit{}, fmt.Errorf("%w; check core.hooksPath. Nothing was changed", err)
	}
	e := edit{Path: paths[0], Added: []string{}, mode: 0o777}
	if filepath.Dir(e.Path) != filepath.Join(paths[1], "hooks") {
		e.warning = "core.hooksPath puts the guard in " + e.Path + "; see that later worktrees get it, and that no other tool writes over it"
	}
	return e, nil
}

// planGuard puts the guard first in an existing script, which may end with an exit or an exec.
func planGuard(ctx context.Context, worktree string) (edit, error) {
	e, err := findGuard(ctx, worktree)
	if err != nil {
		return e, err
	}
	script, err := readHookScript(e.Path)
	if err != nil || runsGuard.Match(script) {
		return e, err
	}
	// Git gives the shell a script that names no program.
	firstLine := shellsFirstLine.Find(script)
	if firstLine == nil && (bytes.HasPrefix(script, []byte("#!")) || bytes.IndexByte(script, 0) >= 0) {
		const format = "%s is not a shell script; have it run `%s pre-commit`, and fail if that does. Nothing was changed"
		return edit{}, fmt.Errorf(format, e.Path, hookCommand)
	}
	e.Added = []string{"pre-commit"}
	e.content = slices.Concat(firstLine, []byte(guardLine+"\n"), script[len(firstLine):])
	return e, nil
}

func planGuardsRemoval(ctx context.Context, worktree string) (edit, error) {
	e, err := findGuard(ctx, worktree)
	if err != nil {
		return e, err
	}
	script, err := readIfAny(e.Path)
	before, after, found := bytes.Cut(script, []byte(guardLine+"\n"))
	rest := append(slices.Clone(before), after...)
	e.installed = runsGuard.Match(script)
	e.warning = ""
	if found {
		e.Removed = []string{"pre-commit"}
	}
	e.content = rest
	e.isEmpty = string(rest) == emptyScript
	if runsGuard.Match(rest) {
		e.warning = fmt.Sprintf(addedByHand, e.Path)
	}
	return e, err
}

// readHookScript returns an empty script if there is none.
func readHookScript(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return []byte(emptyScript), nil
	case err == nil && info.Mode()&0o100 == 0 && runtime.GOOS != "windows":
		return nil, fmt.Errorf("git does not run %s, since it is not executable; make it so, or remove it. Nothing was changed", path)
	}
	return os.ReadFile(path)
}
