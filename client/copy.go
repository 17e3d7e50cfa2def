package client

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// Upload copies a local file or directory so that it becomes remote, in constant memory. A
// directory is laid over one that exists. It returns the names of the FIFOs, sockets and devices in
// a directory, which it leaves out.
func (f Files) Upload(ctx context.Context, local, remote string) (skipped []string, err error) {
	info, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return f.uploadDirectory(ctx, local, remote)
	}
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(file)
	return nil, f.Write(ctx, remote, file, info.Mode().Perm())
}

func (f Files) uploadDirectory(ctx context.Context, local, remote string) ([]string, error) {
	root, err := os.OpenRoot(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(root)
	reader, writer := io.Pipe()
	defer closeQuietly(reader)
	go func() { writer.CloseWithError(archive.Pack(root, writer)) }()
	return f.WriteTar(ctx, remote, reader)
}

// Download is the reverse of Upload. Whatever the workspace sends, it writes nothing outside local,
// and it replaces each file only once it has all of it.
func (f Files) Download(ctx context.Context, remote, local string) (skipped []string, err error) {
	info, err := f.Stat(ctx, remote)
	if err != nil {
		return nil, err
	}
	if info.Type == TypeDirectory {
		return f.downloadDirectory(ctx, remote, local)
	}
	content, err := f.Open(ctx, remote)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(content)
	return nil, saveFile(local, info, content)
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
	return archive.Replace(root, name, info.Mode, content)
}

func (f Files) downloadDirectory(ctx context.Context, remote, local string) ([]string, error) {
	content, err := f.OpenTar(ctx, remote)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(content)
	if err := os.MkdirAll(local, 0o777); err != nil { //nolint:gosec // The umask applies, as with mkdir.
		return nil, err
	}
	root, err := os.OpenRoot(local)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(root)
	return archive.Unpack(root, content)
}
