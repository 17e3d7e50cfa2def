package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// sameInterrupt is how long further signals count as the first. GNU timeout sends one to its child, and one to the group.
const sameInterrupt = 200 * time.Millisecond

// UntilSignal returns a context that the first interrupt ends. A second one ends the process.
func UntilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	received := make(chan os.Signal, 1)
	for _, stop := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		// What nohup or a shell's & has switched off stays off.
		if !signal.Ignored(stop) {
			signal.Notify(received, stop)
		}
	}
	// With this, a closed stdout is an error, which leaves time to cancel the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		number, _ := (<-received).(syscall.Signal)
		cancel(exitFor(number))
		time.Sleep(sameInterrupt)
		signal.Stop(received)
	}()
	return ctx
}

// exitFor is the code that a shell reports for a program that the signal ended.
func exitFor(number syscall.Signal) exitError { return exitError(128 + number) }

// isLocalError tells a failure of a local file or pipe from one of the network.
func isLocalError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}
