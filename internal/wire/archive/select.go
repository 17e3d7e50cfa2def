package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// next is tar.Reader.Next for what Pack wrote. It tells a failure of the source from one of the archive.
func next(reader *tar.Reader, from *Seeker) (*tar.Header, error) {
	header, err := reader.Next()
	switch {
	case from.failure != nil:
		return nil, from.failure
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: %w", ErrBadArchive, err)
	}
	return header, err
}

// Find returns the entry of an archive that has a clean name, and its content. For a hard link, that is its twin.
func Find(from *Seeker, name string) (*tar.Header, io.Reader, error) {
	header, content, err := findEntry(from, name)
	if err == nil && header.Typeflag == tar.TypeLink {
		return findEntry(from, path.Clean(header.Linkname))
	}
	return header, content, err
}

func findEntry(from *Seeker, name string) (*tar.Header, io.Reader, error) {
	_, _ = from.Seek(0, io.SeekStart)
	for reader := tar.NewReader(from); ; {
		switch header, err := next(reader, from); {
		case errors.Is(err, io.EOF):
			return nil, nil, fs.ErrNotExist
		case err != nil:
			return nil, nil, err
		case header.PAXRecords[failureRecord] != "":
			return nil, nil, fmt.Errorf("%w: %s", ErrNotWhole, header.PAXRecords[failureRecord])
		case header.Typeflag != tar.TypeXGlobalHeader && path.Clean(header.Name) == name:
			return header, reader, nil
		}
	}
}

// Subtree writes what one directory of an archive holds as an archive of its own.
func Subtree(to io.Writer, open Opener, directory string) error {
	from, twins, buffered := NewSeeker(open), NewSeeker(open), bufio.NewWriterSize(to, 64<<10)
	defer func() { _, _ = from.Close(), twins.Close() }()
	reader, writer := tar.NewReader(from), tar.NewWriter(buffered)
	for included := false; ; {
		header, err := next(reader, from)
		switch {
		case errors.Is(err, io.EOF):
			return errors.Join(writer.Close(), buffered.Flush())
		case err != nil:
			return err
		case header.Typeflag != tar.TypeXGlobalHeader:
			included, err = copyIfWithin(writer, header, reader, directory+"/", twins)
		case header.PAXRecords[failureRecord] != "":
			// What could not be read may lie in this directory. Without its end marker, the archive says so.
			return errors.Join(writer.WriteHeader(header), writer.Flush(), buffered.Flush())
		case included:
			err = writer.WriteHeader(header)
		}
		if err != nil {
			return err
		}
	}
}

func copyIfWithin(to *tar.Writer, header *tar.Header, content io.Reader, prefix string, twins *Seeker) (included bool, err error) {
	name, within := strings.CutPrefix(header.Name, prefix)
	if !within || name == "" {
		return false, nil
	}
	target := header.Linkname
	if header.Typeflag == tar.TypeLink {
		if target, within = strings.CutPrefix(target, prefix); !within {
			if header, content, err = findEntry(twins, path.Clean(target)); err != nil {
				return true, err
			}
			target = header.Linkname
		}
	}
	if err := to.WriteHeader(&tar.Header{
		Typeflag: header.Typeflag, Name: name, Linkname: target, Size: header.Size, Mode: header.Mode, ModTime: header.ModTime, Format: tar.FormatPAX,
	}); err != nil {
		return true, err
	}
	_, err = Copy(to, content)
	return true, err
}
