package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// done answers a change that has succeeded.
func done(response http.ResponseWriter, err error) error {
	if err == nil {
		response.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (g guard) mkdir(response http.ResponseWriter, request *http.Request, path string) error {
	attributes, err := withRequested(archive.Attributes{Mode: fs.ModePerm}, request.URL.Query())
	if err != nil {
		return err
	}
	existing, _, err := g.openDirectory(path)
	if err == nil {
		closeQuietly(existing)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return done(response, err)
	}
	if err := g.makeDirectory(path, attributes.Mode); err != nil || !request.URL.Query().Has(streamapi.ParamMode) {
		return done(response, err)
	}
	made, _, err := g.openDirectory(path)
	if err != nil {
		return err
	}
	defer closeQuietly(made)
	return done(response, made.Chmod(".", attributes.Mode))
}

func (g guard) remove(response http.ResponseWriter, request *http.Request, path string) error {
	query := request.URL.Query()
	recursive, err := streamapi.ParseSwitch(query, streamapi.ParamRecursive)
	if err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	doomed, err := g.openEntry(query.Get(streamapi.ParamPath), path)
	if err != nil {
		return err
	}
	defer closeQuietly(doomed.directory)
	if err = doomed.directory.Remove(doomed.name); recursive && errors.Is(err, syscall.ENOTEMPTY) {
		err = doomed.directory.RemoveAll(doomed.name)
	}
	return done(response, err)
}

// appendTo takes a part of an upload back, unless something else has written since.
func (g guard) appendTo(response http.ResponseWriter, request *http.Request, path string) error {
	file, err := g.openForAppending(path)
	if err != nil {
		return err
	}
	before, err := file.Stat()
	if err == nil {
		var count int64
		if count, err = archive.Copy(file, request.Body); err != nil {
			if after, statErr := file.Stat(); statErr == nil && after.Size() == before.Size()+count {
				_ = file.Truncate(before.Size())
			}
		}
	}
	return done(response, cmp.Or(err, file.Close()))
}

func (g guard) openForAppending(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_APPEND
	file, err := g.openFile(path, flags)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if strings.HasSuffix(path, "/") {
		return nil, syscall.EISDIR
	}
	root, name, err := g.openParent(path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(root)
	if err := root.MkdirAll(filepath.Dir(name), fs.ModePerm); err != nil {
		return nil, err
	}
	if file, err = root.OpenFile(name, flags|os.O_CREATE|os.O_EXCL, newFileMode); errors.Is(err, fs.ErrExist) {
		return g.openFile(path, flags)
	}
	return file, err
}
