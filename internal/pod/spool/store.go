package spool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Log is what is kept of a run: its stdout and stderr, and its artifacts.
type Log struct {
	Stdout, Stderr *Spool
	Artifacts      []*Spool
}

func (l Log) spools() []*Spool {
	return append([]*Spool{l.Stdout, l.Stderr}, l.Artifacts...)
}

// Close gives all of it up.
func (l Log) Close() {
	for _, one := range l.spools() {
		one.Close()
	}
}

// Bounds are a store's limits.
type Bounds struct {
	Layout Layout
	// DiskBytes is for all logs together, and ArchiveDiskBytes stands in for it where they go to an archive.
	DiskBytes, ArchiveDiskBytes int64
	// Retained is how many logs of finished runs are kept.
	Retained int
}

// Store makes a pod's logs and retains those of finished runs. When it runs out of room, the oldest
// retained log goes first.
type Store struct {
	dir    string
	bounds Bounds
	used   atomic.Int64

	mutex    sync.Mutex
	retained []*retainedLog
}

type retainedLog struct {
	key    string
	log    Log
	expiry *time.Timer
}

// NewStore returns a store whose files are in dir.
func NewStore(dir string, bounds Bounds) *Store {
	return &Store{dir: dir, bounds: bounds}
}

// NewLog returns an empty log, which the caller later closes or retains.
func (s *Store) NewLog() Log {
	return s.newLog(s.bounds.Layout, s.bounds.DiskBytes, 0)
}

// NewArchivedLog is NewLog with room for what an archive takes of each stream and each artifact.
func (s *Store) NewArchivedLog(bytes int64, artifacts int) Log {
	layout := s.bounds.Layout
	layout.Head = bytes
	return s.newLog(layout, s.bounds.ArchiveDiskBytes, artifacts)
}

func (s *Store) newLog(layout Layout, ceiling int64, artifacts int) Log {
	empty := func() *Spool { return &Spool{store: s, layout: layout, ceiling: ceiling} }
	log := Log{Stdout: empty(), Stderr: empty()}
	for range artifacts {
		log.Artifacts = append(log.Artifacts, empty())
	}
	return log
}

// Retain keeps a log that gets no more bytes, for at most the given time.
func (s *Store) Retain(key string, log Log, duration time.Duration) {
	for _, one := range log.spools() {
		one.freeMemory()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.retained) == s.bounds.Retained {
		s.drop(0)
	}
	entry := &retainedLog{key: key, log: log}
	entry.expiry = time.AfterFunc(duration, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if index := slices.Index(s.retained, entry); index >= 0 {
			s.drop(index)
		}
	})
	s.retained = append(s.retained, entry)
}

// Retained finds a retained log.
func (s *Store) Retained(key string) (Log, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, entry := range s.retained {
		if entry.key == key {
			return entry.log, true
		}
	}
	return Log{}, false
}

// Drop closes a retained log.
func (s *Store) Drop(key string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if index := slices.IndexFunc(s.retained, func(entry *retainedLog) bool { return entry.key == key }); index >= 0 {
		s.drop(index)
	}
}

func (s *Store) reserve(bytes, ceiling int64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.used.Load()+bytes > ceiling {
		if len(s.retained) == 0 {
			return false
		}
		s.drop(0)
	}
	s.used.Add(bytes)
	return true
}

func (s *Store) drop(index int) {
	s.retained[index].expiry.Stop()
	s.retained[index].log.Close()
	s.retained = slices.Delete(s.retained, index, index+1)
}
