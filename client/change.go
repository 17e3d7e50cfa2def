package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Append adds to the end of a file, which it makes with its parents if need be.
func (f Files) Append(ctx context.Context, path string, content io.Reader) error {
	_, err := f.put(ctx, f.target(streamapi.FilesAppendPath, path), content)
	return err
}

// Edit replaces a file of at most maxBytes with what change makes of its content. If the file is written
// meanwhile, it starts again, so that edits made at the same time all last.
func (f Files) Edit(ctx context.Context, path string, maxBytes int64, change func([]byte) ([]byte, error)) error {
	for pace := (attempts{patience: requestPatience}); ; {
		before, err := f.ReadRange(ctx, path, 0, maxBytes+1)
		if err != nil {
			return err
		}
		if int64(len(before)) > maxBytes {
			return fmt.Errorf("%q has more than the %d bytes that can be edited this way", path, maxBytes)
		}
		to := f.target(streamapi.AgentFilesPath, path)
		to.query.Set(streamapi.ParamIfSHA256, fmt.Sprintf("%x", sha256.Sum256(before)))
		after, err := change(before)
		if err != nil {
			return err
		}
		if _, err = f.put(ctx, to, bytes.NewReader(after)); !hasCode(err, http.StatusPreconditionFailed) || !pace.wait(ctx) {
			return err
		}
	}
}

// Mkdir makes a directory with its parents, and leaves one that exists as it is. A mode of 0 stands for 0755.
func (f Files) Mkdir(ctx context.Context, path string, mode fs.FileMode) error {
	return f.change(ctx, f.targetWith(streamapi.FilesMkdirPath, path, archive.Attributes{Mode: mode}))
}

// Move gives a file, link or directory the path to, and makes missing parents. It replaces a file there.
func (f Files) Move(ctx context.Context, from, to string) error {
	move := f.target(streamapi.FilesMovePath, from)
	move.query.Set(streamapi.ParamTo, to)
	return f.change(ctx, move)
}

// Remove removes a file, a link or an empty directory.
func (f Files) Remove(ctx context.Context, path string) error {
	return f.change(ctx, f.target(streamapi.FilesRemovePath, path))
}

// RemoveAll is Remove for a directory with all that it holds too. It follows no link in it.
func (f Files) RemoveAll(ctx context.Context, path string) error {
	remove := f.target(streamapi.FilesRemovePath, path)
	remove.query.Set(streamapi.ParamRecursive, "true")
	return f.change(ctx, remove)
}

// change makes one attempt, since a second could undo what a command has done meanwhile.
func (f Files) change(ctx context.Context, to target) error {
	_, err := f.client.sendOnce(ctx, http.MethodPut, to, nil)
	return err
}
