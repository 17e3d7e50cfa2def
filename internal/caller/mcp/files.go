package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	entriesPerPage = 200
	// maxFileBytes is what one call can write, in either encoding, and the largest file that it can edit.
	maxFileBytes = 8 << 20
)

// withFiles blames a failure on the workspace if that is gone.
func (c *call) withFiles(ctx context.Context, use func(context.Context, client.Files) error) error {
	if err := c.provideWorkspace(ctx); err != nil {
		return err
	}
	patient, stop := c.patiently(ctx)
	defer stop()
	switch err := use(patient, c.client.Files(c.workspace)); {
	case err == nil:
		return nil
	case waitIsOver(patient):
		return c.whyLate(ctx)
	default:
		return cmp.Or(c.loss(ctx), err)
	}
}

func (c *call) whyLate(ctx context.Context) error {
	if workspace, err := c.client.GetWorkspace(ctx, c.workspace); err == nil && workspace.Readiness().Reason == v1alpha1.ReasonPending {
		return fmt.Errorf("the workspace %s is not ready yet, so call again: %s", c.workspace, workspace.Readiness().Message)
	}
	return fmt.Errorf("%w, and a change may or may not have been made: look before you call again", errWaitIsOver)
}

type pathInput struct {
	placeInput
	Path string `json:"path" jsonschema:"Absolute, or relative to ~ or to where commands start."`
}

type readInput struct {
	pathInput
	rangeInput
}

type readResult struct {
	placeResult
	excerpt
}

func (c *call) readFile(ctx context.Context, input readInput) (readResult, error) {
	if err := input.resolve(c.Options); err != nil {
		return readResult{}, err
	}
	var data []byte
	err := c.withFiles(ctx, func(ctx context.Context, files client.Files) (err error) {
		if input.Tail {
			info, err := files.Stat(ctx, input.Path)
			if err != nil {
				return err
			}
			input.seekTail(info.Size)
		}
		data, err = files.ReadRange(ctx, input.Path, input.Offset, input.MaxBytes+1)
		return err
	})
	if err != nil {
		return readResult{}, err
	}
	result := readResult{excerpt: c.excerptOf(input.rangeInput, data)}
	if result.More {
		c.note("The file goes on. Call read_file with offset %d for the next part.", result.NextOffset)
	}
	return result, nil
}

type writeInput struct {
	pathInput
	Content    string `json:"content" jsonschema:"At most 8 MiB. Append the rest of a larger file."`
	Encoding   string `json:"encoding,omitempty" jsonschema:"text, the default, or base64."`
	Append     bool   `json:"append,omitempty" jsonschema:"Add to the file's end."`
	Executable bool   `json:"executable,omitempty" jsonschema:"Give the file mode 755. Otherwise an existing file keeps its mode."`
}

type writeResult struct {
	placeResult
	Bytes int `json:"bytes" jsonschema:"How many were written."`
}

func (c *call) writeFile(ctx context.Context, input writeInput) (writeResult, error) {
	content, err := decode(input.Content, input.Encoding)
	var mode fs.FileMode
	switch {
	case err != nil:
		return writeResult{}, err
	case len(content) > maxFileBytes:
		return writeResult{}, fmt.Errorf("one call can write %d MiB, and this has %d bytes: write the file in parts, with append", maxFileBytes>>20, len(content))
	case input.Executable && input.Append:
		return writeResult{}, errors.New("append leaves a file's mode as it is: give executable with the first part")
	case input.Executable:
		mode = 0o755
	}
	return writeResult{Bytes: len(content)}, c.withFiles(ctx, func(ctx context.Context, files client.Files) error {
		if input.Append {
			return files.Append(ctx, input.Path, bytes.NewReader(content))
		}
		return files.Write(ctx, input.Path, bytes.NewReader(content), mode)
	})
}

type listInput struct {
	placeInput
	Path   string `json:"path,omitempty" jsonschema:"Absolute, or relative to ~ or to where commands start, which is the default."`
	Offset uint32 `json:"offset,omitempty" jsonschema:"How many entries to skip."`
}

type listEntry struct {
	Name   string          `json:"name"`
	Type   client.FileType `json:"type" jsonschema:"file, directory, symlink or special."`
	Size   int64           `json:"size,omitempty"`
	Target string          `json:"target,omitempty" jsonschema:"Where a symlink points."`
}

type listResult struct {
	placeResult
	Entries []listEntry `json:"entries"`
	Total   int         `json:"total" jsonschema:"How many entries the directory has."`
}

func (c *call) listFiles(ctx context.Context, input listInput) (listResult, error) {
	var page client.Page
	err := c.withFiles(ctx, func(ctx context.Context, files client.Files) (err error) {
		page, err = files.ListPage(ctx, input.Path, int(input.Offset), entriesPerPage)
		return err
	})
	if err != nil {
		return listResult{}, err
	}
	result := listResult{Entries: []listEntry{}, Total: page.Total}
	for _, file := range page.Entries {
		result.Entries = append(result.Entries, listEntry{Name: file.Name, Type: file.Type, Size: file.Size, Target: file.Target})
	}
	if to := int(input.Offset) + entriesPerPage; to < page.Total {
		c.note("%d more entries follow. Call list_files with offset %d for them.", page.Total-to, to)
	}
	return result, nil
}
