//go:build cgo

package sqlite

import (
	"fmt"
	"os"

	"github.com/refold/refold/internal/backend"
)

// guest reads a file for a user who must not create anything beside it.
//
// SQLite reads a WAL-mode file through its -wal and -shm files, and makes them if they are
// missing. A guest's would lock the owner out, or cannot be made at all. While both exist
// a guest shares them as any reader does. While they do not, no one has the file open, so a
// guest reads it with no locks, and checks as it goes that it has not changed.
type guest struct {
	path string
	file *os.File
}

// unlockedRead is one transaction that takes no locks.
type unlockedRead struct {
	options string // for its connection
	files   map[string]os.FileInfo
	shmPath string
}

// planRead returns nil if an ordinary connection will do.
func (g *guest) planRead() (*unlockedRead, error) {
	const writeVersionOffset, walVersion = 18, 2
	var version [1]byte
	if n, _ := g.file.ReadAt(version[:], writeVersionOffset); n == 0 || version[0] != walVersion {
		return nil, nil
	}
	// This keeps an owner who closes the file from moving its WAL into it meanwhile.
	if !holdSharedLock(g.file) {
		return nil, errBusy
	}
	database, err := g.file.Stat()
	if err != nil {
		return nil, err
	}
	read := &unlockedRead{options: "mode=ro&immutable=1", files: map[string]os.FileInfo{g.path: database}, shmPath: g.path + "-shm"}
	wal, _ := os.Stat(g.path + "-wal")
	switch {
	case wal != nil && read.ownerHasArrived():
		return nil, nil
	case wal != nil && wal.Size() > 0:
		// This is a copy that was taken with its WAL, which an immutable read would ignore.
		read.options = "mode=ro&vfs=unix-none&_locking=EXCLUSIVE"
		read.files[g.path+"-wal"] = wal
	}
	return read, nil
}

func (r *unlockedRead) ownerHasArrived() bool {
	_, err := os.Stat(r.shmPath)
	return err == nil
}

// checkUnchanged fails if what has been read so far might not be one state of the file.
func (r *unlockedRead) checkUnchanged() error {
	for path, then := range r.files {
		now, err := os.Stat(path)
		if err != nil || now.Size() != then.Size() || !now.ModTime().Equal(then.ModTime()) {
			const format = "%w: %s changed while it was read by a user who cannot take its locks; try again"
			return fmt.Errorf(format, backend.ErrLocked, path)
		}
	}
	return nil
}
