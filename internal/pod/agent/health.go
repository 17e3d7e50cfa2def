package agent

import (
	"bytes"
	"io"
	"net"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// healthListener answers the kubelet's probe, which has no key, on the port where all else needs one.
type healthListener struct {
	net.Listener
	// check returns unless the agent hangs.
	check func()
}

func (l healthListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &healthConn{Conn: conn, check: l.check}, err
}

type healthConn struct {
	net.Conn
	check func()
	begun bool
}

func (c *healthConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	isProbe := !c.begun && bytes.HasPrefix(buffer[:count], []byte("GET "+podlayout.HealthPath+" "))
	if c.begun = true; !isProbe {
		return count, err
	}
	c.check()
	_, _ = io.WriteString(c.Conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
	return 0, io.EOF
}
