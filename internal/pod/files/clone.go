package files

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Cloner serves streamapi.FilesClonePath. It acts with the agent's own rights, since a clone has every user's files.
type Cloner struct {
	// Path says where a path of the pod really is.
	Path func(string) string
	// User is the workspace's.
	User func() (users.Account, error)
	// Durable is set if the directories outlive the pod.
	Durable bool

	filling sync.Mutex
}

func (c *Cloner) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	serve, path := c.send, request.URL.Query().Get(streamapi.ParamPath)
	if request.Method == http.MethodPut {
		serve = c.fill
	}
	if err := serve(response, request, c.Path(path)); err != nil {
		reply(response, request, describeFailure(path, err), http.StatusConflict)
	}
}

func (c *Cloner) open(request *http.Request, path string) (*archive.Replica, error) {
	user, err := c.User()
	if err != nil {
		return nil, err
	}
	root, realPath, err := podGuard.openDirectory(path)
	if err != nil {
		return nil, err
	}
	replica := &archive.Replica{Root: root, UID: int(user.UID), GID: int(user.GID)}
	for _, mount := range request.URL.Query()[streamapi.ParamMount] {
		// The image may have a link on the way there, such as /var/run.
		directory, rest, _ := archive.Anchor(c.Path(mount))
		resolved, _ := filepath.EvalSymlinks(directory)
		if name, err := filepath.Rel(realPath, filepath.Join(resolved, rest)); err == nil && name != "." && filepath.IsLocal(name) {
			replica.Omitted = append(replica.Omitted, name)
		}
	}
	return replica, nil
}

func (c *Cloner) send(response http.ResponseWriter, request *http.Request, path string) error {
	replica, err := c.open(request, path)
	if errors.Is(err, fs.ErrNotExist) {
		return done(response, nil)
	} else if err != nil {
		return err
	}
	defer closeQuietly(replica.Root)
	if err := replica.Pack(response); err != nil && !errors.Is(err, archive.ErrNotWhole) {
		abort(response)
	}
	return nil
}

// fill replaces a directory only once in a pod's life. A manager that is late must not undo a command's work.
func (c *Cloner) fill(response http.ResponseWriter, request *http.Request, path string) error {
	c.filling.Lock()
	defer c.filling.Unlock()
	receipt := filepath.Join(c.Path(podlayout.StateDir), fmt.Sprintf(".cloned-%x", sha256.Sum256([]byte(path))))
	answer, err := os.ReadFile(receipt)
	if err != nil {
		if answer, err = c.replace(request, path); err == nil {
			err = os.WriteFile(receipt, answer, 0o600) //nolint:gosec // Its name is a digest.
		}
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		reply(response, request, "the copy broke off", http.StatusServiceUnavailable)
	case err != nil:
		return err
	default:
		reply(response, request, string(answer), http.StatusOK)
	}
	return nil
}

func (c *Cloner) replace(request *http.Request, path string) ([]byte, error) {
	if err := os.MkdirAll(path, 0o755); err != nil { //nolint:gosec // As mkdir would.
		return nil, err
	}
	replica, err := c.open(request, path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(replica.Root)
	var unpacked streamapi.Unpacked
	skipped, err := replica.Unpack(request.Body, unpacked.Note)
	if err == nil && c.Durable {
		err = syncVolume(replica.Root)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range skipped {
		unpacked.Note(fmt.Sprintf("%.200q was left out, since it is a FIFO, a socket or a device", name))
	}
	return json.Marshal(unpacked)
}

func syncVolume(root *os.Root) error {
	directory, err := root.Open(".")
	if err != nil {
		return err
	}
	defer closeQuietly(directory)
	return unix.Syncfs(int(directory.Fd()))
}
