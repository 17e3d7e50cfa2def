package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Page is a part of a directory's entries, sorted by name.
type Page = streamapi.Page

// maxPageBytes has room for the most entries of a page, and is all that a pod can make a caller hold.
const maxPageBytes = 16 << 20

// ListPage describes up to limit of a directory's entries, from offset on. Unlike List, it suits a directory
// of any size.
func (f Files) ListPage(ctx context.Context, path string, offset, limit int) (page Page, _ error) {
	to := f.target(streamapi.FilesListPath, path)
	to.query.Set(streamapi.ParamOffset, strconv.Itoa(offset))
	to.query.Set(streamapi.ParamLimit, strconv.Itoa(limit))
	body, err := f.get(ctx, to, nil)
	if err != nil {
		return page, err
	}
	defer closeQuietly(body)
	answer, err := io.ReadAll(io.LimitReader(body, maxPageBytes))
	switch {
	case err != nil:
		return page, err
	case len(answer) == maxPageBytes:
		return page, errors.New("the list is too long for one page: lower the limit; a workspace that has kept its agent from an earlier release needs a new pod")
	case !bytes.HasPrefix(answer, []byte("[")):
		err = json.Unmarshal(answer, &page)
		return page, err
	}
	// Such an agent knows no pages, and sends the whole list.
	err = json.Unmarshal(answer, &page.Entries)
	sortByName(page.Entries)
	page.Total = len(page.Entries)
	from := min(max(offset, 0), page.Total)
	page.Entries = page.Entries[from:min(from+max(limit, 0), page.Total)]
	return page, err
}

func sortByName(entries []FileInfo) {
	slices.SortFunc(entries, func(a, b FileInfo) int { return strings.Compare(a.Name, b.Name) })
}
