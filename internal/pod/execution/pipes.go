package execution

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const readEnd, writeEnd = 0, 1

// openPipe returns the agent's end, which does not block, and the command's, which does.
func openPipe(agentEnd int) (ours, theirs *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	// Neither call can fail on a new pipe. The mode lets a command reopen /dev/stdout as another user.
	_ = unix.SetNonblock(ends[agentEnd], true)
	_ = unix.Fchmod(ends[agentEnd], 0o666)
	return os.NewFile(uintptr(ends[agentEnd]), "pipe"), os.NewFile(uintptr(ends[1-agentEnd]), "pipe"), nil
}

// connect makes the command's three files, and starts draining them. The caller closes the files, after an
// error too.
func (e *Execution) connect() (files [3]*os.File, err error) {
	switch e.order.GetInput() {
	case agentapi.Start_TERMINAL:
		return e.connectTerminal()
	case agentapi.Start_STREAM:
		var ours *os.File
		if ours, files[0], err = openPipe(writeEnd); err == nil {
			e.input = &inputPipe{File: ours, stopped: make(chan struct{})}
		}
	default:
		files[0], err = storedInput(e.order.GetStdin())
	}
	if err != nil {
		return files, err
	}
	if files[1], err = pipeTo(e.stdout); err != nil {
		return files, err
	}
	if files[2] = files[1]; !e.order.GetMergeStderr() {
		files[2], err = pipeTo(e.stderr)
	}
	return files, err
}

func pipeTo(output *stream) (*os.File, error) {
	ours, theirs, err := openPipe(readEnd)
	if err == nil {
		output.drain(ours)
	}
	return theirs, err
}

func storedInput(input string) (*os.File, error) {
	if input == "" {
		return os.Open(os.DevNull)
	}
	ours, theirs, err := openPipe(writeEnd)
	if err != nil {
		return nil, err
	}
	// A command need not read its input: the write then fails once its last process is gone.
	go func() {
		_, _ = io.WriteString(ours, input)
		_ = ours.Close()
	}()
	return theirs, nil
}
