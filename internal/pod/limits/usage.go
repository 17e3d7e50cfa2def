package limits

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// maxDepth bounds the descriptors that a walk holds.
const maxDepth = 256

const blockBytes = 512

// diskUsage counts as du does, and enters no other mount. Below "/" it counts only what has changed since.
// It calls visit, if there is one, for all that it counts.
func diskUsage(paths []string, since time.Time, visit visitor) int64 {
	counter := usageCounter{linked: map[uint64]struct{}{}, visit: visit}
	for _, path := range paths {
		if counter.since = 0; path == "/" {
			counter.since = since.UnixNano()
		}
		counter.walk(unix.AT_FDCWD, path, 0)
	}
	return counter.bytes
}

type visitor func(parent int, name string, entry *unix.Statx_t)

type usageCounter struct {
	visit        visitor
	since, bytes int64
	// linked are the inodes with several names that have been counted.
	linked map[uint64]struct{}
}

// walk passes over what it cannot read, or what has just gone.
func (c *usageCounter) walk(parent int, name string, depth int) {
	descriptor, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	directory := os.NewFile(uintptr(descriptor), name)
	defer func() { _ = directory.Close() }()
	var own unix.Stat_t
	if unix.Fstat(descriptor, &own) != nil {
		return
	}
	_ = archive.EachName(directory, func(name string) error {
		var entry unix.Statx_t
		if unix.Statx(descriptor, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &entry) != nil {
			return nil //nolint:nilerr // It has just gone.
		}
		isDirectory := entry.Mode&unix.S_IFMT == unix.S_IFDIR
		// Before Linux 5.8 only the device shows a mount.
		if entry.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || (isDirectory && unix.Mkdev(entry.Dev_major, entry.Dev_minor) != own.Dev) {
			return nil
		}
		if c.count(&entry, isDirectory) && c.visit != nil {
			c.visit(descriptor, name, &entry)
		}
		if isDirectory && depth < maxDepth {
			c.walk(descriptor, name, depth+1)
		}
		return nil
	})
}

func (c *usageCounter) count(entry *unix.Statx_t, isDirectory bool) (counts bool) {
	if _, counted := c.linked[entry.Ino]; counted || time.Unix(entry.Ctime.Sec, int64(entry.Ctime.Nsec)).UnixNano() < c.since {
		return false
	}
	if entry.Nlink > 1 && !isDirectory {
		c.linked[entry.Ino] = struct{}{}
	}
	c.bytes += int64(entry.Blocks) * blockBytes
	return true
}
