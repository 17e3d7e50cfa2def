package execution

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/bulk"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	readBytes = 256 << 10
	// floodBytes is the output after which a pipe is enlarged to readBytes, so that writer and reader
	// take turns less often. Not sooner, because a user's pipes share one allowance on the whole node.
	floodBytes = 1 << 20
	// terminalBytes is more than a terminal holds. It does not say how much that is just now.
	terminalBytes = 256 << 10
)

// Buffers are borrowed only while there is something to read, so that a quiet stream costs nothing.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// stream drains one pipe through the masker into the excerpt, the spool and attached readers.
type stream struct {
	secrets  func() *capture.Secrets
	onOutput func()
	live     *attach.Output
	full     *spool.Spool
	masker   capture.Masker
	rawBytes int64

	// pipe is the agent's end of a pipe or, if isTerminal is set, of a terminal.
	pipe       *os.File
	isTerminal bool
	sealed     chan struct{}
	// err is a read error, and is final once sealed is closed.
	err error

	mutex  sync.Mutex
	buffer *capture.Buffer
}

func newStream(limit capture.Limit, full *spool.Spool, live *attach.Output, secrets func() *capture.Secrets, onOutput func()) *stream {
	s := &stream{full: full, live: live, secrets: secrets, onOutput: onOutput, buffer: capture.NewBuffer(limit), sealed: make(chan struct{})}
	s.masker.Emit = func(chunk []byte) {
		full.Masked.Store(s.masker.Count)
		live.AppendMasked(chunk, full.Append(chunk))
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
	return &agentapi.Excerpt{Head: kept.Head, Tail: kept.Tail, TotalBytes: kept.Total, MaskedCount: s.full.Masked.Load()}
}

// drain takes over the pipe's read end, which must not block.
func (s *stream) drain(pipe *os.File) {
	s.pipe = pipe
	s.live.Release(false)
	conn, _ := pipe.SyscallConn() // It fails only for a nil file.
	go func() {
		s.err = pump(conn, s.awaitRoom, s.accept)
		if errors.Is(s.err, os.ErrDeadlineExceeded) {
			_ = pipe.SetReadDeadline(time.Time{})
			s.err = readWaiting(conn, s.isTerminal, s.accept)
			go discard(pipe, conn)
		} else {
			_ = pipe.Close()
		}
		s.masker.Flush(s.secrets())
		s.live.Flush()
		close(s.sealed)
	}()
}

// awaitRoom does not let the time that a reader took count as the command's silence.
func (s *stream) awaitRoom() int {
	room, waited := s.live.AwaitRoom(readBytes)
	if waited {
		s.onOutput()
	}
	return room
}

// reopen readies a sealed stream that has carried nothing for another pipe.
func (s *stream) reopen() {
	s.pipe, s.sealed, s.err = nil, make(chan struct{}), nil
}

// discard goes on reading after the run, so that a kept process neither blocks nor gets SIGPIPE.
func discard(pipe *os.File, conn syscall.RawConn) {
	_ = pump(conn, func() int { return readBytes }, func(int, []byte) {})
	_ = pipe.Close()
}

// seal ends the capture with everything written so far, without waiting for the pipe's other holders.
func (s *stream) seal() error {
	if s.pipe == nil {
		return nil
	}
	_ = s.pipe.SetReadDeadline(time.Unix(1, 0)) // It fails when the stream has already ended.
	s.live.Release(true)
	<-s.sealed
	return s.err
}

func (s *stream) accept(descriptor int, chunk []byte) {
	if s.rawBytes < floodBytes && s.rawBytes+int64(len(chunk)) >= floodBytes {
		enlarge(descriptor)
	}
	s.rawBytes += int64(len(chunk))
	s.live.AppendExact(s.secrets(), chunk)
	s.masker.Append(s.secrets(), chunk)
	s.onOutput()
}

func enlarge(pipe int) { bulk.EnlargePipe(uintptr(pipe), readBytes) }

// pump reads until the end of the stream, an error or the file's deadline.
func pump(conn syscall.RawConn, awaitRoom func() int, accept func(descriptor int, chunk []byte)) error {
	var count, room int
	var readErr error
	tryRead := func(descriptor uintptr) bool {
		count, readErr = readOnce(int(descriptor), room, accept)
		return !errors.Is(readErr, unix.EAGAIN)
	}
	for {
		room = awaitRoom()
		if err := conn.Read(tryRead); err != nil {
			return err
		}
		if count <= 0 {
			return readErr
		}
	}
}

// readWaiting reads just the bytes that are in the pipe now, however fast others are added.
func readWaiting(conn syscall.RawConn, isTerminal bool, accept func(descriptor int, chunk []byte)) error {
	var readErr error
	err := conn.Control(func(descriptor uintptr) {
		waiting := terminalBytes
		if !isTerminal {
			waiting, readErr = unix.IoctlGetInt(int(descriptor), unix.TIOCINQ)
		}
		for count := 1; waiting > 0 && count > 0; waiting -= count {
			count, readErr = readOnce(int(descriptor), min(waiting, readBytes), accept)
		}
	})
	if errors.Is(readErr, unix.EAGAIN) {
		return err
	}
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
