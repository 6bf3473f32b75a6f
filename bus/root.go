package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrOutsideRoot refuses a path that names no file of the root or the repository.
var ErrOutsideRoot = errors.New("the path is outside the root")

type outsideError struct{ *InvalidError }

func (e outsideError) Unwrap() []error { return []error{e.InvalidError, ErrOutsideRoot} }

// FileResource returns the resource that stands for a file under root, so that its
// absolute, relative and symlinked spellings are one. The file need not exist yet.
// A relative path starts at the working directory if that is under root, and
// otherwise at root. A path that leads outside root is an [InvalidError], and also
// [ErrOutsideRoot].
func FileResource(root, path string) (string, error) {
	if _, err := resourceName("resources", path); err != nil {
		return "", err
	}
	base, err := filepath.Abs(root)
	if err == nil {
		base, err = filepath.EvalSymlinks(base)
	}
	if err != nil {
		return "", invalid("root", "%v; give a folder that exists", err)
	}
	under := func(path string) (string, bool) {
		rel, err := filepath.Rel(base, follow(path, 0))
		return rel, err == nil && filepath.IsLocal(rel)
	}
	whole := path
	if !filepath.IsAbs(path) {
		start, _ := os.Getwd()
		if _, inside := under(start); !inside {
			start = base
		}
		whole = start + string(filepath.Separator) + path // not cleaned: .. follows links
	}
	rel, inside := under(whole)
	if !inside {
		return "", outsideError{&InvalidError{Field: "resources", Reason: fmt.Sprintf("%q is outside the root, %s", path, root)}}
	}
	return resourceName("resources", filepath.ToSlash(rel))
}

// follow resolves the links in as much of an absolute path as exists, and in a link
// to a file that does not.
func follow(path string, depth int) string {
	const maxLinks = 40
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	dir, name := filepath.Split(path)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) || len(dir) == 0 || depth > maxLinks {
		return filepath.Clean(path)
	}
	parent := follow(dir[:max(1, len(dir)-1)], depth)
	target, err := os.Readlink(filepath.Join(parent, name))
	if err != nil {
		return filepath.Join(parent, name)
	}
	if !filepath.IsAbs(target) {
		target = parent + string(filepath.Separator) + target
	}
	return follow(target, depth+1)
}
