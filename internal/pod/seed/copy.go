package seed

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/archive"
)

// copier copies a tree with its times, links and holes, so that all which the user can read is theirs to write.
type copier struct {
	user users.Account
	// linked are the copies of files with several names.
	linked          map[[2]uint64]string
	copied, leftOut int
	// firstLeftOut are the few that a notice names.
	firstLeftOut []string
	// barred is set inside a directory that root copies for a user who cannot enter it.
	barred bool
}

// ErrNotDirectory is for a kept path that no pod of this image can ever have.
var ErrNotDirectory = errors.New("it is not a directory, and only directories can be kept")

func newCopier(user users.Account) *copier {
	return &copier{user: user, linked: map[[2]uint64]string{}}
}

// copyTop makes the target whether or not the image has the source, which may be a link to a directory.
func (c *copier) copyTop(source, target string, shared bool) error {
	var entry unix.Stat_t
	switch err := unix.Stat(source, &entry); {
	case err != nil:
		if errors.Is(err, fs.ErrPermission) {
			c.leaveOut(source)
		}
		now := unix.Timespec{Nsec: unix.UTIME_NOW}
		entry, source = unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Uid: c.user.UID, Gid: c.user.GID, Atim: now, Mtim: now}, ""
	case entry.Mode&unix.S_IFMT != unix.S_IFDIR:
		return ErrNotDirectory
	}
	if shared {
		entry.Mode, entry.Uid, entry.Gid = entry.Mode|0o777|unix.S_ISVTX, 0, 0
	} else if c.user.UID != 0 && (os.Getuid() != 0 || c.allows(&entry, read|search)) {
		// The user works here. Tools distrust a directory that all can write.
		entry.Mode, entry.Uid, entry.Gid = (entry.Mode|0o700)&^0o002, c.user.UID, c.user.GID
	}
	return c.copyDirectory(source, target, &entry)
}

func (c *copier) leaveOut(source string) {
	const named = 5
	if c.leftOut++; c.leftOut <= named {
		c.firstLeftOut = append(c.firstLeftOut, fmt.Sprintf("%.100q", source))
	}
}

// copyDirectory makes an empty one if there is no source.
func (c *copier) copyDirectory(source, target string, entry *unix.Stat_t) error {
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	if source != "" {
		wasBarred := c.barred
		c.barred = !c.allows(entry, search)
		err := c.read(source, func(directory *os.File) error {
			return archive.EachName(directory, func(name string) error { return c.copyEntry(source+"/"+name, target+"/"+name) })
		})
		if c.barred = wasBarred; err != nil {
			return err
		}
	}
	return c.describe(target, entry)
}

// read notes what the user may not read, and fails for any other cause.
func (c *copier) read(source string, use func(*os.File) error) error {
	file, err := os.Open(source)
	if errors.Is(err, fs.ErrPermission) {
		c.leaveOut(source)
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func (c *copier) copyEntry(source, target string) error {
	var entry unix.Stat_t
	if err := unix.Lstat(source, &entry); errors.Is(err, fs.ErrPermission) {
		c.leaveOut(source)
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "lstat", Path: source, Err: err}
	}
	c.copied++
	switch entry.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return c.copyDirectory(source, target, &entry)
	case unix.S_IFREG:
		return c.copyFile(source, target, &entry)
	case unix.S_IFLNK:
		destination, err := os.Readlink(source)
		return errors.Join(err, os.Symlink(destination, target), c.describe(target, &entry))
	case unix.S_IFIFO:
		return errors.Join(unix.Mkfifo(target, 0o600), c.describe(target, &entry))
	default:
		// A socket or a device of an image leads nowhere.
		return nil
	}
}

func (c *copier) copyFile(source, target string, entry *unix.Stat_t) error {
	identity := [2]uint64{entry.Dev, entry.Ino}
	// Some volumes have no hard links.
	if twin, known := c.linked[identity]; known && os.Link(twin, target) == nil {
		return nil
	}
	return c.read(source, func(from *os.File) error {
		to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if entry.Nlink > 1 {
			c.linked[identity] = target
		}
		return errors.Join(copyContent(to, from, entry), to.Close(), c.describe(target, entry))
	})
}

func copyContent(to, from *os.File, entry *unix.Stat_t) error {
	const blockBytes = 512
	if entry.Blocks*blockBytes >= entry.Size {
		_, err := io.Copy(to, from)
		return err
	}
	for _, extent := range archive.Extents(from, entry.Size) {
		if _, err := archive.Copy(io.NewOffsetWriter(to, extent.Offset), io.NewSectionReader(from, extent.Offset, extent.Length)); err != nil {
			return err
		}
	}
	return to.Truncate(entry.Size)
}

// describe gives a copy its owner, mode and times. Some volumes have no owners or modes.
func (c *copier) describe(target string, entry *unix.Stat_t) error {
	uid, gid, mode := entry.Uid, entry.Gid, entry.Mode&^unix.S_IFMT
	isRoot, isDirectory, needed := os.Getuid() == 0, entry.Mode&unix.S_IFMT == unix.S_IFDIR, read
	if isDirectory {
		needed |= search
	}
	// The owner of a directory such as /tmp could replace other users' files in it.
	isShared := mode&unix.S_ISVTX != 0 && mode&0o002 != 0
	if uid != c.user.UID && (!isRoot || (c.user.UID != 0 && !isShared && c.allows(entry, needed))) {
		uid, gid, mode = c.user.UID, c.user.GID, mode&^(unix.S_ISUID|unix.S_ISGID)|0o600
		if isDirectory || mode&0o011 != 0 {
			mode |= 0o100
		}
	}
	if isRoot && unix.Lchown(target, int(uid), int(gid)) != nil {
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if entry.Mode&unix.S_IFMT != unix.S_IFLNK {
		if err := unix.Chmod(target, mode); err != nil && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ENOTSUP) {
			return &fs.PathError{Op: "chmod", Path: target, Err: err}
		}
	}
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, target, []unix.Timespec{entry.Atim, entry.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	return nil
}

type rights uint32

const read, search rights = 4, 1

// allows reports whether the user has those rights to the image's entry.
func (c *copier) allows(entry *unix.Stat_t, wanted rights) bool {
	held := rights(entry.Mode)
	if entry.Uid == c.user.UID {
		held >>= 6
	} else if entry.Gid == c.user.GID || slices.Contains(c.user.Groups, entry.Gid) {
		held >>= 3
	}
	return !c.barred && held&wanted == wanted
}
