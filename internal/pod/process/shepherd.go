package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
)

const (
	shepherdArgument = "shepherd"
	shepherdSocket   = 3
	// shepherdPatience bounds the wait for a shepherd that a command has stopped, and may keep stopping. One that
	// is only short of CPU is waited for.
	shepherdPatience = 10 * time.Second
)

var errShepherdDied = errors.New("the pod is at its process limit, or another command keeps killing every process in it")

// request asks a shepherd to run a program. The three standard files travel ahead of it.
type request struct {
	Path       string
	Args       []string
	Env        []string
	Dir        string
	User       users.Account
	OnTerminal bool
}

type eventKind uint8

const (
	eventReady eventKind = iota + 1
	eventStarted
	eventFailed
	eventExited
	// eventEmpty means that no descendant is left, and that the shepherd takes another request.
	eventEmpty
)

type event struct {
	Kind   eventKind
	PID    int
	Errno  syscall.Errno
	Status unix.WaitStatus
	Usage  Usage
}

// shepherd is the agent's end of a shepherd process.
type shepherd struct {
	pid      int
	socket   *net.UnixConn
	requests *gob.Encoder
	tree     atomic.Pointer[Tree]
	// ready is closed by its first event, and silent after its last.
	ready, silent chan struct{}
	expiry        *time.Timer
	wasStopped    atomic.Bool
}

func forkShepherd(lastThread int) (*shepherd, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeDescriptors(pair[1])
	socket, err := unixConn(pair[0])
	if err != nil {
		return nil, err
	}
	pid, err := forkSelf([]string{os.Args[0], shepherdArgument, strconv.Itoa(lastThread)}, []string{"GOMAXPROCS=1", "GOGC=25"}, pair[1])
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	forked := &shepherd{pid: pid, socket: socket, requests: gob.NewEncoder(socket), ready: make(chan struct{}), silent: make(chan struct{})}
	go forked.listen()
	return forked, nil
}

// awaitReady fails when the shepherd dies first, as it does at the PID limit for want of threads.
func (s *shepherd) awaitReady() error {
	for {
		select {
		case <-s.ready:
			return nil
		case <-s.silent:
			return errShepherdDied
		case <-time.After(shepherdPatience):
			if s.wasStopped.Load() {
				return os.ErrDeadlineExceeded
			}
		}
	}
}

// resume continues a shepherd that a command has stopped.
func (s *shepherd) resume() {
	if !s.wasStopped.Swap(true) {
		s.limitSending()
	}
	_ = unix.Kill(s.pid, unix.SIGCONT)
}

func (s *shepherd) limitSending() {
	// It fails only on a closed socket, and so does the write.
	_ = s.socket.SetWriteDeadline(time.Now().Add(shepherdPatience))
}

func (s *shepherd) send(request request, files [3]*os.File) error {
	if s.wasStopped.Load() {
		s.limitSending()
	}
	rights := unix.UnixRights(int(files[0].Fd()), int(files[1].Fd()), int(files[2].Fd()))
	if _, _, err := s.socket.WriteMsgUnix([]byte{0}, rights, nil); err != nil {
		return err
	}
	return s.requests.Encode(request)
}

func (s *shepherd) listen() {
	defer close(s.silent)
	defer s.dismiss()
	events := gob.NewDecoder(s.socket)
	for {
		var next event
		if events.Decode(&next) != nil {
			return
		}
		if next.Kind == eventReady {
			close(s.ready)
		} else if tree := s.tree.Load(); tree != nil {
			tree.handle(next)
		}
	}
}

// dismiss makes an idle shepherd exit.
func (s *shepherd) dismiss() {
	_ = s.socket.Close()
}

// unixConn takes over the descriptor.
func unixConn(descriptor int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(descriptor), "shepherd")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("descriptor %d is not a Unix socket", descriptor)
	}
	return socket, nil
}

func closeDescriptors(descriptors ...int) {
	for _, descriptor := range descriptors {
		_ = unix.Close(descriptor)
	}
}
