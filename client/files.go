package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// FileInfo describes a file in a workspace.
type FileInfo = streamapi.FileInfo

// FileType tells files, directories and links apart.
type FileType = streamapi.FileType

// The types of file. TypeSpecial is a FIFO, a socket or a device.
const (
	TypeFile      = streamapi.TypeFile
	TypeDirectory = streamapi.TypeDirectory
	TypeSymlink   = streamapi.TypeSymlink
	TypeSpecial   = streamapi.TypeSpecial
)

// Files are the files of one workspace. A relative path starts in the workspace's directory, and ~ is
// the home directory. Every call waits for the workspace's pod, and resumes a suspended workspace.
type Files struct {
	client *Client
	// resource and name are of the workspace, or of the run whose artifacts these are.
	resource, name string
	runAs          v1alpha1.RunAs
	progress       func(bytes int)
	notify         func(notice string)
}

// Files returns the files of a workspace. It makes no request.
func (c *Client) Files(workspace string) Files {
	return Files{client: c, resource: workspacesResource, name: workspace, notify: func(string) {}}
}

// WithProgress returns files whose transfers call report with the size of each piece.
func (f Files) WithProgress(report func(bytes int)) Files {
	f.progress = report
	return f
}

// WithNotices returns files whose Upload, Download and CopyTo call notify for each file that vanishes or changes
// during the copy, which is no error.
func (f Files) WithNotices(notify func(notice string)) Files {
	f.notify = notify
	return f
}

// As returns files that are read and written as another user, where a run could have that runAs.
func (f Files) As(user v1alpha1.RunAs) Files {
	f.runAs = user
	return f
}

func (f Files) target(endpoint, path string) target {
	query := url.Values{streamapi.ParamPath: {path}}
	if f.runAs != "" {
		query.Set(streamapi.ParamRunAs, string(f.runAs))
	}
	return target{resource: f.resource, name: f.name, subresource: "proxy" + endpoint, query: query}
}

// Stat describes a file, following links.
func (f Files) Stat(ctx context.Context, path string) (*FileInfo, error) {
	return call[FileInfo](ctx, f.client, http.MethodGet, f.target(streamapi.FilesStatPath, path), nil)
}

// List describes a directory's entries, sorted by name.
func (f Files) List(ctx context.Context, path string) ([]FileInfo, error) {
	entries, err := call[[]FileInfo](ctx, f.client, http.MethodGet, f.target(streamapi.FilesListPath, path), nil)
	if err != nil {
		return nil, err
	}
	sortByName(*entries)
	return *entries, nil
}

// Open reads a file. The caller closes it.
func (f Files) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return f.get(ctx, f.target(streamapi.AgentFilesPath, path), nil)
}

// ReadRange returns up to length bytes of a file from offset: fewer only at the file's end.
func (f Files) ReadRange(ctx context.Context, path string, offset, length int64) ([]byte, error) {
	if offset < 0 || length < 1 {
		return nil, fmt.Errorf("cannot read %d bytes from offset %d", length, offset)
	}
	header := http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", offset, uint64(offset)+uint64(length)-1)}}
	body, err := f.get(ctx, f.target(streamapi.AgentFilesPath, path), header)
	if hasCode(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closeQuietly(body)
	return io.ReadAll(body)
}

// Write replaces a file atomically, and makes missing parents. With a mode of 0, an existing file
// keeps its mode and a new one gets 0644. It fails for a file that the user may not write.
func (f Files) Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	return f.write(ctx, path, content, archive.Attributes{Mode: mode})
}

func (f Files) write(ctx context.Context, path string, content io.Reader, attributes archive.Attributes) error {
	_, err := f.put(ctx, f.targetWith(streamapi.AgentFilesPath, path, attributes), content)
	return err
}

func (f Files) targetWith(endpoint, path string, attributes archive.Attributes) target {
	to := f.target(endpoint, path)
	if attributes.Mode != 0 {
		to.query.Set(streamapi.ParamMode, strconv.FormatUint(uint64(attributes.Mode.Perm()), 8))
	}
	if !attributes.Modified.IsZero() {
		to.query.Set(streamapi.ParamModified, attributes.Modified.UTC().Format(time.RFC3339Nano))
	}
	if attributes.Sparse {
		to.query.Set(streamapi.ParamSparse, "true")
	}
	return to
}

// OpenTar reads what a directory holds as a tar archive. The caller closes it.
func (f Files) OpenTar(ctx context.Context, directory string) (io.ReadCloser, error) {
	return f.get(ctx, f.target(streamapi.FilesTarPath, directory), nil)
}

// WriteTar lays a tar archive over a directory, which it makes if need be. It returns the names of
// the FIFOs, sockets and devices, which it leaves out.
func (f Files) WriteTar(ctx context.Context, directory string, content io.Reader) (skipped []string, err error) {
	return f.writeTar(ctx, directory, content, archive.Attributes{})
}

func (f Files) writeTar(ctx context.Context, directory string, content io.Reader, attributes archive.Attributes) ([]string, error) {
	answer, err := f.put(ctx, f.targetWith(streamapi.FilesTarPath, directory, attributes), content)
	if err != nil {
		return nil, err
	}
	var unpacked streamapi.Unpacked
	err = json.Unmarshal(answer, &unpacked)
	for _, notice := range unpacked.Notices {
		f.notify(notice)
	}
	return unpacked.Skipped, err
}

func (f Files) get(ctx context.Context, to target, header http.Header) (io.ReadCloser, error) {
	body, err := retry(ctx, f.client, requestPatience, func() (io.ReadCloser, error) { return f.client.open(ctx, to, header) })
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{reportingReader{body, f.progress}, body}, nil
}

// put makes one attempt, because content can be read only once.
func (f Files) put(ctx context.Context, to target, content io.Reader) ([]byte, error) {
	return f.client.sendOnce(ctx, http.MethodPut, to, reportingReader{content, f.progress})
}

type reportingReader struct {
	reader io.Reader
	report func(bytes int)
}

func (r reportingReader) Read(buffer []byte) (int, error) {
	n, err := r.reader.Read(buffer)
	if r.report != nil {
		r.report(n)
	}
	return n, err
}
