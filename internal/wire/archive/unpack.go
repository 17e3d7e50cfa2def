package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ErrBadArchive marks a fault in the archive, as opposed to one in the place it goes to.
var ErrBadArchive = errors.New("bad tar archive")

const ownerAll fs.FileMode = 0o700

// Unpack lays a tar archive over root, replacing each file atomically. It returns the names of the
// FIFOs, sockets and devices, which it does not make.
func Unpack(root *os.Root, from io.Reader) (skipped []string, err error) {
	target := unpacker{root: root}
	reader := tar.NewReader(bufio.NewReaderSize(endless{from}, 64<<10))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return target.skipped, target.restrictDirectories()
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadArchive, err)
		}
		if err := target.add(header, reader); err != nil {
			return nil, err
		}
	}
}

// endless turns the end of the input into an error. Only the end marker may end an archive, but
// package tar also accepts one that is cut between two entries.
type endless struct{ io.Reader }

func (e endless) Read(buffer []byte) (int, error) {
	n, err := e.Reader.Read(buffer)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

type unpacker struct {
	root    *os.Root
	skipped []string
	// restricted are new directories whose own mode would have kept their entries out.
	restricted []restriction
}

type restriction struct {
	name   string
	denied fs.FileMode
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		if failure, ok := header.PAXRecords[failureRecord]; ok {
			return fmt.Errorf("the sender stopped: %s", failure)
		}
		return nil
	}
	name, mode := filepath.Clean(filepath.FromSlash(header.Name)), header.FileInfo().Mode().Perm()
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: %q lies outside the target", ErrBadArchive, header.Name)
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return Replace(u.root, name, mode, content)
	case tar.TypeDir:
		return u.addDirectory(name, mode)
	case tar.TypeSymlink:
		return replaceWith(u.root, name, func(link string) error { return u.root.Symlink(header.Linkname, link) })
	case tar.TypeLink:
		return replaceWith(u.root, name, func(link string) error { return u.root.Link(header.Linkname, link) })
	}
	u.skipped = append(u.skipped, header.Name)
	return nil
}

func (u *unpacker) addDirectory(name string, mode fs.FileMode) error {
	if _, err := u.root.Stat(name); errors.Is(err, fs.ErrNotExist) && mode&ownerAll != ownerAll {
		u.restricted = append(u.restricted, restriction{name: name, denied: ownerAll &^ mode})
	}
	return blame(name, u.root.MkdirAll(name, mode|ownerAll))
}

func (u *unpacker) restrictDirectories() error {
	for _, directory := range slices.Backward(u.restricted) {
		info, err := u.root.Stat(directory.name)
		if err == nil {
			err = u.root.Chmod(directory.name, info.Mode()&^directory.denied)
		}
		if err != nil {
			return blame(directory.name, err)
		}
	}
	return nil
}
