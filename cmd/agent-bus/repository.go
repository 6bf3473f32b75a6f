package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// gitRepository is a git repository, as seen from one of its worktrees.
type gitRepository struct {
	// worktree is the top folder of that worktree, and gitDir is the folder that all of them share.
	worktree, gitDir string
}

// findRepository returns the nearest repository at or above a path, and whether there is one. It reads
// git's own files, since starting git would take longer than a claim.
func findRepository(path string) (gitRepository, bool) {
	for dir := existingPart(path); ; dir = filepath.Dir(dir) {
		if gitDir, found := sharedGitDir(dir); found {
			return gitRepository{worktree: dir, gitDir: gitDir}, true
		}
		if dir == filepath.Dir(dir) {
			return gitRepository{}, false
		}
	}
}

// absolute does not clean a path, since .. must follow links.
func absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	start, _ := os.Getwd()
	return start + string(filepath.Separator) + path
}

// existingPart returns as much of a path as exists, with no links in it.
func existingPart(path string) string {
	for path = absolute(path); ; {
		resolved, err := filepath.EvalSymlinks(path)
		above, _ := filepath.Split(strings.TrimRight(path, `/\`))
		if err == nil || above == "" {
			return resolved
		}
		path = above
	}
}

// sharedGitDir follows a worktree's .git, which in all but the first is a file that points elsewhere.
func sharedGitDir(worktree string) (string, bool) {
	dir := filepath.Join(worktree, ".git")
	if to, err := readPointer(dir, "gitdir: "); err == nil {
		dir = to
	}
	if to, err := readPointer(filepath.Join(dir, "commondir"), ""); err == nil {
		dir = to
	}
	_, err := os.Stat(filepath.Join(dir, "HEAD"))
	return existingPart(dir), err == nil
}

// readPointer reads a file that holds a path, which may be relative to the file's folder.
func readPointer(file, prefix string) (string, error) {
	text, err := os.ReadFile(file)
	to := strings.TrimRight(strings.TrimPrefix(string(text), prefix), "\r\n")
	if to == "" || filepath.IsAbs(to) || strings.Contains(to, "://") {
		return to, err
	}
	return filepath.Join(filepath.Dir(file), to), err
}

// outer returns the repository around this worktree, as around a submodule, and whether there is one.
func (r gitRepository) outer() (gitRepository, bool) {
	if above := filepath.Dir(r.worktree); above != r.worktree {
		return findRepository(above)
	}
	return gitRepository{}, false
}

// resource is bus.FileResource for a file in any of the repository's worktrees. A path names the same
// resource in each, also where one worktree is inside another.
func (r gitRepository) resource(path string) (string, error) {
	holder, found := findRepository(path)
	for found && holder.gitDir != r.gitDir {
		holder, found = holder.outer()
	}
	if !found || strings.TrimSpace(path) == "" {
		return bus.FileResource(r.worktree, path)
	}
	return bus.FileResource(holder.worktree, absolute(path))
}

// targetFile says where the repository's bus is.
func (r gitRepository) targetFile() string { return filepath.Join(r.gitDir, "agent-bus.target") }

// firstWorktree returns the one that holds the shared folder, or else this one.
func (r gitRepository) firstWorktree() string {
	if filepath.Base(r.gitDir) == ".git" {
		return filepath.Dir(r.gitDir)
	}
	return r.worktree
}

// sessionsFolder holds the rosters.
func (r gitRepository) sessionsFolder() string { return filepath.Join(r.gitDir, "agent-bus.sessions") }

// target returns the path or URL of the repository's bus, or "" if it has none.
func (r gitRepository) target() (string, error) {
	target, err := readPointer(r.targetFile(), "")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return target, err
}

// defaultTarget returns the path of a bus that is kept with the repository, out of every worktree.
func (r gitRepository) defaultTarget() string { return filepath.Join(r.gitDir, "agent-bus.db") }

// setTarget gives all of the repository's worktrees one bus, by its absolute path or its URL.
func (r gitRepository) setTarget(target string) error {
	if target == r.defaultTarget() {
		target = filepath.Base(target) // It then moves with the repository.
	}
	mode := fs.FileMode(0o666)
	if strings.Contains(target, "://") {
		mode = 0o600 // It may hold a password.
	}
	_ = os.Chmod(r.targetFile(), mode&0o644) // One that exists keeps its permissions.
	return cli.ReplaceFile(r.targetFile(), []byte(target+"\n"), mode)
}
