// Package archive copies files and directory trees as streams, in a pod and on a user's machine
// alike. All access goes through an os.Root, so no name or link leads outside it.
package archive

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Copy is io.Copy in pieces large enough that system calls do not bound a transfer.
func Copy(to io.Writer, from io.Reader) (int64, error) {
	buffer, _ := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would bring their own small buffers.
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}

// Attributes are what a file has beside its content.
type Attributes struct {
	// Mode loses what the umask forbids.
	Mode fs.FileMode
	// Modified is left to the system if it is zero.
	Modified time.Time
	// Sparse makes holes of runs of zeros.
	Sparse bool
	// Prepare, if set, is called before the file takes its name.
	Prepare func(*os.File)
}

// Replace writes content to name, and makes missing parents. Readers see the old file or the whole new
// one, and a failure leaves the old.
func Replace(root *os.Root, name string, attributes Attributes, content io.Reader) error {
	return replaceWith(root, name, func(temporary string) error {
		file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, attributes.Mode.Perm())
		if err != nil {
			return err
		}
		if attributes.Sparse {
			size, copyErr := Copy(&holeWriter{file: file}, content)
			err = cmp.Or(copyErr, file.Truncate(size))
		} else {
			_, err = Copy(file, content)
		}
		if attributes.Prepare != nil {
			attributes.Prepare(file)
		}
		if err = errors.Join(err, file.Close()); err == nil && !attributes.Modified.IsZero() {
			// Some volumes have no times to set.
			_ = root.Chtimes(temporary, time.Time{}, attributes.Modified)
		}
		return err
	})
}

// replaceWith has create make an entry beside name, and renames it to name.
func replaceWith(root *os.Root, name string, create func(temporary string) error) error {
	temporary := filepath.Join(filepath.Dir(name), ".cmdrun-"+rand.Text())
	err := create(temporary)
	// Nothing has been read by then.
	if errors.Is(err, fs.ErrNotExist) {
		if err = root.MkdirAll(filepath.Dir(name), 0o777); err == nil {
			err = create(temporary)
		}
	}
	if err == nil {
		err = root.Rename(temporary, name)
	}
	// Also after a success: renaming a hard link over its twin leaves both.
	_ = root.Remove(temporary)
	return blame(name, err)
}

// blame reports err under the name that the user knows, not the temporary one.
func blame(name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "write", Path: name, Err: causeOf(err)}
}

func causeOf(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
