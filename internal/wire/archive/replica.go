package archive

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// ownName stands for the user and group of a Replica, whose numbers may differ at the other end.
const ownName = "own"

// Replica is one end of a copy that makes a directory the same as another, with owners and whole modes.
type Replica struct {
	Root *os.Root
	// UID and GID are those of the directory's user. What the one user owns becomes the other's.
	UID, GID int
	// Omitted are names below Root that are neither read nor removed.
	Omitted []string
}

// Pack is the package's Pack.
func (r *Replica) Pack(to io.Writer) error {
	return (&packer{root: r.Root, notify: func(string) {}, replica: r}).pack(to)
}

// Unpack empties the directory first, and is otherwise the package's Unpack.
func (r *Replica) Unpack(from io.Reader, notify func(notice string)) (skipped []string, err error) {
	if err := r.empty("."); err != nil {
		return nil, err
	}
	return (&unpacker{root: r.Root, notify: notify, replica: r}).unpack(from)
}

func (r *Replica) omits(name string) bool { return r != nil && slices.Contains(r.Omitted, name) }

func (r *Replica) empty(name string) error {
	if info, err := r.Root.Stat(name); err == nil && info.Mode()&ownerAll != ownerAll {
		_ = r.Root.Chmod(name, info.Mode()|ownerAll)
	}
	directory, err := open(r.Root, name)
	if err != nil {
		return blame(name, err)
	}
	defer func() { _ = directory.Close() }()
	return EachName(directory, func(child string) error {
		if child = path.Join(name, child); r.omits(child) {
			return nil
		}
		if info, err := r.Root.Lstat(child); err == nil && info.IsDir() {
			if err := r.empty(child); err != nil || r.leadsToOmitted(child) {
				return err
			}
		}
		return blame(child, r.Root.Remove(child))
	})
}

func (r *Replica) leadsToOmitted(directory string) bool {
	return slices.ContainsFunc(r.Omitted, func(name string) bool { return strings.HasPrefix(name, directory+"/") })
}

func (r *Replica) describe(header *tar.Header, info fs.FileInfo) {
	if r == nil {
		return
	}
	for bit, number := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if info.Mode()&bit != 0 {
			header.Mode |= number
		}
	}
	if header.Uid, header.Gid = ownerOf(info); header.Uid == r.UID {
		header.Uname = ownName
	}
	if header.Gid == r.GID {
		header.Gname = ownName
	}
}

// restore does what it may: only root can give a file away, and some volumes have no owners or modes.
func (r *Replica) restore(root *os.Root, header *tar.Header) {
	if r == nil || header == nil || !slices.Contains([]byte{tar.TypeReg, tar.TypeGNUSparse, tar.TypeDir, tar.TypeSymlink}, header.Typeflag) {
		return
	}
	name, uid, gid, mode := path.Clean(header.Name), header.Uid, header.Gid, header.FileInfo().Mode()
	if header.Uname == ownName {
		uid = r.UID
	}
	if header.Gname == ownName {
		gid = r.GID
	}
	keepsOwner := root.Lchown(name, uid, gid) == nil && uid == header.Uid && gid == header.Gid
	switch {
	case header.Typeflag == tar.TypeSymlink:
		return
	case mode.IsDir():
		// The unpacker takes these away again when the directory is filled.
		mode |= ownerAll
	case !keepsOwner:
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	_ = root.Chmod(name, mode)
}
