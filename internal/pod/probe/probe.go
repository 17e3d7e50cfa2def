// Package probe finds out from inside a pod whether it can connect to a port that is known to be up.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	// A filter may drop packets without a word. Silence counts as a block only after several
	// connections, so that one lost packet proves nothing.
	attempts       = 3
	attemptSpacing = 100 * time.Millisecond
	pause          = 50 * time.Millisecond
)

// rejections are how filters and routers answer. Any other error is the pod's own.
var rejections = []error{unix.ECONNREFUSED, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EPERM, unix.EACCES, unix.EAFNOSUPPORT}

// Await tries the addresses until the outcome is the wanted one or ctx ends, and returns the last.
func Await(ctx context.Context, wanted podlayout.ProbeOutcome, addresses []string) (podlayout.ProbeOutcome, error) {
	targets := make([]netip.AddrPort, len(addresses))
	for index, address := range addresses {
		var err error
		if targets[index], err = netip.ParseAddrPort(address); err != nil {
			return "", fmt.Errorf("%q is not IP:PORT: %w", address, err)
		}
	}
	if len(targets) == 0 {
		return "", errors.New("there is no address to try")
	}
	for {
		outcome, err := try(targets)
		if err != nil || outcome == wanted {
			return outcome, err
		}
		select {
		case <-ctx.Done():
			return outcome, nil
		case <-time.After(pause):
		}
	}
}

// try asks the kernel itself. A net.Dialer reports a timeout if its goroutine was late, even though the
// connection has been made.
func try(targets []netip.AddrPort) (podlayout.ProbeOutcome, error) {
	var pending []unix.PollFd
	defer func() {
		for _, socket := range pending {
			_ = unix.Close(int(socket.Fd))
		}
	}()
	for range attempts {
		for _, target := range targets {
			socket, err := beginConnect(target)
			if err == nil {
				pending = append(pending, unix.PollFd{Fd: int32(socket), Events: unix.POLLOUT})
			} else if !slices.Contains(rejections, err) {
				return "", fmt.Errorf("connecting to %s: %w", target, err)
			}
		}
		if connected, err := awaitConnect(pending); err != nil || connected {
			return podlayout.Reached, err
		}
	}
	return podlayout.Blocked, nil
}

func beginConnect(target netip.AddrPort) (int, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: target.Addr().As16(), Port: int(target.Port())})
	if target.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: target.Addr().As4(), Port: int(target.Port())}
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.Connect(socket, address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		_ = unix.Close(socket)
		return 0, err
	}
	return socket, nil
}

// awaitConnect returns when a socket has connected, all were rejected, or attemptSpacing has passed.
func awaitConnect(sockets []unix.PollFd) (connected bool, err error) {
	waiting := slices.Clone(sockets)
	for end := time.Now().Add(attemptSpacing); len(waiting) > 0; {
		ready, err := unix.Poll(waiting, int(max(0, time.Until(end).Milliseconds())))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil || ready == 0:
			return false, err
		case slices.ContainsFunc(waiting, hasConnected):
			return true, nil
		}
		waiting = slices.DeleteFunc(waiting, func(socket unix.PollFd) bool { return socket.Revents != 0 })
	}
	return false, nil
}

func hasConnected(socket unix.PollFd) bool {
	return socket.Revents != 0 && socket.Revents&(unix.POLLERR|unix.POLLHUP) == 0
}
