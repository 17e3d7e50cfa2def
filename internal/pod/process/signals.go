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

// ignored is SIG_IGN.
var ignored = action{handler: 1}

// ignoreSignals makes PID 1 immune. Go installs a handler for each signal, and some of them crash on
// purpose. The default action would do on Linux, which spares PID 1, but gVisor carries it out.
func ignoreSignals() error {
	needed := []unix.Signal{unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGTERM, unix.SIGURG}
	return setSignals(ignored, func(number unix.Signal, _ action) bool { return !slices.Contains(needed, number) })
}

// catchSignals keeps a shepherd alive. Unlike ignoring, catching does not reach commands; so the few
// signals that Go cannot catch must not stay ignored either.
func catchSignals() error {
	signal.Notify(make(chan os.Signal, 1))
	return setSignals(action{}, func(_ unix.Signal, current action) bool { return current.handler == ignored.handler })
}

func setSignals(next action, chosen func(unix.Signal, action) bool) error {
	for number := unix.Signal(1); number <= lastSignal; number++ {
		var current action
		errno := sigaction(number, nil, &current)
		if errno == 0 && chosen(number, current) {
			errno = sigaction(number, &next, nil)
		}
		if errno != 0 {
			return fmt.Errorf("setting the action of signal %d: %w", number, errno)
		}
	}
	return nil
}

func sigaction(number unix.Signal, next, previous *action) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), lastSignal/8, 0, 0)
	return errno
}
