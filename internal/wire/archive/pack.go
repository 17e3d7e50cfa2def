package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// failureRecord is a PAX record that tells the receiver why an archive stops short.
const failureRecord = "COMMANDRUN.failure"

// Pack writes what root holds as a tar archive. Links are stored, not followed. After an error the
// archive has no end marker, so that it cannot pass for a whole one.
func Pack(root *os.Root, to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	writer := tar.NewWriter(buffered)
	err := packDirectory(writer, root, ".")
	if err == nil {
		err = writer.Close()
	} else if writer.WriteHeader(&tar.Header{
		Typeflag:   tar.TypeXGlobalHeader,
		PAXRecords: map[string]string{failureRecord: err.Error()},
	}) == nil {
		_ = writer.Flush()
	}
	return errors.Join(err, buffered.Flush())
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

func packDirectory(writer *tar.Writer, root *os.Root, name string) error {
	directory, err := open(root, name)
	if err != nil {
		return err
	}
	defer func() { _ = directory.Close() }()
	return EachName(directory, func(child string) error {
		return packEntry(writer, root, path.Join(name, child))
	})
}

func packEntry(writer *tar.Writer, root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return packFile(writer, root, header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		return packDirectory(writer, root, name)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
	default:
		// Tar has no type for a socket. This one tells the receiver that something was left out.
		header.Typeflag = tar.TypeFifo
	}
	return writer.WriteHeader(header)
}

func packFile(writer *tar.Writer, root *os.Root, header *tar.Header) error {
	file, err := open(root, header.Name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	copied, err := Copy(writer, io.LimitReader(file, header.Size))
	if err == nil && copied < header.Size {
		return fmt.Errorf("%q shrank while it was read", header.Name)
	}
	return err
}
