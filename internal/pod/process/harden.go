package process

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxProcessors = 2
	spareThreads  = 16
)

// hardenInit puts PID 1 beyond the reach of its commands, and returns the ID of its last thread.
func hardenInit() (lastThread int, err error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("hiding the agent's memory: %w", err)
	}
	if err := ignoreSignals(); err != nil {
		return 0, err
	}
	makeSpareThreads()
	return slices.Max(append(numberedEntries("/proc/self/task"), 1)), nil
}

// makeSpareThreads fills the runtime's pool now, because Go dies when it cannot make a thread, and a
// fork loop leaves no PID for one.
func makeSpareThreads() {
	runtime.GOMAXPROCS(maxProcessors)
	var locked, done sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
