// Package files serves a workspace's files from inside its pod.
package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var errBadRequest = errors.New("bad request")

// Locator returns the user whom a request acts as, and its absolute path.
type Locator func(runAs, path string) (users.Account, string, error)

// Handler serves streamapi.AgentFilesPath and the paths below it.
func Handler(locate Locator) http.Handler {
	return newHandler(locate, podGuard)
}

// An operation returns an error only before it has begun its answer.
type operation func(response http.ResponseWriter, request *http.Request, path string) error

func newHandler(locate Locator, files guard) http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]operation{
		"GET " + streamapi.AgentFilesPath:  files.read,
		"PUT " + streamapi.AgentFilesPath:  files.write,
		"GET " + streamapi.FilesStatPath:   files.stat,
		"GET " + streamapi.FilesListPath:   files.list,
		"GET " + streamapi.FilesTarPath:    files.pack,
		"PUT " + streamapi.FilesTarPath:    files.unpack,
		"PUT " + streamapi.FilesAppendPath: files.appendTo,
		"PUT " + streamapi.FilesMkdirPath:  files.mkdir,
		"PUT " + streamapi.FilesMovePath:   mover{files, locate}.move,
		"PUT " + streamapi.FilesRemovePath: files.remove,
	} {
		mux.HandleFunc(pattern, func(response http.ResponseWriter, request *http.Request) {
			query := request.URL.Query()
			user, path, err := locate(query.Get(streamapi.ParamRunAs), query.Get(streamapi.ParamPath))
			if err != nil {
				reply(response, request, err.Error(), http.StatusConflict)
			} else if err := user.Do(func() error { return serve(response, request, path) }); err != nil {
				reply(response, request, describeFailure(path, err), statusOf(err))
			}
		})
	}
	return mux
}

// reply goes on reading an upload for a moment. Closing at once would reset the connection, and its sender
// might see that instead of the answer.
func reply(response http.ResponseWriter, request *http.Request, message string, status int) {
	const lingering = time.Second
	control := http.NewResponseController(response)
	_ = control.EnableFullDuplex()
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	response.Header().Set("Content-Length", strconv.Itoa(len(message)+1))
	response.WriteHeader(status)
	_, _ = io.WriteString(response, message+"\n") //nolint:gosec // It is plain text.
	if request.Method == http.MethodPut && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingering)) == nil {
		_, _ = io.Copy(io.Discard, request.Body)
	}
}

func describeFailure(path string, err error) string {
	return fmt.Sprintf("%q: %s", path, strings.ReplaceAll(withoutPath(err).Error(), "\n", " "))
}

// withoutPath drops the name of a descriptor, or the path again. A write names the entry that failed.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Op != "write" {
		return pathErr.Err
	}
	return err
}

func statusOf(err error) int {
	isAny := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
	switch {
	case isAny(fs.ErrNotExist):
		return http.StatusNotFound
	case isAny(fs.ErrPermission, syscall.EROFS, errProtected):
		return http.StatusForbidden
	case isAny(errChanged):
		return http.StatusPreconditionFailed
	case isAny(syscall.ENOSPC, syscall.EDQUOT):
		return http.StatusInsufficientStorage
	case isAny(syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.EBUSY, fs.ErrExist, errSpecial, errNotMoved):
		return http.StatusConflict
	case isAny(syscall.EINVAL, syscall.ENAMETOOLONG, io.ErrUnexpectedEOF, archive.ErrBadArchive, archive.ErrNotWhole, errBadRequest, errWholeRoot):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// abort breaks the connection, so that an answer that stops short cannot pass for a whole one.
func abort(response http.ResponseWriter) {
	_ = http.NewResponseController(response).Flush()
	panic(http.ErrAbortHandler)
}

// closeQuietly closes something that was only read.
func closeQuietly(closer io.Closer) { _ = closer.Close() }
