package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const newFileMode fs.FileMode = 0o644

func (g guard) write(response http.ResponseWriter, request *http.Request, path string) error {
	if strings.HasSuffix(path, "/") {
		return syscall.EISDIR
	}
	root, name, err := g.openParent(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	mode, err := modeFor(root, name, request.URL.Query().Get(streamapi.ParamMode))
	if err != nil {
		return err
	}
	if err := archive.Replace(root, name, mode, request.Body); err != nil {
		return err
	}
	// Gives back what the umask took. Some volumes have no modes, and the file is written by now.
	_ = root.Chmod(name, mode)
	response.WriteHeader(http.StatusNoContent)
	return nil
}

// modeFor returns the mode that was asked for, else that of the file being replaced.
func modeFor(root *os.Root, name, requested string) (fs.FileMode, error) {
	mode := newFileMode
	if existing, err := root.Lstat(name); err == nil && existing.Mode().Type() != fs.ModeSymlink {
		if err := requireRegular(existing); err != nil {
			return 0, err
		}
		mode = existing.Mode().Perm()
	}
	if requested == "" {
		return mode, nil
	}
	bits, err := strconv.ParseUint(requested, 8, 9)
	if err != nil {
		return 0, fmt.Errorf("%w: mode must be octal, from 0 to 777, not %q", errBadRequest, requested)
	}
	return fs.FileMode(bits), nil
}

func (g guard) unpack(response http.ResponseWriter, request *http.Request, path string) error {
	root, err := g.openTree(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = g.makeDirectory(path); err == nil {
			root, err = g.openTree(path)
		}
	}
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	skipped, err := archive.Unpack(root, request.Body)
	if err != nil {
		return err
	}
	response.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(response).Encode(streamapi.Unpacked{Skipped: skipped})
}

func (g guard) makeDirectory(path string) error {
	root, name, err := g.openParent(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	return root.MkdirAll(name, 0o777)
}
