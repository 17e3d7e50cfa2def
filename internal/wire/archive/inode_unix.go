//go:build unix

package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func inodeOf(info fs.FileInfo) (id [2]uint64, links int) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return [2]uint64{uint64(stat.Dev), stat.Ino}, int(stat.Nlink) //nolint:unconvert // Its type differs between systems.
	}
	return id, 1
}

// IsSparse reports whether a file takes less room than its size.
func IsSparse(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && stat.Blocks*512 < info.Size()
}

// Extents returns the parts of a file's first size bytes that are not holes. The last may have some.
func Extents(file *os.File, size int64) (extents []Extent) {
	for offset := int64(0); offset < size; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= size {
			break
		}
		end, endErr := file.Seek(start, unix.SEEK_HOLE)
		if err != nil || endErr != nil || end <= start || len(extents) == maxExtents {
			start, end = offset, size
		}
		offset = min(end, size)
		extents = append(extents, Extent{start, offset - start})
	}
	_, _ = file.Seek(0, io.SeekStart)
	return extents
}

// dateLink gives a symbolic link its own time, where the volume allows.
func dateLink(root *os.Root, name string, modified time.Time) {
	directory, err := open(root, filepath.Dir(name))
	if err != nil {
		return
	}
	defer func() { _ = directory.Close() }()
	if when, err := unix.TimeToTimespec(modified); err == nil && !modified.IsZero() {
		_ = unix.UtimesNanoAt(int(directory.Fd()), filepath.Base(name), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	}
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid), int(stat.Gid)
	}
	return 0, 0
}
