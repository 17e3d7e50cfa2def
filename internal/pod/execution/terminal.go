package execution

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	defaultColumns, defaultRows = 80, 24
	// endOfInputInterval is how often a terminal whose input has ended says so again.
	endOfInputInterval = 20 * time.Millisecond
)

// terminal is a command's pseudo-terminal.
type terminal struct {
	master *os.File
	// slave stays open while the command runs, or one that closes its own files would seem to have ended its output.
	slave   *os.File
	stopped chan struct{}
}

func (e *Execution) connectTerminal() (files [3]*os.File, err error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return files, fmt.Errorf("the pod cannot open a terminal: %w", err)
	}
	defer func() { _ = blocking.Close() }()
	// The library leaves its file blocking, and so without deadlines.
	master, masterErr := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	theirs, theirErr := unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err := errors.Join(masterErr, theirErr, unix.SetNonblock(master, true)); err != nil {
		return files, errors.Join(err, slave.Close(), unix.Close(master), unix.Close(theirs))
	}
	t := &terminal{master: os.NewFile(uintptr(master), "terminal"), slave: slave, stopped: make(chan struct{})}
	// Only root may give it away, and only root starts commands as another user.
	_ = slave.Chown(int(e.place.user.UID), -1)
	if modes, err := unix.IoctlGetTermios(theirs, unix.TCGETS); err == nil {
		// So that backspace erases a character, and not a byte.
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(theirs, unix.TCSETS, modes)
	}
	t.resize(streamapi.TerminalSize{
		Columns: uint16(cmp.Or(e.order.GetTerminalColumns(), defaultColumns)), Rows: uint16(cmp.Or(e.order.GetTerminalRows(), defaultRows)),
	})
	e.input, e.stdout.isTerminal = t, true
	e.stdout.drain(t.master)
	file := os.NewFile(uintptr(theirs), "terminal")
	return [3]*os.File{file, file, file}, nil
}

// resize to the size that it has, as when a caller comes back, makes the program in front draw again.
func (t *terminal) resize(size streamapi.TerminalSize) {
	control(t.master, func(master int) {
		wanted := unix.Winsize{Col: size.Columns, Row: size.Rows}
		if current, err := unix.IoctlGetWinsize(master, unix.TIOCGWINSZ); err != nil || *current != wanted {
			_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &wanted)
		} else if group, err := unix.IoctlGetUint32(master, unix.TIOCGPGRP); err == nil && group > 1 {
			_ = unix.Kill(-int(group), unix.SIGWINCH)
		}
	})
}

// feed types Ctrl-D after the input's end whenever nothing is left to read, because a terminal has no lasting
// end, and forgets one that was typed before a program changed its mode.
func (t *terminal) feed(hub *attach.Hub) {
	const endOfInput = 4
	hub.OnResize(t.resize)
	for hub.Feed(t.master) {
		select {
		case <-t.stopped:
			return
		case <-time.After(endOfInputInterval):
		}
		isEmpty := false
		control(t.slave, func(slave int) { isEmpty = poll(slave, unix.POLLIN)&unix.POLLIN == 0 })
		if isEmpty {
			_, _ = t.master.Write([]byte{endOfInput})
		}
	}
}

// stop leaves the master to its stream, which closes it once no process has the terminal open.
func (t *terminal) stop() {
	_ = t.master.SetWriteDeadline(time.Unix(1, 0))
	_ = t.slave.Close()
	close(t.stopped)
}

func (*terminal) discard() {}
