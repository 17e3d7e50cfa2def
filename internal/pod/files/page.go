package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// namesPerPass bounds the memory of a page that lies far into a directory, at the cost of reading its
// names several times.
const namesPerPass = 50_000

func writePage(response http.ResponseWriter, root *os.Root, query url.Values) error {
	offset, offsetErr := strconv.ParseUint(cmp.Or(query.Get(streamapi.ParamOffset), "0"), 10, 32)
	limit, limitErr := strconv.Atoi(query.Get(streamapi.ParamLimit))
	if offsetErr != nil || limitErr != nil || limit < 1 || limit > streamapi.MaxPageEntries {
		return fmt.Errorf("%w: a page needs a limit from 1 to %d, and an offset of 0 or more", errBadRequest, streamapi.MaxPageEntries)
	}
	names, total, err := pageOfNames(root, int(offset), limit, namesPerPass)
	if err != nil {
		return err
	}
	page := streamapi.Page{Entries: []streamapi.FileInfo{}, Total: total}
	for _, name := range names {
		if entry, err := describeEntry(root, name); err == nil {
			page.Entries = append(page.Entries, entry)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	response.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(response).Encode(page)
}

func pageOfNames(root *os.Root, offset, limit, perPass int) (names []string, total int, err error) {
	for skipped, after := 0, ""; ; skipped, after = skipped+perPass, names[perPass-1] {
		skip := min(offset-skipped, perPass)
		if names, total, err = firstNames(root, after, skip+limit); err != nil || offset >= total || len(names) <= skip {
			return nil, total, err
		}
		if skipped+skip == offset {
			return names[skip:], total, nil
		}
	}
}

// firstNames returns the first count names that sort after the given one, and how many there are in all.
func firstNames(root *os.Root, after string, count int) (names []string, total int, err error) {
	directory, err := root.Open(".")
	if err != nil {
		return nil, 0, err
	}
	defer closeQuietly(directory)
	// No name from the cutoff on can be among the first.
	cutoff := ""
	keepFirst := func() {
		slices.Sort(names)
		if len(names) > count {
			names, cutoff = names[:count], names[count]
		}
	}
	err = archive.EachName(directory, func(name string) error {
		if total++; name > after && (cutoff == "" || name < cutoff) {
			if names = append(names, name); len(names) > 2*count {
				keepFirst()
			}
		}
		return nil
	})
	keepFirst()
	return names, total, err
}
