package files

import (
	"io"
	"io/fs"
	"os"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// Snapshot writes a file, or what a directory holds as a tar archive. admit is asked first, and may refuse.
// After archive.ErrNotWhole, all that could be read has been written.
func Snapshot(path string, to io.Writer, admit func(fs.FileInfo) error, notify func(notice string)) error {
	held, err := podGuard.pin(path)
	if err != nil {
		return withoutPath(err)
	}
	defer closeQuietly(held)
	if err := admit(held.info); err != nil {
		return err
	}
	if held.info.IsDir() {
		root, err := podGuard.openTree(descriptorPath(held.File))
		if err != nil {
			return withoutPath(err)
		}
		defer closeQuietly(root)
		return archive.Pack(root, to, notify)
	}
	file, err := podGuard.openFile(descriptorPath(held.File), os.O_RDONLY)
	if err != nil {
		return withoutPath(err)
	}
	defer closeQuietly(file)
	_, err = archive.Copy(to, io.LimitReader(file, held.info.Size()))
	if after, statErr := file.Stat(); err == nil && statErr == nil && !after.ModTime().Equal(held.info.ModTime()) {
		notify(archive.Changed(path))
	}
	return withoutPath(err)
}
