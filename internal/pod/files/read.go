package files

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

func (g guard) read(response http.ResponseWriter, request *http.Request, path string) error {
	file, err := g.openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	response.Header().Set("Content-Type", streamapi.BinaryContentType)
	http.ServeContent(LargeWrites{response}, request, "", time.Time{}, file)
	return nil
}

// LargeWrites spares a download most of its system calls.
type LargeWrites struct{ http.ResponseWriter }

// ReadFrom implements io.ReaderFrom.
func (w LargeWrites) ReadFrom(from io.Reader) (int64, error) {
	return archive.Copy(w.ResponseWriter, from)
}

func (g guard) stat(response http.ResponseWriter, _ *http.Request, path string) error {
	held, err := g.pin(path)
	if err != nil {
		return err
	}
	defer closeQuietly(held)
	response.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(response).Encode(describe(held.info))
}

func (g guard) list(response http.ResponseWriter, request *http.Request, path string) error {
	root, _, err := g.openDirectory(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	if query := request.URL.Query(); query.Has(streamapi.ParamLimit) || query.Has(streamapi.ParamOffset) {
		return writePage(response, root, query)
	}
	directory, err := root.Open(".")
	if err != nil {
		return err
	}
	defer closeQuietly(directory)
	response.Header().Set("Content-Type", "application/json")
	if writeEntries(response, root, directory) != nil {
		abort(response)
	}
	return nil
}

// writeEntries streams a JSON array. A failed write shows in the next one, which is checked.
func writeEntries(to io.Writer, root *os.Root, directory *os.File) error {
	encoder, separator := json.NewEncoder(to), ""
	_, _ = io.WriteString(to, "[")
	err := archive.EachName(directory, func(name string) error {
		entry, err := describeEntry(root, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		_, _ = io.WriteString(to, separator)
		separator = ","
		return encoder.Encode(entry)
	})
	if err == nil {
		_, err = io.WriteString(to, "]\n")
	}
	return err
}

func describeEntry(root *os.Root, name string) (streamapi.FileInfo, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return streamapi.FileInfo{}, err
	}
	entry := describe(info)
	if entry.Type == streamapi.TypeSymlink {
		entry.Target, _ = root.Readlink(name)
	}
	return entry, nil
}

func describe(info fs.FileInfo) streamapi.FileInfo {
	entry := streamapi.FileInfo{Name: info.Name(), Mode: info.Mode().Perm(), Modified: info.ModTime().UTC()}
	switch info.Mode().Type() {
	case 0:
		entry.Type, entry.Size, entry.Sparse = streamapi.TypeFile, info.Size(), archive.IsSparse(info)
	case fs.ModeDir:
		entry.Type = streamapi.TypeDirectory
	case fs.ModeSymlink:
		entry.Type = streamapi.TypeSymlink
	default:
		entry.Type = streamapi.TypeSpecial
	}
	return entry
}

func (g guard) pack(response http.ResponseWriter, _ *http.Request, path string) error {
	root, err := g.openTree(path)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	response.Header().Set("Content-Type", streamapi.BinaryContentType)
	if err := archive.Pack(root, response, func(string) {}); err != nil && !errors.Is(err, archive.ErrNotWhole) {
		abort(response)
	}
	return nil
}
