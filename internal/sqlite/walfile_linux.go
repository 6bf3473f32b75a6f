//go:build cgo

package sqlite

import "golang.org/x/sys/unix"

// walFile identifies a write-ahead log.
type walFile struct{ inode uint64 }

// statWAL asks for no times. Once someone has read a file's time, Linux records the next write's
// exactly, and the sync of that costs a tenth of an append.
func statWAL(path string) (file walFile, size int64, err error) {
	var info unix.Statx_t
	err = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE, &info)
	return walFile{info.Ino}, int64(info.Size), err
}

func (f walFile) is(other walFile) bool { return f == other }
