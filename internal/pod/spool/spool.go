// Package spool keeps a run's full output for readers of its log, within a bound per pod.
// Writers never wait for readers: what cannot be kept becomes a gap that readers are told about.
package spool

import (
	"cmp"
	"errors"
	"io"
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
	layout Layout
	// ceiling is how much all of the store's spools may hold for this one to grow.
	ceiling int64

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
	layout := s.layout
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
	if part := clip(chunk, s.layout.Memory-s.total); len(part) > 0 {
		s.memory = append(s.memory, part...)
		return int64(len(part))
	}
	if part := clip(chunk, s.layout.Head-s.total); s.write(part, s.total) {
		return int64(len(part))
	}
	return 0
}

// ringPosition returns where in the file an offset of the window is, and the room until the ring wraps.
func (s *Spool) ringPosition(offset int64) (position, room int64) {
	turn := (offset - s.ringOrigin) % s.layout.Window
	return s.headEnd + turn, s.layout.Window - turn
}

// write reports failure without its cause: a full disk and a used-up bound both leave a gap.
func (s *Spool) write(data []byte, position int64) bool {
	for position+int64(len(data)) > s.reserved {
		if !s.store.reserve(reservation, s.ceiling) {
			return false
		}
		s.reserved += reservation
	}
	if s.createFile() != nil {
		return false
	}
	_, err := s.file.WriteAt(data, position)
	return err == nil
}

// CreateFile readies the spool for a writer that acts as another user.
func (s *Spool) CreateFile() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.createFile()
}

func (s *Spool) createFile() (err error) {
	if s.file != nil {
		return nil
	}
	if s.file, err = os.CreateTemp(s.store.dir, "spool"); err == nil {
		// Without a name, no command can alter it and no crash can leave it behind.
		_ = os.Remove(s.file.Name())
	}
	return err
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

// Head returns a reader of the bytes that are kept for good, and whether those are the whole stream.
func (s *Spool) Head() (head *io.SectionReader, whole bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return io.NewSectionReader(headReader{s}, 0, s.headEnd), s.headEnd == s.total
}

type headReader struct{ *Spool }

func (r headReader) ReadAt(buffer []byte, offset int64) (count int, _ error) {
	for count < len(buffer) {
		data, _, err := r.Spool.ReadAt(buffer[count:], offset+int64(count))
		if err != nil || len(data) == 0 {
			return count, cmp.Or(err, io.EOF)
		}
		count += len(data)
	}
	return count, nil
}

// freeMemory moves the stream's start to its file, if it has one.
func (s *Spool) freeMemory() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.file != nil && s.write(s.memory, 0) {
		s.memory = nil
	}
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
