package execution

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// liveInput is the agent's end of what an attached caller feeds.
type liveInput interface {
	// feed returns once the input or the command has ended.
	feed(hub *attach.Hub)
	// stop follows the command's end, and unblocks feed.
	stop()
	// discard takes the place of feed for a command that did not start.
	discard()
}

// feed waits until the command has been executed, since a second attempt must get all the input. tree is
// nil for one that did not get that far.
func (e *Execution) feed(input liveInput, tree *process.Tree) {
	if tree != nil && tree.AwaitStart() {
		input.feed(e.Hub)
	} else {
		input.discard()
	}
}

type inputPipe struct {
	*os.File
	written int
	stopped chan struct{}
}

func (p *inputPipe) Write(data []byte) (int, error) {
	if p.written < floodBytes {
		if p.written += len(data); p.written >= floodBytes {
			control(p.File, enlarge)
		}
	}
	return p.File.Write(data)
}

// feed closes the pipe after a whole input, or else once nothing reads it: a process that outlives the
// command must not take half an input for the whole either.
func (p *inputPipe) feed(hub *attach.Hub) {
	defer p.discard()
	if hub.Feed(p) {
		return
	}
	<-p.stopped
	conn, _ := p.SyscallConn() // It fails only for a nil file.
	_ = p.SetWriteDeadline(time.Time{})
	_ = conn.Write(func(descriptor uintptr) bool { return poll(int(descriptor), 0)&unix.POLLERR != 0 })
}

func (p *inputPipe) stop() {
	_ = p.SetWriteDeadline(time.Unix(1, 0)) // It fails when the input has ended.
	close(p.stopped)
}

func (p *inputPipe) discard() { _ = p.Close() }

// control does nothing for a file that is closed.
func control(file *os.File, act func(descriptor int)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(descriptor uintptr) { act(int(descriptor)) })
	}
}

// poll returns which of the events hold now, and any error.
func poll(descriptor int, events int16) int16 {
	asked := []unix.PollFd{{Fd: int32(descriptor), Events: events}}
	for {
		if _, err := unix.Poll(asked, 0); !errors.Is(err, unix.EINTR) {
			return asked[0].Revents
		}
	}
}

// describeCallers says what a command that has run out of time may have been waiting for, outside the pod.
func (e *Execution) describeCallers() string {
	switch input := e.Hub.Input(); {
	case e.isStalled():
		return "Its output was waiting for an attached reader"
	case e.order.GetInput() != agentapi.Start_STREAM || input.Ended:
		return ""
	case !input.Begun:
		return "No caller attached to give it its input"
	case input.Attached:
		return fmt.Sprintf("Its input was still open, after %d bytes", input.Bytes)
	default:
		return fmt.Sprintf("Its input was cut off after %d bytes: the caller left and did not come back", input.Bytes)
	}
}

func (e *Execution) isStalled() bool { return e.Hub.Stdout.IsStalled() || e.Hub.Stderr.IsStalled() }
