package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var errNotMoved = errors.New("nothing was moved")

type mover struct {
	guard
	locate Locator
}

func (m mover) move(response http.ResponseWriter, request *http.Request, path string) error {
	query := request.URL.Query()
	user, targetPath, err := m.locate(query.Get(streamapi.ParamRunAs), query.Get(streamapi.ParamTo))
	if err != nil {
		return fmt.Errorf("%w: %w", errNotMoved, err)
	}
	source, err := m.openEntry(query.Get(streamapi.ParamPath), path)
	if err != nil {
		return err
	}
	defer closeQuietly(source.directory)
	info, err := source.directory.Lstat(source.name)
	if err != nil {
		return err
	}
	var target entry
	if err = vetTarget(source, info, query.Get(streamapi.ParamTo), targetPath); err == nil {
		target, err = m.openTarget(query.Get(streamapi.ParamTo), targetPath)
	}
	if err == nil {
		defer closeQuietly(target.directory)
		switch there, _ := target.directory.Lstat(target.name); {
		// A rename does nothing to two links of one file.
		case os.SameFile(info, there) && !info.IsDir() && !source.isSame(target):
			err = source.directory.Remove(source.name)
		default:
			if err = rename(source, target); errors.Is(err, syscall.EXDEV) {
				err = crossing{m.guard, request.Context(), user, source, info}.moveTo(target)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("moving it to %q: %w", targetPath, withoutPath(err))
	}
	return done(response, nil)
}

// vetTarget comes before any of its parents is made.
func vetTarget(source entry, info fs.FileInfo, given, path string) error {
	if !info.IsDir() {
		if strings.HasSuffix(given, "/") {
			return fmt.Errorf("%w: only a directory's new path may end in /", syscall.ENOTDIR)
		}
		return nil
	}
	parent, _ := filepath.Split(strings.TrimRight(path, "/"))
	directory, rest, _ := archive.Anchor(parent)
	if resolved, _ := filepath.EvalSymlinks(directory); podlayout.IsWithin(filepath.Join(resolved, rest), source.path) {
		return fmt.Errorf("%w: a directory cannot go into itself", errBadRequest)
	}
	return nil
}

// isSame goes by the directory itself, which may be mounted in two places.
func (e entry) isSame(other entry) bool {
	own, ownErr := e.directory.Stat(".")
	theirs, theirErr := other.directory.Stat(".")
	return ownErr != nil || theirErr != nil || (e.name == other.name && os.SameFile(own, theirs))
}

func (m mover) openTarget(given, path string) (entry, error) {
	target, err := m.openEntry(given, path)
	if errors.Is(err, fs.ErrNotExist) {
		parent, _ := filepath.Split(strings.TrimRight(path, "/"))
		if err = m.makeDirectory(parent, fs.ModePerm); err == nil {
			return m.openEntry(given, path)
		}
	}
	return target, err
}

func rename(from, to entry) error {
	fromDirectory, err := from.directory.OpenFile(".", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer closeQuietly(fromDirectory)
	toDirectory, err := to.directory.OpenFile(".", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer closeQuietly(toDirectory)
	return unix.Renameat(int(fromDirectory.Fd()), from.name, int(toDirectory.Fd()), to.name)
}

// crossing is a move to another volume, as from /tmp to /workspace.
type crossing struct {
	guard
	ctx    context.Context
	user   users.Account
	source entry
	info   fs.FileInfo
}

// moveTo removes the source only when all of it is in its new place.
func (c crossing) moveTo(target entry) error {
	if err := requireWritable(c.source.directory, "."); err != nil {
		return err
	}
	temporary := entry{directory: target.directory, name: ".cmdrun-" + rand.Text()}
	err := c.copyTo(temporary)
	if err == nil {
		err = rename(temporary, target)
	}
	if err != nil {
		_ = temporary.directory.RemoveAll(temporary.name)
		return err
	}
	if err := c.source.directory.RemoveAll(c.source.name); err != nil {
		return fmt.Errorf("it was copied there, but not removed here: %w", withoutPath(err))
	}
	return nil
}

func (c crossing) copyTo(target entry) error {
	attributes := archive.Attributes{Mode: c.info.Mode().Perm(), Modified: c.info.ModTime(), Sparse: archive.IsSparse(c.info)}
	switch c.info.Mode().Type() {
	case fs.ModeDir:
		return c.copyDirectory(target, attributes)
	case fs.ModeSymlink:
		destination, err := c.source.directory.Readlink(c.source.name)
		if err != nil {
			return err
		}
		return target.directory.Symlink(destination, target.name)
	}
	file, err := c.openFile(c.source.path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	return archive.Replace(target.directory, target.name, attributes, interruptible{c.ctx, file})
}

func (c crossing) copyDirectory(target entry, attributes archive.Attributes) error {
	from, err := c.openTree(c.source.path)
	if err != nil {
		return err
	}
	defer closeQuietly(from)
	if err := target.directory.Mkdir(target.name, attributes.Mode|0o700); err != nil {
		return err
	}
	to, err := target.directory.OpenRoot(target.name)
	if err != nil {
		return err
	}
	defer closeQuietly(to)
	packed, packing := io.Pipe()
	defer closeQuietly(packed)
	go func() {
		_ = packing.CloseWithError(c.user.Do(func() error { return archive.Pack(from, packing, func(string) {}) }))
	}()
	var changed string
	skipped, err := archive.Unpack(to, interruptible{c.ctx, packed}, func(notice string) { changed = cmp.Or(changed, notice) })
	switch {
	case err != nil:
		return err
	case changed != "":
		return fmt.Errorf("%w, because %s", errNotMoved, changed)
	case len(skipped) > 0:
		return fmt.Errorf("%w, because %q is %w", errNotMoved, skipped[0], errSpecial)
	}
	return archive.Finish(to, attributes)
}

// interruptible fails with its context's cause, which may be that the disk is full.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(buffer []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(buffer)
}
