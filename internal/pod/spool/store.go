package spool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Log is a run's stdout and stderr.
type Log struct {
	Stdout, Stderr *Spool
}

// Close gives up both streams.
func (l Log) Close() {
	l.Stdout.Close()
	l.Stderr.Close()
}

// Bounds are a store's limits.
type Bounds struct {
	Layout Layout
	// DiskBytes is for all logs together.
	DiskBytes int64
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
	return Log{Stdout: &Spool{store: s}, Stderr: &Spool{store: s}}
}

// Retain keeps a log that gets no more bytes, for at most the given time.
func (s *Store) Retain(key string, log Log, duration time.Duration) {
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

func (s *Store) reserve(bytes int64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.used.Load()+bytes > s.bounds.DiskBytes {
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
