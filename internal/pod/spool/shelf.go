package spool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// leastFileBytes is what any file counts for, which bounds their number too.
const leastFileBytes = 32 << 10

var streamSuffixes = [2]string{".stdout", ".stderr"}

// Shelf keeps the start of finished runs' streams in files, which outlast the agent. The oldest go first.
type Shelf struct {
	root  *os.Root
	bound int64

	mutex sync.Mutex
	files []shelved
	used  int64
}

type shelved struct {
	name string
	size int64
}

// OpenShelf takes over what an earlier agent left in dir.
func OpenShelf(dir string, bound int64) (*Shelf, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	// If the agent is root, no other user may read or replace them. If not, there is no other user.
	_, _ = root.Lchown(".", os.Getuid(), -1), root.Chmod(".", 0o700)
	entries, err := fs.ReadDir(root.FS(), ".")
	var found []fs.FileInfo
	for _, entry := range entries {
		isLog := slices.ContainsFunc(streamSuffixes[:], func(suffix string) bool { return strings.HasSuffix(entry.Name(), suffix) })
		if info, err := root.Lstat(entry.Name()); err == nil && isLog {
			found = append(found, info)
		} else {
			_ = root.Remove(entry.Name())
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	shelf := &Shelf{root: root, bound: bound}
	for _, info := range found {
		shelf.note(info.Name(), info.Size())
	}
	return shelf, err
}

func (s *Shelf) note(name string, size int64) {
	size = max(size, leastFileBytes)
	s.files, s.used = append(s.files, shelved{name, size}), s.used+size
}

// Put copies a log, and reports whether the shelf now has all of its streams.
func (s *Shelf) Put(key string, log Log) (whole bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	stdout, stdoutIsWhole := log.Stdout.Head()
	stderr, stderrIsWhole := log.Stderr.Head()
	size := max(stdout.Size(), leastFileBytes) + max(stderr.Size(), leastFileBytes)
	if size > s.bound {
		return false
	}
	for s.used+size > s.bound {
		s.remove(0)
	}
	return errors.Join(s.write(key+streamSuffixes[0], stdout), s.write(key+streamSuffixes[1], stderr)) == nil && stdoutIsWhole && stderrIsWhole
}

func (s *Shelf) write(name string, content *io.SectionReader) error {
	if content.Size() == 0 {
		return nil
	}
	// Without the sync, a node's crash could leave zeros under the name.
	err := archive.Replace(s.root, name, archive.Attributes{Mode: 0o600, Prepare: func(file *os.File) { _ = file.Sync() }}, content)
	if err == nil {
		s.note(name, content.Size())
	}
	return err
}

// Open returns a log that the caller closes. Its streams may stop short of their ends.
func (s *Shelf) Open(key string) (log Log, found bool) {
	log = Log{Stdout: s.open(key + streamSuffixes[0]), Stderr: s.open(key + streamSuffixes[1])}
	return log, log.Stdout.file != nil || log.Stderr.file != nil
}

func (s *Shelf) open(name string) *Spool {
	opened := &Spool{store: &Store{}}
	// A command of the same user can have put anything there.
	file, err := s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return opened
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		opened.file, opened.total, opened.headEnd = file, info.Size(), info.Size()
	} else {
		_ = file.Close()
	}
	return opened
}

// Remove deletes a log.
func (s *Shelf) Remove(key string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, suffix := range streamSuffixes {
		if index := slices.IndexFunc(s.files, func(file shelved) bool { return file.name == key+suffix }); index >= 0 {
			s.remove(index)
		}
	}
}

func (s *Shelf) remove(index int) {
	_ = s.root.Remove(s.files[index].name)
	s.used -= s.files[index].size
	s.files = slices.Delete(s.files, index, index+1)
}
