package client

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
)

// lingering is how long a server gets to read the rest and close its side, as TCP allows.
const lingering = time.Minute

// portConn is the near end of a forwarded connection. A pipe for each direction gives it deadlines and CloseWrite.
type portConn struct {
	// Conn is for reading.
	net.Conn
	writes net.Conn
	port   int
	abort  func()
	// failure is set before the pipes are closed for it. whole is set if the server had ended by then.
	failure atomic.Pointer[error]
	whole   atomic.Bool
}

type farEnd struct {
	io.Reader
	io.WriteCloser
	whole *atomic.Bool
}

func (f farEnd) CloseWrite() error {
	f.whole.Store(true)
	return f.Close()
}

func newPortConn(port int, splice func(context.Context, socket.HalfCloser) error) *portConn {
	ctx, abort := context.WithCancel(context.Background())
	reads, farWrites := net.Pipe()
	writes, farReads := net.Pipe()
	c := &portConn{Conn: reads, writes: writes, port: port, abort: abort}
	go func() {
		defer abort()
		if err := splice(ctx, farEnd{farReads, farWrites, &c.whole}); err != nil {
			c.failure.Store(&err)
		}
		closeQuietly(farWrites)
		closeQuietly(farReads)
	}()
	return c
}

// Read does not pass a broken connection off as one that the server has closed.
func (c *portConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if failure := c.failure.Load(); errors.Is(err, io.EOF) && failure != nil && !c.whole.Load() {
		// Not wrapped, since it may hold an io.EOF.
		err = &net.OpError{Op: "read", Net: "tcp", Addr: c.RemoteAddr(), Err: errors.New((*failure).Error())}
	}
	return count, err
}

func (c *portConn) Write(data []byte) (int, error) { return c.writes.Write(data) }

// CloseWrite lets the server read to the end, and still answer.
func (c *portConn) CloseWrite() error { return c.writes.Close() }

func (c *portConn) Close() error {
	time.AfterFunc(lingering, c.abort)
	return errors.Join(c.writes.Close(), c.Conn.Close())
}

func (c *portConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: c.port}
}

func (c *portConn) SetDeadline(deadline time.Time) error {
	return errors.Join(c.SetReadDeadline(deadline), c.SetWriteDeadline(deadline))
}

// SetReadDeadline and SetWriteDeadline hide that a pipe refuses one once its other end is closed, which TCP does not.
func (c *portConn) SetReadDeadline(deadline time.Time) error {
	_ = c.Conn.SetReadDeadline(deadline)
	return nil
}

func (c *portConn) SetWriteDeadline(deadline time.Time) error {
	_ = c.writes.SetWriteDeadline(deadline)
	return nil
}
