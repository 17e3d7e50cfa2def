package archive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Anchor splits a path that is about to be written into the deepest directory above it that exists,
// and the rest. A link at the path is followed, as cp and editors do.
func Anchor(path string) (directory, rest string, err error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	directory, rest = filepath.Dir(path), filepath.Base(path)
	for {
		_, err := os.Stat(directory)
		if parent := filepath.Dir(directory); errors.Is(err, fs.ErrNotExist) && parent != directory {
			directory, rest = parent, filepath.Join(filepath.Base(directory), rest)
			continue
		}
		return directory, rest, err
	}
}
