// Package spool keeps a run's full output for readers of its log, within a bound per pod.
// Writers never wait for readers: what cannot be kept becomes a gap that readers are told about.
package spool

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
)

// ErrClosed means that the output is no longer kept.
var ErrClosed = errors.New("the output is no longer kept")

// Layout says how much of a stream is kept where.
type Layout struct {
	// Memory is the length of the stream's start that needs no file, which spares most runs one.
	Memory int64
	// Head is the length of the stream's start that is kept for good.
	Head int64
	// Window is how many of the latest bytes past the head are kept, once the stream has a follower.
	Window int64
}

// reservation is how much room a spool asks for at a time.
const reservation = 1 << 20

// Spool is one stream. Its file holds the head at its own offsets, and after it the window as a ring.
type Spool struct {
	// Masked is how many values have been masked in it.
	Masked atomic.Int64
	store  *Store

	mutex    sync.Mutex
	memory   []byte
	file     *os.File
	reserved int64
	total    int64
	// The bytes before headEnd and those from windowStart on can be read.
	headEnd, windowStart int64
	// ringOrigin is the offset of the byte that began the ring.
	ringOrigin       int64
	followed, closed bool
}

// Append adds the next bytes of the stream, and returns how many of the first are kept for good.
func (s *Spool) Append(chunk []byte) (inHead int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before := s.headEnd
	for len(chunk) > 0 && !s.closed {
		chunk = chunk[s.appendSome(chunk):]
	}
	return int(s.headEnd - before)
}

func (s *Spool) appendSome(chunk []byte) int {
	layout := s.store.bounds.Layout
	if s.total == s.headEnd && s.total < layout.Head {
		if taken := s.appendToHead(chunk); taken > 0 {
			s.total += taken
			s.headEnd, s.windowStart, s.ringOrigin = s.total, s.total, s.total
			return int(taken)
		}
	}
	position, room := s.ringPosition(s.total)
	part := clip(chunk, room)
	if s.followed && s.write(part, position) {
		s.total += int64(len(part))
		s.windowStart = max(s.windowStart, s.total-layout.Window)
		return len(part)
	}
	s.total += int64(len(chunk))
	s.windowStart, s.ringOrigin = s.total, s.total
	return len(chunk)
}

func (s *Spool) appendToHead(chunk []byte) int64 {
	if part := clip(chunk, s.store.bounds.Layout.Memory-s.total); len(part) > 0 {
		s.memory = append(s.memory, part...)
		return int64(len(part))
	}
	if part := clip(chunk, s.store.bounds.Layout.Head-s.total); s.write(part, s.total) {
		return int64(len(part))
	}
	return 0
}

// ringPosition returns where in the file an offset of the window is, and the room until the ring wraps.
func (s *Spool) ringPosition(offset int64) (position, room int64) {
	turn := (offset - s.ringOrigin) % s.store.bounds.Layout.Window
	return s.headEnd + turn, s.store.bounds.Layout.Window - turn
}

// write reports failure without its cause: a full disk and a used-up bound both leave a gap.
func (s *Spool) write(data []byte, position int64) bool {
	for position+int64(len(data)) > s.reserved {
		if !s.store.reserve(reservation) {
			return false
		}
		s.reserved += reservation
	}
	if s.file == nil {
		file, err := os.CreateTemp(s.store.dir, "spool")
		if err != nil {
			return false
		}
		// Without a name, no command can alter it and no crash can leave it behind.
		_ = os.Remove(file.Name())
		s.file = file
	}
	_, err := s.file.WriteAt(data, position)
	return err == nil
}

// Follow starts keeping the window. It stays on, so that a follower can reconnect.
func (s *Spool) Follow() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.followed = true
}

// Len is the length of the stream so far.
func (s *Spool) Len() int64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.total
}

// ReadAt returns either bytes from offset on, in buffer, or how many are missing there. At the
// stream's current end it returns neither.
func (s *Spool) ReadAt(buffer []byte, offset int64) (data []byte, missing int64, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	position := offset
	switch {
	case s.closed:
		return nil, 0, ErrClosed
	case offset >= s.total:
		return nil, 0, nil
	case offset < int64(len(s.memory)):
		return buffer[:copy(buffer, s.memory[offset:])], 0, nil
	case offset < s.headEnd:
		data = clip(buffer, s.headEnd-offset)
	case offset < s.windowStart:
		return nil, s.windowStart - offset, nil
	default:
		var room int64
		position, room = s.ringPosition(offset)
		data = clip(buffer, min(room, s.total-offset))
	}
	_, err = s.file.ReadAt(data, position)
	return data, 0, err
}

// Close gives up everything that the spool keeps.
func (s *Spool) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.file != nil {
		_ = s.file.Close()
	}
	s.store.used.Add(-s.reserved)
	s.closed, s.memory, s.file, s.reserved = true, nil, nil, 0
}

func clip(data []byte, limit int64) []byte {
	return data[:max(0, min(int64(len(data)), limit))]
}
