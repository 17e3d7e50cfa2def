package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Anchor splits a path that is about to be written into the deepest directory above it that exists,
// and the rest. A link at the path is followed, as cp and editors do.
func Anchor(path string) (directory, rest string, err error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for directory = path; ; {
		// Not Dir, which would resolve ".." before the links in front of it.
		parent, name := filepath.Split(strings.TrimRight(filepath.ToSlash(directory), "/"))
		directory, rest = cmp.Or(parent, "."), filepath.Join(name, rest)
		if _, err := os.Stat(directory); !errors.Is(err, fs.ErrNotExist) || name == "" || parent == "" {
			return directory, rest, err
		}
	}
}
