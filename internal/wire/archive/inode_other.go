//go:build !unix

package archive

import (
	"io/fs"
	"os"
	"time"
)

func inodeOf(fs.FileInfo) (id [2]uint64, links int) { return id, 1 }

// IsSparse is false, since this system does not say.
func IsSparse(fs.FileInfo) bool { return false }

// Extents returns the whole file.
func Extents(_ *os.File, size int64) []Extent { return []Extent{{0, size}} }

func dateLink(*os.Root, string, time.Time) {}

func ownerOf(fs.FileInfo) (uid, gid int) { return 0, 0 }
