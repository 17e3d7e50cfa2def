package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/commandrun/commandrun/client"
)

type editInput struct {
	pathInput
	OldText    string `json:"oldText" jsonschema:"The text to replace, exactly, with its indentation. It must occur once, unless replaceAll is set."`
	NewText    string `json:"newText"`
	ReplaceAll bool   `json:"replaceAll,omitempty"`
}

type editResult struct {
	placeResult
	Replacements int `json:"replacements"`
}

func (c *call) editFile(ctx context.Context, input editInput) (result editResult, _ error) {
	if input.OldText == "" {
		return result, errors.New("oldText is empty: use write_file to make a file, or to append to one")
	}
	err := c.withFiles(ctx, func(ctx context.Context, files client.Files) error {
		return files.Edit(ctx, input.Path, maxFileBytes, func(content []byte) ([]byte, error) {
			edited, count, err := input.apply(string(content))
			result.Replacements = count
			return []byte(edited), err
		})
	})
	return result, err
}

func (e editInput) apply(content string) (edited string, count int, _ error) {
	old, replacement := e.OldText, e.NewText
	// Models write LF, whatever they have read.
	if lines := strings.Count(content, "\n"); lines > 0 && strings.Count(content, "\r\n") == lines && !strings.Contains(old, "\r") {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = toCRLF.Replace(old), toCRLF.Replace(replacement)
	}
	switch count = strings.Count(content, old); {
	case count == 0 && strings.Contains(strings.ReplaceAll(content, "\r\n", "\n"), old):
		return "", 0, fmt.Errorf("%q mixes CRLF with LF line ends, and oldText has LF where the file has CRLF", e.Path)
	case count == 0:
		return "", 0, fmt.Errorf("%q does not have oldText: read the file, and give the text exactly, with its white space", e.Path)
	case !e.ReplaceAll && strings.Index(content, old) != strings.LastIndex(content, old):
		return "", 0, fmt.Errorf("%q has oldText %d times: give more of the text around it, or set replaceAll", e.Path, max(count, 2))
	case len(content)+count*(len(replacement)-len(old)) > 2*maxFileBytes:
		return "", 0, fmt.Errorf("%d replacements would make %q larger than %d MiB: use a command", count, e.Path, 2*maxFileBytes>>20)
	}
	return strings.ReplaceAll(content, old, replacement), count, nil
}
