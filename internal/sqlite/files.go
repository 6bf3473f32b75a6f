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
	wal      atomic.Pointer[walFile] // once one has been seen
}

// sighting is what check saw of the files.
type sighting struct {
	names    int // the database's hard links
	walBytes int64
}

// check fails if the paths no longer lead to those files.
func (f *files) check() (sighting, error) {
	database, _ := os.Stat(f.target)
	if !os.SameFile(f.database, database) {
		return sighting{}, fmt.Errorf("%w: %s was deleted or replaced while it was open; open it again", backend.ErrReplaced, f.target)
	}
	seen := sighting{names: int(hardLinks(database))}
	wal, size, err := statWAL(f.walPath)
	if err == nil {
		f.wal.CompareAndSwap(nil, &wal)
		seen.walBytes = size
	}
	if first := f.wal.Load(); first != nil && !first.is(wal) {
		return sighting{}, fmt.Errorf("%w: %s was deleted or replaced while it was open; open the store again", backend.ErrReplaced, f.walPath)
	}
	return seen, nil
}

// checkOneName refuses to write to a file with several hard links. SQLite names its log and
// its locks after the path, so writers by different names would not see each other.
func (f *files) checkOneName(seen sighting) error {
	if seen.names > 1 {
		const advice = "remove the other names, or use a copy or a symbolic link"
		return fmt.Errorf("%s has %d hard links, and writers by different names would not see each other; %s", f.target, seen.names, advice)
	}
	return nil
}
