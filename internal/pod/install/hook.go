package install

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"time"
)

// The kubelet starts a pod's containers in order, and waits for each one's postStart hook. So a hook that
// returns when its container's work is done orders them as init containers would, without their second each.

// hookPatience bounds the wait for the other side to appear, which a kubelet's restart may prevent.
const hookPatience = 30 * time.Second

func (r Root) hookAddress(verb string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@commandrun-%s-%.8x", verb, sha256.Sum256([]byte(r)))}
}

// Awaited does work, and returns once the hook has ended too: a container that ended first would fail it.
func (r Root) Awaited(verb string, work func() error) error {
	listener, err := net.ListenUnix("unix", r.hookAddress(verb))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	err = work()
	_ = listener.SetDeadline(time.Now().Add(hookPatience))
	if hook, acceptErr := listener.AcceptUnix(); acceptErr == nil {
		defer func() { _ = hook.Close() }()
		_ = hook.SetDeadline(time.Now().Add(hookPatience))
		_ = hook.CloseWrite()
		_, _ = io.Copy(io.Discard, hook)
	}
	return err
}

// Await is the hook. Its connection must stay open until this process exits.
func (r Root) Await(verb string) (io.Closer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), hookPatience)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", r.hookAddress(verb).Name)
		if err == nil {
			_, err = io.Copy(io.Discard, conn)
			return conn, err
		} else if ctx.Err() != nil {
			return nil, err
		}
	}
}
