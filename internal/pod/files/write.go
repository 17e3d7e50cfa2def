package files

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const newFileMode fs.FileMode = 0o644

var errChanged = errors.New("the file has changed since it was read")

// conditionalWrites take turns, so that of two edits of one file neither undoes the other.
var conditionalWrites sync.Mutex

func (g guard) write(response http.ResponseWriter, request *http.Request, path string) error {
	if strings.HasSuffix(path, "/") {
		return syscall.EISDIR
	}
	root, name, err := g.openParent(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	if digest := request.URL.Query().Get(streamapi.ParamIfSHA256); digest != "" {
		conditionalWrites.Lock()
		defer conditionalWrites.Unlock()
		if err := g.requireDigest(path, digest); err != nil {
			return err
		}
	}
	attributes, err := attributesFor(root, name, request.URL.Query())
	if err == nil {
		err = archive.Replace(root, name, attributes, request.Body)
	}
	return done(response, err)
}

func (g guard) requireDigest(path, wanted string) error {
	file, err := g.openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	digest := sha256.New()
	if _, err = archive.Copy(digest, file); err == nil && hex.EncodeToString(digest.Sum(nil)) != wanted {
		return errChanged
	}
	return err
}

// attributesFor keeps the owner of the file being replaced, and its mode unless another was asked for.
func attributesFor(root *os.Root, name string, query url.Values) (attributes archive.Attributes, err error) {
	uid, gid := -1, -1
	attributes = archive.Attributes{Mode: newFileMode, Sparse: query.Get(streamapi.ParamSparse) == "true"}
	if existing, err := root.Lstat(name); err == nil && existing.Mode().Type() != fs.ModeSymlink {
		if err := cmp.Or(requireRegular(existing), requireWritable(root, name)); err != nil {
			return attributes, err
		}
		attributes.Mode = existing.Mode().Perm()
		if stat, ok := existing.Sys().(*syscall.Stat_t); ok {
			uid, gid = int(stat.Uid), int(stat.Gid)
		}
	}
	if attributes, err = withRequested(attributes, query); err != nil {
		return attributes, err
	}
	mode := attributes.Mode
	attributes.Prepare = func(file *os.File) {
		// Only root may give a file away, and some volumes have no modes. This one is without the umask.
		_, _ = file.Chown(uid, gid), file.Chmod(mode)
	}
	return attributes, nil
}

func withRequested(attributes archive.Attributes, query url.Values) (_ archive.Attributes, err error) {
	if requested := query.Get(streamapi.ParamMode); requested != "" {
		bits, err := strconv.ParseUint(requested, 8, 9)
		if attributes.Mode = fs.FileMode(bits); err != nil {
			return attributes, fmt.Errorf("%w: mode must be octal, from 0 to 777, not %q", errBadRequest, requested)
		}
	}
	if requested := query.Get(streamapi.ParamModified); requested != "" {
		if attributes.Modified, err = time.Parse(time.RFC3339, requested); err != nil {
			return attributes, fmt.Errorf("%w: modified must be a time such as 2026-01-31T12:00:00Z, not %q", errBadRequest, requested)
		}
	}
	return attributes, nil
}

// requireWritable asks for the right to the file itself, which renaming over it would not.
func requireWritable(root *os.Root, name string) error {
	file, err := root.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	if err := unix.Access(descriptorPath(file), unix.W_OK); errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (g guard) unpack(response http.ResponseWriter, request *http.Request, path string) error {
	attributes, err := withRequested(archive.Attributes{Mode: fs.ModePerm}, request.URL.Query())
	if err != nil {
		return err
	}
	root, err := g.openTree(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		if err = g.makeDirectory(path, attributes.Mode); err == nil {
			root, err = g.openTree(path)
		}
	}
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	var unpacked streamapi.Unpacked
	unpacked.Skipped, err = archive.Unpack(root, request.Body, unpacked.Note)
	if isNew {
		err = cmp.Or(err, archive.Finish(root, attributes))
	}
	if err != nil {
		return err
	}
	response.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(response).Encode(unpacked)
}

func (g guard) makeDirectory(path string, mode fs.FileMode) error {
	root, name, err := g.openParent(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	if err := root.MkdirAll(filepath.Dir(filepath.Clean(name)), fs.ModePerm); err != nil {
		return err
	}
	return root.MkdirAll(name, mode|0o700)
}
