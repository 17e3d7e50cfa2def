package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// Upload copies a local file or directory so that it becomes remote, with its times, hard links and
// holes. A directory is laid over one that exists. It returns the names of the FIFOs, sockets and devices in
// a directory, which it leaves out.
func (f Files) Upload(ctx context.Context, local, remote string) (skipped []string, err error) {
	info, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return f.uploadDirectory(ctx, local, remote, archive.Attributes{Mode: info.Mode().Perm(), Modified: info.ModTime()})
	}
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(file)
	attributes := archive.Attributes{Mode: info.Mode().Perm(), Sparse: archive.IsSparse(info)}
	if info.Mode().IsRegular() {
		attributes.Modified = info.ModTime()
	}
	err = f.write(ctx, remote, file, attributes)
	if after, statErr := file.Stat(); err == nil && statErr == nil && info.Mode().IsRegular() && !after.ModTime().Equal(info.ModTime()) {
		f.notify(archive.Changed(local))
	}
	return nil, err
}

func (f Files) uploadDirectory(ctx context.Context, local, remote string, attributes archive.Attributes) ([]string, error) {
	root, err := os.OpenRoot(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(root)
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		// The archive itself tells of a failure, so that all before it still arrives.
		packed <- archive.Pack(root, writer, f.notify)
		closeQuietly(writer)
	}()
	skipped, err := f.WithNotices(func(string) {}).writeTar(ctx, remote, reader, attributes)
	closeQuietly(reader)
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return skipped, fmt.Errorf("%s: %w", local, packErr)
	}
	return skipped, err
}

// Download is the reverse of Upload. Whatever the workspace sends, it writes nothing outside local,
// and it replaces each file only once it has all of it.
func (f Files) Download(ctx context.Context, remote, local string) (skipped []string, err error) {
	info, err := f.Stat(ctx, remote)
	if err != nil {
		return nil, err
	}
	if info.Type == TypeDirectory {
		return f.downloadDirectory(ctx, remote, local, attributesOf(info))
	}
	content, err := f.Open(ctx, remote)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(content)
	if err := saveFile(local, info, content); err != nil {
		return nil, err
	}
	f.noteChange(ctx, remote, info)
	return nil, nil
}

func (f Files) noteChange(ctx context.Context, path string, before *FileInfo) {
	// A file that has been still for a while is not worth another request.
	if f.resource == workspacesResource && time.Since(before.Modified) < time.Minute {
		if after, err := f.Stat(ctx, path); err == nil && !after.Modified.Equal(before.Modified) {
			f.notify(archive.Changed(path))
		}
	}
}

// CopyTo copies a file or directory so that it becomes targetPath in another workspace, as Download and Upload
// would. The bytes pass through this process, and are stored nowhere on the way.
func (f Files) CopyTo(ctx context.Context, path string, target Files, targetPath string) (skipped []string, err error) {
	if f.resource == target.resource && f.name == target.name && f.client.namespace == target.client.namespace && f.client.server.String() == target.client.server.String() {
		return nil, fmt.Errorf("both paths are in the workspace %s: run cp there", f.name)
	}
	info, err := f.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	open, attributes := f.Open, attributesOf(info)
	if info.Type == TypeDirectory {
		open = f.OpenTar
	}
	content, err := open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(content)
	if target = target.WithProgress(nil).WithNotices(f.notify); info.Type == TypeDirectory {
		return target.writeTar(ctx, targetPath, content, attributes)
	}
	if err = target.write(ctx, targetPath, content, attributes); err == nil {
		f.noteChange(ctx, path, info)
	}
	return nil, err
}

func attributesOf(info *FileInfo) archive.Attributes {
	return archive.Attributes{Mode: info.Mode, Modified: info.Modified, Sparse: info.Sparse}
}

func saveFile(local string, info *FileInfo, content io.Reader) error {
	if existing, err := os.Stat(local); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%q exists and is not a regular file", local)
	}
	directory, name, err := archive.Anchor(local)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(directory)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	return archive.Replace(root, name, attributesOf(info), content)
}

func (f Files) downloadDirectory(ctx context.Context, remote, local string, attributes archive.Attributes) ([]string, error) {
	content, err := f.OpenTar(ctx, remote)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(content)
	_, absent := os.Stat(local)
	// The umask applies, as with mkdir.
	if err := cmp.Or(os.MkdirAll(filepath.Dir(filepath.Clean(local)), fs.ModePerm), os.MkdirAll(local, attributes.Mode.Perm()|0o700)); err != nil { //nolint:gosec // As mkdir would.
		return nil, err
	}
	root, err := os.OpenRoot(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(root)
	skipped, err := archive.Unpack(root, content, f.notify)
	if absent != nil {
		err = cmp.Or(err, archive.Finish(root, attributes))
	}
	return skipped, err
}
