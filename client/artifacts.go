package client

import (
	"context"
	"io"
)

// Artifacts are what a finished run has kept of its spec.artifacts. A path is one of those, or lies below one.
type Artifacts struct{ files Files }

// Artifacts returns those of a run. It makes no request.
func (c *Client) Artifacts(run string) Artifacts {
	files := c.Files(run)
	files.resource = runsResource
	return Artifacts{files}
}

// WithProgress is as for Files.
func (a Artifacts) WithProgress(report func(bytes int)) Artifacts {
	return Artifacts{a.files.WithProgress(report)}
}

// WithNotices is as for Files.
func (a Artifacts) WithNotices(notify func(notice string)) Artifacts {
	return Artifacts{a.files.WithNotices(notify)}
}

// Stat describes a file. It follows no link within an artifact.
func (a Artifacts) Stat(ctx context.Context, path string) (*FileInfo, error) {
	return a.files.Stat(ctx, path)
}

// Open reads a file. The caller closes it.
func (a Artifacts) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return a.files.Open(ctx, path)
}

// Download copies a file or directory so that it becomes local, as Files.Download does.
func (a Artifacts) Download(ctx context.Context, path, local string) (skipped []string, err error) {
	return a.files.Download(ctx, path, local)
}

// CopyTo copies a file or directory into a workspace, as Files.CopyTo does.
func (a Artifacts) CopyTo(ctx context.Context, path string, target Files, targetPath string) (skipped []string, err error) {
	return a.files.CopyTo(ctx, path, target, targetPath)
}
