package process

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// callNumber names a system call. The number alone does not: a 64-bit kernel also runs 32-bit programs,
// which number their calls differently.
type callNumber struct{ architecture, number uint32 }

// protectLimits refuses this thread and its descendants a prlimit on the agent, which could take away
// its descriptors. The kernel accepts the filter only where privileges cannot be gained anyway, so
// that sudo keeps working in a template that allows it.
func protectLimits(lastThread int) {
	filter := limitsFilter(lastThread)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)))
}

func limitsFilter(lastThread int) (filter []unix.SockFilter) {
	const (
		load      = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual   = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifGreater = unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K
		answer    = unix.BPF_RET | unix.BPF_K
		// Offsets into struct seccomp_data.
		number, architecture, firstArgument = 0, 4, 16
	)
	for _, call := range prlimitCalls {
		// Every jump leads past the refusal, to the next call.
		filter = append(filter, []unix.SockFilter{
			{Code: load, K: architecture},
			{Code: ifEqual, K: call.architecture, Jf: 6},
			{Code: load, K: number},
			{Code: ifEqual, K: call.number, Jf: 4},
			{Code: load, K: firstArgument},
			{Code: ifEqual, K: 0, Jt: 2},
			{Code: ifGreater, K: uint32(lastThread), Jt: 1},
			{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		}...)
	}
	return append(filter, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW})
}
