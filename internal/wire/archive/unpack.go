package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrBadArchive marks a fault in the archive, as opposed to one in the place it goes to.
var ErrBadArchive = errors.New("bad tar archive")

const ownerAll fs.FileMode = 0o700

// Unpack lays a tar archive over root, replacing each file atomically. It returns the names of the
// FIFOs, sockets and devices, which it does not make. notify is told what the sender has noticed.
func Unpack(root *os.Root, from io.Reader, notify func(notice string)) (skipped []string, err error) {
	return (&unpacker{root: root, notify: notify}).unpack(from)
}

func (u *unpacker) unpack(from io.Reader) (skipped []string, err error) {
	defer func() {
		u.leave(".")
		err = cmp.Or(err, u.restrictDirectories())
	}()
	reader := tar.NewReader(bufio.NewReaderSize(endless{from}, 64<<10))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return u.skipped, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadArchive, err)
		}
		if err := u.add(header, reader); err != nil {
			return u.skipped, err
		}
		u.replica.restore(u.root, header)
	}
}

// Finish gives a directory that a copy has made, with every right for its owner, its source's mode and time.
func Finish(root *os.Root, source Attributes) error {
	// Some volumes have no times to set.
	_ = root.Chtimes(".", time.Time{}, source.Modified)
	if denied := ownerAll &^ source.Mode; denied != 0 {
		return (&unpacker{root: root, restricted: []restriction{{".", denied}}}).restrictDirectories()
	}
	return nil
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
	notify  func(string)
	skipped []string
	// replica is nil for a plain copy.
	replica *Replica
	// last is the latest regular file.
	last       tar.Header
	lastHeader *tar.Header
	// entered are the directories above it. They get their times when nothing more is written to them.
	entered []tar.Header
	// restricted are directories whose own mode would have kept their entries out.
	restricted []restriction
}

type restriction struct {
	name   string
	denied fs.FileMode
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return u.heed(header.PAXRecords)
	}
	name, mode := filepath.Clean(filepath.FromSlash(header.Name)), header.FileInfo().Mode().Perm()
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: %q lies outside the target", ErrBadArchive, header.Name)
	}
	u.leave(name)
	// Programs that build an archive in memory often give no time.
	dated := tar.Header{Name: name}
	if header.ModTime.Unix() != 0 {
		dated.ModTime = header.ModTime
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		u.last, u.lastHeader = dated, header
		return Replace(u.root, name, Attributes{Mode: mode, Modified: dated.ModTime, Sparse: IsSparseEntry(header)}, content)
	case tar.TypeDir:
		u.entered = append(u.entered, dated)
		return u.addDirectory(name, mode)
	case tar.TypeSymlink:
		defer dateLink(u.root, name, dated.ModTime)
		return replaceWith(u.root, name, func(link string) error { return u.root.Symlink(header.Linkname, link) })
	case tar.TypeLink:
		return replaceWith(u.root, name, func(link string) error { return u.root.Link(header.Linkname, link) })
	}
	u.skipped = append(u.skipped, header.Name)
	return nil
}

func (u *unpacker) heed(records map[string]string) error {
	if notice, found := records[noticeRecord]; found {
		u.notify(notice)
	}
	if size, err := strconv.ParseInt(records[sizeRecord], 10, 64); err == nil {
		defer u.replica.restore(u.root, u.lastHeader)
		return blame(u.last.Name, u.shorten(size))
	}
	if failure, found := records[failureRecord]; found {
		return fmt.Errorf("%w: %s", ErrNotWhole, failure)
	}
	return nil
}

// shorten writes the last file anew, since its mode may not let it be opened for writing.
func (u *unpacker) shorten(size int64) error {
	padded, err := open(u.root, u.last.Name)
	if err != nil {
		return err
	}
	defer func() { _ = padded.Close() }()
	info, err := padded.Stat()
	if err != nil {
		return err
	}
	return Replace(u.root, u.last.Name, Attributes{Mode: info.Mode(), Modified: u.last.ModTime, Sparse: IsSparse(info)}, io.LimitReader(padded, size))
}

// leave dates the directories that name is not in.
func (u *unpacker) leave(name string) {
	for len(u.entered) > 0 {
		innermost := u.entered[len(u.entered)-1]
		if strings.HasPrefix(name, innermost.Name+string(filepath.Separator)) || (innermost.Name == "." && name != ".") {
			return
		}
		// Only a directory's owner may.
		_ = u.root.Chtimes(innermost.Name, time.Time{}, innermost.ModTime)
		u.entered = u.entered[:len(u.entered)-1]
	}
}

// addDirectory leaves an existing one its mode. One that is read-only in the archive too is opened for the copy.
func (u *unpacker) addDirectory(name string, mode fs.FileMode) error {
	existing, err := u.root.Stat(name)
	switch isNew := errors.Is(err, fs.ErrNotExist); {
	case mode&ownerAll == ownerAll:
	case isNew:
		u.restricted = append(u.restricted, restriction{name: name, denied: ownerAll &^ mode})
	case err == nil && existing.IsDir() && u.root.Chmod(name, existing.Mode()|ownerAll) == nil:
		u.restricted = append(u.restricted, restriction{name: name, denied: ownerAll &^ existing.Mode()})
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
