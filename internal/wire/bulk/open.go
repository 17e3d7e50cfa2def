package bulk

import (
	"context"
	"net"
)

// Buffers says how much the kernel may hold for a connection.
type Buffers int

const (
	// Growing buffers fill a line of any length, and can take many megabytes.
	Growing Buffers = iota
	// Bounded ones are for the manager. They count as its memory, and any caller can fill them by not reading.
	Bounded
)

// DialFunc is net.Dialer's DialContext.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer returns connections to put below TLS.
func Dialer(dial DialFunc, buffers Buffers) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		below, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return wrap(below, buffers), nil
	}
}

// Listener accepts connections to put below TLS.
type Listener struct {
	net.Listener
	Buffers Buffers
}

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	below, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return wrap(below, l.Buffers), nil
}
