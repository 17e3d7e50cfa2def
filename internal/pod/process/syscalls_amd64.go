package process

import "golang.org/x/sys/unix"

// x32Bit marks a call of the x32 ABI, which shares the architecture of amd64.
const x32Bit = 0x40000000

var prlimitCalls = []callNumber{
	{unix.AUDIT_ARCH_X86_64, unix.SYS_PRLIMIT64}, {unix.AUDIT_ARCH_X86_64, x32Bit | unix.SYS_PRLIMIT64}, {unix.AUDIT_ARCH_I386, 340},
}

// modernSyscall maps the calls that only amd64 still has to their successors.
func modernSyscall(number int) int {
	switch number {
	case unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_EPOLL_WAIT:
		return unix.SYS_PPOLL
	case unix.SYS_OPEN:
		return unix.SYS_OPENAT
	case unix.SYS_PAUSE:
		return unix.SYS_RT_SIGSUSPEND
	default:
		return number
	}
}
