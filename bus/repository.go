package bus

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// Repository is a git repository, as seen from one of its worktrees.
type Repository struct {
	// Worktree is the top folder of that worktree, and GitDir is the folder that all of them share.
	Worktree, GitDir string
}

// FindRepository returns the nearest repository at or above a path, and whether there is one. It reads
// git's own files, since starting git would take longer than a claim.
func FindRepository(path string) (Repository, bool) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Repository{}, false
	}
	for dir := follow(path, 0); ; dir = filepath.Dir(dir) {
		if gitDir, found := sharedGitDir(dir); found {
			return Repository{Worktree: dir, GitDir: gitDir}, true
		}
		if dir == filepath.Dir(dir) {
			return Repository{}, false
		}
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
	return follow(dir, 0), err == nil
}

// readPointer reads a file that holds a path, which may be relative to the file's folder.
func readPointer(file, prefix string) (string, error) {
	text, err := os.ReadFile(file)
	to := strings.TrimRight(strings.TrimPrefix(string(text), prefix), "\r\n")
	if filepath.IsAbs(to) || strings.Contains(to, "://") {
		return to, err
	}
	return filepath.Join(filepath.Dir(file), to), err
}

// Outer returns the repository around this worktree, as around a submodule, and whether there is one.
func (r Repository) Outer() (Repository, bool) {
	if above := filepath.Dir(r.Worktree); above != r.Worktree {
		return FindRepository(above)
	}
	return Repository{}, false
}

// Resource is [FileResource] for a file in any of the repository's worktrees. A path names the same
// resource in each, also where one worktree is inside another.
func (r Repository) Resource(path string) (string, error) {
	whole := path
	if !filepath.IsAbs(path) {
		start, _ := os.Getwd()
		whole = start + string(filepath.Separator) + path
	}
	holder, found := FindRepository(follow(whole, 0))
	for found && holder.GitDir != r.GitDir {
		holder, found = holder.Outer()
	}
	if !found {
		return FileResource(r.Worktree, path)
	}
	if _, err := resourceName("resources", path); err != nil {
		return "", err
	}
	return FileResource(holder.Worktree, whole)
}

// targetFile says where the repository's bus is.
func (r Repository) targetFile() string { return filepath.Join(r.GitDir, "agent-bus.target") }

// Target returns the path or URL of the repository's bus, or "" if it has none.
func (r Repository) Target() (string, error) {
	target, err := readPointer(r.targetFile(), "")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return target, err
}

// DefaultTarget returns the path of a bus that is kept with the repository, out of every worktree.
func (r Repository) DefaultTarget() string { return filepath.Join(r.GitDir, "agent-bus.db") }

// SetTarget gives all of the repository's worktrees one bus, by its absolute path or its URL.
func (r Repository) SetTarget(target string) error {
	if target == r.DefaultTarget() {
		target = filepath.Base(target) // It then moves with the repository.
	}
	mode := fs.FileMode(0o666)
	if strings.Contains(target, "://") {
		mode = 0o600 // It may hold a password.
	}
	return maybe.WriteFile(r.targetFile(), []byte(target+"\n"), mode)
}
