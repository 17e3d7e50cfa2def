package process

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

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
	if err := dropSignalHandlers(); err != nil {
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

// protectLimits refuses this thread and its descendants a prlimit on the agent, which could take away
// its descriptors. The kernel accepts the filter only where privileges cannot be gained anyway, so
// that sudo keeps working in a template that allows it.
func protectLimits(lastThread int) {
	const (
		load      = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual   = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifGreater = unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K
		answer    = unix.BPF_RET | unix.BPF_K
		// Offsets into struct seccomp_data.
		syscallNumber, firstArgument = 0, 16
	)
	filter := []unix.SockFilter{
		{Code: load, K: syscallNumber},
		{Code: ifEqual, K: unix.SYS_PRLIMIT64, Jf: 4},
		{Code: load, K: firstArgument},
		{Code: ifEqual, K: 0, Jt: 2},
		{Code: ifGreater, K: uint32(lastThread), Jt: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)))
}
