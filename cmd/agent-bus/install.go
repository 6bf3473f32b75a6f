package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/refold/refold/internal/cli"
)

const hookCommand = "agent-bus hook"

// edit is a file that is to run the hook at more events, or at fewer.
type edit struct {
	Path    string   `json:"file"`
	Added   []string `json:"added"`
	Removed []string `json:"removed,omitempty"`

	content   []byte
	isEmpty   bool        // it holds only what init starts a new file with
	mode      fs.FileMode // if it is new
	installed bool        // it runs the hook now, at some event
	warning   string      // of why the hook may not run, or of what could not be removed
}

// planner returns the edit of one program's hooks in one worktree.
type planner struct {
	guard    func(ctx context.Context, worktree string) (edit, error)
	settings func(agent codingAgent, path string) (edit, error)
}

var installing = planner{planGuard, planSettings}

// hookNames returns all that --hooks takes.
func hookNames() (names []string) {
	for _, agent := range codingAgents {
		names = append(names, agent.name)
	}
	return append(names, "git")
}

func (e edit) write() error {
	if len(e.Added)+len(e.Removed) == 0 {
		return nil
	}
	if info, err := os.Lstat(e.Path); e.isEmpty && err == nil && info.Mode().IsRegular() {
		return e.remove()
	}
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o777); err != nil {
		return err
	}
	return cli.ReplaceFile(e.Path, e.content, e.mode)
}

// remove also takes a coding agent's folder, unless that holds anything else.
func (e edit) remove() error {
	err := os.Remove(e.Path)
	if folder := filepath.Dir(e.Path); strings.HasPrefix(filepath.Base(folder), ".") {
		_ = os.Remove(folder)
	}
	return err
}

// planAll returns the edits of some hooks in every worktree.
func (p planner) planAll(ctx context.Context, names []string) ([]edit, error) {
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
			planned, err := p.plan(ctx, name, folder)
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

func (p planner) plan(ctx context.Context, name, worktree string) (edit, error) {
	if name == "git" {
		return p.guard(ctx, worktree)
	}
	agent, known := agentNamed(name)
	if !known {
		return edit{}, cli.Usage("--hooks takes %s, and not %q", strings.Join(hookNames(), ", "), name)
	}
	return p.settings(agent, filepath.Join(worktree, agent.settings))
}

const addedByHand = "%s still runs " + hookCommand + ", in a line that init did not write; remove that by hand"

// readIfAny takes a missing file for an empty one.
func readIfAny(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

const notOnPath = "the hooks run agent-bus, which is not on the PATH; put it there before you start an agent"

func isOnPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
