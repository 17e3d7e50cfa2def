package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"

	"github.com/commandrun/commandrun/client"
)

const entriesPerPage = 200

// withFiles blames a failure on the workspace if that is gone.
func (s *session) withFiles(ctx context.Context, use func(client.Files) error) error {
	workspace, err := s.useWorkspace(ctx)
	if err != nil {
		return err
	}
	if err := use(s.client.Files(workspace)); err != nil {
		return cmp.Or(s.lossOf(ctx, workspace), err)
	}
	return nil
}

type readInput struct {
	Path string `json:"path" jsonschema:"Absolute, or relative to ~ or to where commands start."`
	rangeInput
}

func (s *session) readFile(ctx context.Context, input readInput) (excerpt, error) {
	if err := input.resolve(s.options); err != nil {
		return excerpt{}, err
	}
	var data []byte
	err := s.withFiles(ctx, func(files client.Files) (err error) {
		data, err = files.ReadRange(ctx, input.Path, input.Offset, input.MaxBytes+1)
		return err
	})
	if err != nil {
		return excerpt{}, err
	}
	result := input.excerptOf(data)
	if result.More {
		result.Notes = append(result.Notes, fmt.Sprintf("The file goes on. Call read_file with offset %d for the next part.", result.NextOffset))
	}
	return result, nil
}

type writeInput struct {
	Path       string `json:"path" jsonschema:"Absolute, or relative to ~ or to where commands start."`
	Content    string `json:"content"`
	Encoding   string `json:"encoding,omitempty" jsonschema:"text, the default, or base64."`
	Executable bool   `json:"executable,omitempty" jsonschema:"Give the file mode 755. Otherwise an existing file keeps its mode."`
}

type writeResult struct {
	Bytes int `json:"bytes" jsonschema:"The file's new size."`
}

func (s *session) writeFile(ctx context.Context, input writeInput) (writeResult, error) {
	content, err := []byte(input.Content), checkEncoding(input.Encoding)
	if input.Encoding == encodingBase64 {
		content, err = base64.StdEncoding.DecodeString(input.Content)
	}
	if err != nil {
		return writeResult{}, err
	}
	var mode fs.FileMode
	if input.Executable {
		mode = 0o755
	}
	return writeResult{Bytes: len(content)}, s.withFiles(ctx, func(files client.Files) error {
		return files.Write(ctx, input.Path, bytes.NewReader(content), mode)
	})
}

type listInput struct {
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
	Entries []listEntry `json:"entries"`
	Total   int         `json:"total" jsonschema:"How many entries the directory has."`
	Notes   []string    `json:"notes,omitempty" jsonschema:"What was left out, and how to get it."`
}

func (s *session) listFiles(ctx context.Context, input listInput) (listResult, error) {
	var page client.Page
	err := s.withFiles(ctx, func(files client.Files) (err error) {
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
		result.Notes = []string{fmt.Sprintf("%d more entries follow. Call list_files with offset %d for them.", page.Total-to, to)}
	}
	return result, nil
}
