package process

import "golang.org/x/sys/unix"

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
