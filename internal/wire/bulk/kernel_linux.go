package bulk

import (
	"net"

	"golang.org/x/sys/unix"
)

// wakeFor sets how many bytes must have come for a reader to be woken. Lowering it wakes one at once.
func wakeFor(conn *net.TCPConn, bytes int) (done bool) {
	return setOption(conn, unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes)
}

// bound leaves alone what has been sent and not acknowledged, which is nothing once the receiver has stalled.
func bound(conn *net.TCPConn) {
	// The kernel doubles the first.
	const received, unsent = 128 << 10, 64 << 10
	setOption(conn, unix.SOL_SOCKET, unix.SO_RCVBUF, received)
	setOption(conn, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsent)
}

func setOption(conn *net.TCPConn, level, option, value int) (done bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(socket uintptr) { done = unix.SetsockoptInt(int(socket), level, option, value) == nil })
	}
	return done
}

// EnlargePipe lets the two ends of a pipe take turns less often. It does nothing to other files, or where the
// user's pipes have used up their allowance.
func EnlargePipe(descriptor uintptr, bytes int) {
	if size, err := unix.FcntlInt(descriptor, unix.F_GETPIPE_SZ, 0); err == nil && size < bytes {
		_, _ = unix.FcntlInt(descriptor, unix.F_SETPIPE_SZ, bytes)
	}
}
