//go:build !linux

package bulk

import "net"

// wakeFor does nothing where lowering the mark may leave a reader asleep.
func wakeFor(*net.TCPConn, int) (done bool) { return false }

// EnlargePipe does nothing where pipes have one size.
func EnlargePipe(uintptr, int) {}

func direct(conn *net.TCPConn) net.Conn { return conn }

// bound is for the manager, which runs on Linux.
func bound(*net.TCPConn) {}
