package execution

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	readBytes = 256 << 10
	// floodBytes is the output after which a pipe is enlarged to readBytes, so that writer and reader
	// take turns less often. Not sooner, because a user's pipes share one allowance on the whole node.
	floodBytes = 1 << 20
)

// Buffers are borrowed only while there is something to read, so that a quiet stream costs nothing.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// stream drains one pipe through the masker into the excerpt and the spool.
type stream struct {
	secrets  func() *capture.Secrets
	onOutput func()
	masker   capture.Masker
	rawBytes int64

	pipe   *os.File
	sealed chan struct{}
	// err is a read error, and is final once sealed is closed.
	err error

	mutex  sync.Mutex
	buffer *capture.Buffer
}

func newStream(limit capture.Limit, full *spool.Spool, secrets func() *capture.Secrets, onOutput func()) *stream {
	s := &stream{secrets: secrets, onOutput: onOutput, buffer: capture.NewBuffer(limit), sealed: make(chan struct{})}
	s.masker.Emit = func(chunk []byte) {
		full.Append(chunk)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.buffer.Append(chunk)
	}
	return s
}

func (s *stream) excerpt() *agentapi.Excerpt {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept := s.buffer.Excerpt()
	return &agentapi.Excerpt{Head: kept.Head, Tail: kept.Tail, TotalBytes: kept.Total}
}

// drain takes over the pipe's read end, which must not block.
func (s *stream) drain(pipe *os.File) {
	s.pipe = pipe
	conn, _ := pipe.SyscallConn() // It fails only for a nil file.
	go func() {
		s.err = pump(conn, s.accept)
		if errors.Is(s.err, os.ErrDeadlineExceeded) {
			_ = pipe.SetReadDeadline(time.Time{})
			s.err = readWaiting(conn, s.accept)
			go discard(pipe, conn)
		} else {
			_ = pipe.Close()
		}
		s.masker.Flush(s.secrets())
		close(s.sealed)
	}()
}

// reopen readies a sealed stream that has carried nothing for another pipe.
func (s *stream) reopen() {
	s.pipe, s.sealed, s.err = nil, make(chan struct{}), nil
}

// discard goes on reading after the run, so that a kept process neither blocks nor gets SIGPIPE.
func discard(pipe *os.File, conn syscall.RawConn) {
	_ = pump(conn, func(int, []byte) {})
	_ = pipe.Close()
}

// seal ends the capture with everything written so far, without waiting for the pipe's other holders.
func (s *stream) seal() error {
	if s.pipe == nil {
		return nil
	}
	_ = s.pipe.SetReadDeadline(time.Unix(1, 0)) // It fails when the stream has already ended.
	<-s.sealed
	return s.err
}

func (s *stream) accept(descriptor int, chunk []byte) {
	if s.rawBytes < floodBytes && s.rawBytes+int64(len(chunk)) >= floodBytes {
		enlarge(descriptor)
	}
	s.rawBytes += int64(len(chunk))
	s.masker.Append(s.secrets(), chunk)
	s.onOutput()
}

func enlarge(pipe int) {
	if size, err := unix.FcntlInt(uintptr(pipe), unix.F_GETPIPE_SZ, 0); err == nil && size < readBytes {
		_, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, readBytes)
	}
}

// pump reads until the end of the stream, an error or the file's deadline.
func pump(conn syscall.RawConn, accept func(descriptor int, chunk []byte)) error {
	var count int
	var readErr error
	tryRead := func(descriptor uintptr) bool {
		count, readErr = readOnce(int(descriptor), readBytes, accept)
		return !errors.Is(readErr, unix.EAGAIN)
	}
	for {
		if err := conn.Read(tryRead); err != nil {
			return err
		}
		if count <= 0 {
			return readErr
		}
	}
}

// readWaiting reads just the bytes that are in the pipe now, however fast others are added.
func readWaiting(conn syscall.RawConn, accept func(descriptor int, chunk []byte)) error {
	var readErr error
	err := conn.Control(func(descriptor uintptr) {
		var waiting int
		waiting, readErr = unix.IoctlGetInt(int(descriptor), unix.TIOCINQ)
		for count := 1; waiting > 0 && count > 0; waiting -= count {
			count, readErr = readOnce(int(descriptor), min(waiting, readBytes), accept)
		}
	})
	return errors.Join(err, readErr)
}

func readOnce(descriptor, limit int, accept func(descriptor int, chunk []byte)) (count int, err error) {
	buffer := readBuffers.Get().(*[readBytes]byte) //nolint:forcetypeassert // The pool holds nothing else.
	defer readBuffers.Put(buffer)
	if count, err = unix.Read(descriptor, buffer[:limit]); count > 0 {
		accept(descriptor, buffer[:count])
	}
	return count, err
}
