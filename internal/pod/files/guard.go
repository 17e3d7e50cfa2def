package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// The agent may read what its commands may not: its own memory, descriptors and key. A command can
// point a link at those at any moment, so the checks look at what was opened, never at the name.

var (
	errProtected = errors.New("/proc, /sys and the agent's own files are not served")
	errSpecial   = errors.New("not a regular file")
	errWholeRoot = errors.New("/ cannot be copied whole: name a directory below it")
)

// guard opens paths that lie outside its protected directories.
type guard struct{ protected []string }

var podGuard = guard{protected: []string{"/proc", "/sys", podlayout.AgentDir, podlayout.StateDir}}

func descriptorPath(file *os.File) string {
	return "/proc/self/fd/" + strconv.FormatUint(uint64(file.Fd()), 10)
}

// pinned is a file that is held but not opened, so that no FIFO blocks and no device reacts.
type pinned struct {
	*os.File
	info     fs.FileInfo
	realPath string
}

func (g guard) pin(path string) (pinned, error) {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return pinned{}, err
	}
	held := pinned{File: file}
	if held.info, err = file.Stat(); err == nil {
		held.realPath, err = os.Readlink(descriptorPath(file))
	}
	if err == nil && (g.protects(held.realPath) || isUnlinked(held.info)) {
		err = errProtected
	}
	if err != nil {
		_ = file.Close()
		return pinned{}, err
	}
	return held, nil
}

// isUnlinked recognizes a file that only a descriptor under /proc can have led to.
func isUnlinked(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 0
}

func (g guard) protects(realPath string) bool {
	return slices.ContainsFunc(g.protected, func(directory string) bool { return podlayout.IsWithin(realPath, directory) })
}

func (g guard) openFile(path string, flags int) (*os.File, error) {
	held, err := g.pin(path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(held)
	if err := requireRegular(held.info); err != nil {
		return nil, err
	}
	return os.OpenFile(descriptorPath(held.File), flags, 0)
}

func requireRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return syscall.EISDIR
	} else if !info.Mode().IsRegular() {
		return errSpecial
	}
	return nil
}

// openDirectory also returns where the directory really is.
func (g guard) openDirectory(path string) (*os.Root, string, error) {
	held, err := g.pin(path)
	if err != nil {
		return nil, "", err
	}
	defer closeQuietly(held)
	if !held.info.IsDir() {
		return nil, "", syscall.ENOTDIR
	}
	root, err := os.OpenRoot(descriptorPath(held.File))
	return root, held.realPath, err
}

// openTree opens a directory that has nothing protected anywhere below it.
func (g guard) openTree(path string) (*os.Root, error) {
	root, realPath, err := g.openDirectory(path)
	if err == nil && realPath == "/" {
		closeQuietly(root)
		return nil, errWholeRoot
	}
	return root, err
}

// openParent returns an existing directory above path, and path's name within it.
func (g guard) openParent(path string) (*os.Root, string, error) {
	directory, name, err := archive.Anchor(path)
	if err != nil {
		return nil, "", err
	}
	root, realPath, err := g.openDirectory(directory)
	if err == nil && g.protects(filepath.Join(realPath, name)) {
		closeQuietly(root)
		return nil, "", errProtected
	}
	return root, name, err
}

// entry is a name in an open directory. Unlike a path, it stands for a link and not for what that leads to.
type entry struct {
	directory *os.Root
	name      string
	path      string
}

// openEntry takes the path as it was given too, since an empty one would stand for the whole workspace.
func (g guard) openEntry(given, path string) (entry, error) {
	parent, name := filepath.Split(strings.TrimRight(path, "/"))
	if given == "" || name == "" || name == "." || name == ".." {
		return entry{}, fmt.Errorf("%w: the path must end in the name of a file or directory", errBadRequest)
	}
	directory, realPath, err := g.openDirectory(parent)
	if err == nil && g.protects(filepath.Join(realPath, name)) {
		closeQuietly(directory)
		return entry{}, errProtected
	}
	return entry{directory, name, filepath.Join(realPath, name)}, err
}
