//go:build cgo

package sqlite

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/refold/refold/internal/backend"
)

// files remembers which files a database was opened on. A connection goes on using a file
// that has been deleted or replaced, and would acknowledge writes that no one will read.
// The connections keep those files open, so no new file can take their identity.
type files struct {
	target   string // the absolute path as it was given, links and all
	walPath  string
	database os.FileInfo
	wal      atomic.Pointer[os.FileInfo] // once one has been seen
}

// check fails if the paths no longer lead to those files. It returns the size of the WAL.
func (f *files) check() (walBytes int64, err error) {
	if now, _ := os.Stat(f.target); !os.SameFile(f.database, now) {
		return 0, fmt.Errorf("%w: %s was deleted or replaced while it was open; open it again", backend.ErrReplaced, f.target)
	}
	now, err := os.Stat(f.walPath)
	if err == nil {
		f.wal.CompareAndSwap(nil, &now)
		walBytes = now.Size()
	}
	if first := f.wal.Load(); first != nil && !os.SameFile(*first, now) {
		return 0, fmt.Errorf("%w: %s was deleted or replaced while it was open; open the store again", backend.ErrReplaced, f.walPath)
	}
	return walBytes, nil
}

// checkOneName refuses to write to a file with several hard links. SQLite names its log and
// its locks after the path, so writers by different names would not see each other.
func (f *files) checkOneName() error {
	if links := f.names(); links > 1 {
		const advice = "remove the other names, or use a copy or a symbolic link"
		return fmt.Errorf("%s has %d hard links, and writers by different names would not see each other; %s", f.target, links, advice)
	}
	return nil
}

// names counts the database's hard links.
func (f *files) names() int {
	info, err := os.Stat(f.target)
	if err != nil {
		return 0
	}
	return int(hardLinks(info))
}
