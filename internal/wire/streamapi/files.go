package streamapi

import (
	"io/fs"
	"time"
)

// Paths below AgentFilesPath, which itself reads and writes one file.
const (
	// FilesStatPath answers with one FileInfo.
	FilesStatPath = AgentFilesPath + "/stat"
	// FilesListPath answers with a JSON array of FileInfo, in no order; or, given ParamLimit, with a Page.
	FilesListPath = AgentFilesPath + "/list"
	// FilesTarPath reads and writes what a directory holds, as a tar archive.
	FilesTarPath = AgentFilesPath + "/tar"
	// These change what is at a path.
	FilesAppendPath = AgentFilesPath + "/append"
	FilesMkdirPath  = AgentFilesPath + "/mkdir"
	FilesMovePath   = AgentFilesPath + "/move"
	FilesRemovePath = AgentFilesPath + "/remove"
	// FilesClonePath reads a kept directory, and makes that of a new clone the same. Only a manager may ask.
	FilesClonePath = AgentFilesPath + "/clone"
)

// FileChangePaths need an agent that sends AttachHeader.
var FileChangePaths = []string{FilesAppendPath, FilesMkdirPath, FilesMovePath, FilesRemovePath}

// Query parameters of a files request.
const (
	// ParamPath is absolute, or starts with ~, or else in the workspace's directory.
	ParamPath = "path"
	// ParamMode is the octal permission of a file being written.
	ParamMode = "mode"
	// ParamModified is its time of modification, as in RFC 3339. ParamSparse, if true, makes holes of its zeros.
	ParamModified = "modified"
	ParamSparse   = "sparse"
	// ParamRunAs is another user to act as, as in a run's spec.
	ParamRunAs = "runAs"
	// ParamIfSHA256 makes a write fail with 412 unless the file's content has this digest, in hexadecimal.
	ParamIfSHA256 = "ifSHA256"
	// ParamMount, which may be repeated, is the path of another volume, which a clone leaves alone.
	ParamMount = "mount"
	// ParamTo is the path that a move leads to.
	ParamTo = "to"
	// ParamRecursive, if true, removes a directory with all that it holds.
	ParamRecursive = "recursive"
	// ParamOffset and ParamLimit choose a page of a list that is sorted by name.
	ParamOffset = "offset"
	ParamLimit  = "limit"
)

// BinaryContentType is what the API server passes through unchanged; it rewrites text/html.
const BinaryContentType = "application/octet-stream"

// FileType tells files, directories and links apart.
type FileType string

// The types of file.
const (
	TypeFile      FileType = "file"
	TypeDirectory FileType = "directory"
	TypeSymlink   FileType = "symlink"
	// TypeSpecial is a FIFO, a socket or a device.
	TypeSpecial FileType = "special"
)

// FileInfo describes one entry of a directory.
type FileInfo struct {
	Name string   `json:"name"`
	Type FileType `json:"type"`
	Size int64    `json:"size"`
	// Mode holds the permission bits alone.
	Mode     fs.FileMode `json:"mode"`
	Modified time.Time   `json:"modified"`
	// Sparse is set for a file that has holes.
	Sparse bool `json:"sparse,omitempty"`
	// Target is where a symlink points.
	Target string `json:"target,omitempty"`
}

// MaxPageEntries bounds ParamLimit.
const MaxPageEntries = 10_000

// Page is a part of a directory's entries, sorted by name.
type Page struct {
	Entries []FileInfo `json:"entries"`
	// Total is how many entries the directory has.
	Total int `json:"total"`
}

// Unpacked is the answer to a tar archive that was written.
type Unpacked struct {
	// Skipped names the FIFOs, sockets and devices, which are not copied.
	Skipped []string `json:"skipped,omitempty"`
	// Notices name the first few files that vanished or changed while the archive was made.
	Notices []string `json:"notices,omitempty"`
}

// Note adds a notice, if there is room.
func (u *Unpacked) Note(notice string) {
	const maxNotices = 16
	if len(u.Notices) < maxNotices {
		u.Notices = append(u.Notices, notice)
	}
}
