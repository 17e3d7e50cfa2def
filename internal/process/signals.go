package process

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const lastSignal = 64

// action is the kernel's struct sigaction. Its zero value is the default action.
type action struct {
	handler uintptr
	_       [3]uint64
}

// dropSignalHandlers restores PID 1's immunity: the kernel discards the signals that it has no
// handler for, but Go installs one for each, and some of them crash on purpose.
func dropSignalHandlers() error {
	needed := []unix.Signal{unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGTERM, unix.SIGURG}
	return resetSignals(func(number unix.Signal, _ action) bool { return !slices.Contains(needed, number) })
}

// catchSignals keeps a shepherd alive. Unlike ignoring, catching does not reach commands; so the few
// signals that Go cannot catch must not stay ignored either.
func catchSignals() error {
	signal.Notify(make(chan os.Signal, 1))
	const ignore = 1 // SIG_IGN
	return resetSignals(func(_ unix.Signal, current action) bool { return current.handler == ignore })
}

func resetSignals(chosen func(unix.Signal, action) bool) error {
	for number := unix.Signal(1); number <= lastSignal; number++ {
		var current action
		errno := sigaction(number, nil, &current)
		if errno == 0 && chosen(number, current) {
			errno = sigaction(number, &action{}, nil)
		}
		if errno != 0 {
			return fmt.Errorf("resetting signal %d: %w", number, errno)
		}
	}
	return nil
}

func sigaction(number unix.Signal, next, previous *action) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), lastSignal/8, 0, 0)
	return errno
}
