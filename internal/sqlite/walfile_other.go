//go:build cgo && !linux

package sqlite

import "os"

// walFile identifies a write-ahead log.
type walFile struct{ info os.FileInfo }

func statWAL(path string) (file walFile, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return walFile{}, 0, err
	}
	return walFile{info}, info.Size(), nil
}

func (f walFile) is(other walFile) bool { return os.SameFile(f.info, other.info) }
