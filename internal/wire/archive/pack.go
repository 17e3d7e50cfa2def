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
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrNotWhole marks a failure that the archive itself tells of.
var ErrNotWhole = errors.New("the copy is not whole")

// Pack writes what root holds as a tar archive, with times, hard links and holes. Symbolic links are stored,
// not followed. notify is told of each file that vanishes or changes meanwhile.
//
// A file that cannot be read fails it, after all the others. After an error the archive has no end marker,
// so that it cannot pass for a whole one.
func Pack(root *os.Root, to io.Writer, notify func(notice string)) error {
	return (&packer{root: root, notify: notify}).pack(to)
}

func (p *packer) pack(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	p.out, p.linked = &undisguising{Writer: buffered}, map[[2]uint64]*linked{}
	p.writer = tar.NewWriter(p.out)
	err := p.packRoot()
	if p.unreadable > 1 {
		p.firstUnreadable = fmt.Errorf("%w, and %d more cannot be read", p.firstUnreadable, p.unreadable-1)
	}
	if err = cmp.Or(err, p.firstUnreadable); err == nil {
		err = p.writer.Close()
	} else if p.record(map[string]string{failureRecord: err.Error()}) == nil {
		// No header looks like this, so other programs fail too.
		_, _ = buffered.WriteString(strings.Repeat("!", 512))
		err = fmt.Errorf("%w: %w", ErrNotWhole, err)
	}
	return errors.Join(err, buffered.Flush())
}

type packer struct {
	root   *os.Root
	writer *tar.Writer
	out    *undisguising
	notify func(string)
	// replica is nil for a plain copy.
	replica *Replica
	// linked are the files of which more names may come.
	linked          map[[2]uint64]*linked
	unreadable      int
	firstUnreadable error
}

type linked struct {
	name     string
	modified time.Time
	left     int
}

// EachName calls visit with the names in a directory, holding only a few at a time.
func EachName(directory *os.File, visit func(name string) error) error {
	for {
		names, err := directory.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
	}
}

// open does not wait for a writer if the entry has just become a FIFO.
func open(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (p *packer) packRoot() error {
	if p.replica != nil {
		return p.packEntry(".")
	}
	directory, err := open(p.root, ".")
	if err != nil {
		return err
	}
	return p.packEntries(directory, ".")
}

func (p *packer) packEntries(directory *os.File, name string) error {
	defer func() { _ = directory.Close() }()
	var packErr error
	err := EachName(directory, func(child string) error {
		packErr = p.packEntry(path.Join(name, child))
		return packErr
	})
	if err != nil && packErr == nil {
		return p.leaveOut(name, err)
	}
	return err
}

// leaveOut is for an entry that could not be opened.
func (p *packer) leaveOut(name string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, syscall.ENOTDIR) {
		return p.notice(fmt.Sprintf("%q vanished during the copy", name))
	}
	if p.unreadable++; p.unreadable == 1 {
		p.firstUnreadable = fmt.Errorf("cannot read %q: %w", name, causeOf(cause))
	}
	return nil
}

func (p *packer) packEntry(name string) error {
	if p.replica.omits(name) {
		return nil
	}
	info, err := p.root.Lstat(name)
	var file *os.File
	// What was opened counts, since the name may be another file's by now.
	if err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		if file, err = open(p.root, name); err == nil {
			defer func() { _ = file.Close() }()
			info, err = file.Stat()
		}
	}
	if err != nil {
		return p.leaveOut(name, err)
	}
	// Only PAX keeps fractions of a second, which make goes by.
	header := tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	p.replica.describe(&header, info)
	switch info.Mode().Type() {
	case 0:
		return p.packFile(file, info, header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		if err := p.writer.WriteHeader(&header); err != nil {
			return err
		}
		return p.packEntries(file, name)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = p.root.Readlink(name); err != nil {
			return p.leaveOut(name, err)
		}
	default:
		// Tar has no type for a socket. This one tells the receiver that something was left out.
		header.Typeflag = tar.TypeFifo
	}
	return p.writer.WriteHeader(&header)
}

// twinOf returns the name under which a file has been packed already, or nothing.
func (p *packer) twinOf(name string, info fs.FileInfo) string {
	id, links := inodeOf(info)
	switch twin := p.linked[id]; {
	// A new file can have the number of one that was deleted.
	case twin != nil && twin.modified.Equal(info.ModTime()):
		if twin.left--; twin.left == 0 {
			delete(p.linked, id)
		}
		return twin.name
	case links > 1:
		p.linked[id] = &linked{name, info.ModTime(), links - 1}
	}
	return ""
}

func (p *packer) packFile(file *os.File, info fs.FileInfo, header tar.Header) (err error) {
	if header.Linkname = p.twinOf(header.Name, info); header.Linkname != "" {
		header.Typeflag = tar.TypeLink
		return p.writer.WriteHeader(&header)
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	extents := []Extent{{0, header.Size}}
	if IsSparse(info) && !strings.Contains(header.Name, disguisedRecord) {
		extents = Extents(file, header.Size)
		err = p.writeSparseHeader(header, extents)
	} else {
		err = p.writer.WriteHeader(&header)
	}
	if err != nil {
		return err
	}
	size, err := p.packContent(file, extents, header.Size)
	if err == nil && size < header.Size {
		err = p.record(map[string]string{sizeRecord: strconv.FormatInt(size, 10)})
	}
	if err != nil {
		return fmt.Errorf("copying %q: %w", header.Name, err)
	}
	if after, err := file.Stat(); err != nil || size < header.Size || after.Size() != header.Size || !after.ModTime().Equal(header.ModTime) {
		return p.notice(Changed(header.Name))
	}
	return nil
}

// packContent pads a file that has shrunk, since its size is written already, and returns where it ended.
func (p *packer) packContent(file *os.File, extents []Extent, size int64) (end int64, _ error) {
	for _, extent := range extents {
		copied, err := Copy(p.writer, io.NewSectionReader(file, extent.Offset, extent.Length))
		if copied < extent.Length {
			size = min(size, extent.Offset+copied)
		}
		for missing := extent.Length - copied; err == nil && missing > 0; missing -= int64(len(zeros)) {
			_, err = p.writer.Write(zeros[:min(missing, int64(len(zeros)))])
		}
		if err != nil {
			return 0, err
		}
	}
	return size, nil
}
