package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// A socket takes three TLS handshakes to open, so it is kept for the next connection. An idle one does not
// count as the workspace's activity.
const maxIdleSockets, idleSocketLifetime = 8, 2 * time.Minute

// ErrReset means that a forwarded connection was open, and that either end or the way between broke it.
var ErrReset = errors.New("the connection was reset")

// Ports reach the servers on a workspace's loopback addresses. Every call waits for the workspace's pod, and
// resumes a suspended workspace. They are safe for concurrent use.
type Ports struct {
	client    *Client
	workspace string

	mutex  sync.Mutex
	idle   []idleSocket
	closed bool
}

type idleSocket struct {
	conn   *socket.Conn
	expiry *time.Timer
}

// Ports returns the ports of a workspace. It makes no request.
func (c *Client) Ports(workspace string) *Ports { return &Ports{client: c, workspace: workspace} }

// Prepare returns why no port could be reached, or else makes the first connection quicker.
func (p *Ports) Prepare(ctx context.Context) error {
	conn, err := retry(ctx, p.client, requestPatience, func() (*socket.Conn, error) { return p.dialSocket(ctx) })
	if err == nil {
		p.keep(conn)
	}
	return err
}

// DialContext connects to the port of address, whatever its host. It fits http.Transport. The connection has
// CloseWrite, and unlike an attachment it does not outlast a manager.
func (p *Ports) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	_, number, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(number, 10, 16)
	if err != nil || !slices.Contains([]string{"tcp", "tcp4", "tcp6"}, network) {
		return nil, fmt.Errorf("cannot dial %s %q: only TCP is forwarded, to an address such as localhost:8080", network, address)
	}
	conn, err := p.open(ctx, uint16(port))
	if err != nil {
		return nil, err
	}
	return newPortConn(int(port), func(ctx context.Context, local socket.HalfCloser) error { return p.splice(ctx, conn, local) }), nil
}

// Forward joins local to a port until both have ended, or ctx has. It closes local, and resets it after a failure.
func (p *Ports) Forward(ctx context.Context, local *net.TCPConn, port uint16) error {
	defer closeQuietly(local)
	conn, err := p.open(ctx, port)
	if err == nil {
		if err = p.splice(ctx, conn, local); err != nil {
			err = fmt.Errorf("%w: %w", ErrReset, err)
		}
	}
	if err != nil {
		_ = local.SetLinger(0)
	}
	return err
}

// Close closes the idle sockets. Connections go on.
func (p *Ports) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, one := range p.idle {
		one.expiry.Stop()
		one.conn.Close()
	}
	p.idle, p.closed = nil, true
}

func (p *Ports) splice(ctx context.Context, conn *socket.Conn, local socket.HalfCloser) error {
	keepOpen := context.AfterFunc(ctx, conn.Close)
	err := conn.Splice(local)
	if keepOpen() && err == nil {
		p.keep(conn)
	}
	return err
}

// open may try again, since nothing has been sent to the port yet.
func (p *Ports) open(ctx context.Context, port uint16) (*socket.Conn, error) {
	for conn := p.takeIdle(); conn != nil; conn = p.takeIdle() {
		if err := p.ask(ctx, conn, port); !errors.Is(err, socket.ErrBroken) {
			return conn, err
		}
	}
	return retry(ctx, p.client, requestPatience, func() (*socket.Conn, error) {
		conn, err := p.dialSocket(ctx)
		if err != nil {
			return nil, err
		}
		return conn, p.ask(ctx, conn, port)
	})
}

func (p *Ports) dialSocket(ctx context.Context) (*socket.Conn, error) {
	return p.client.dial(ctx, target{resource: workspacesResource, name: p.workspace, subresource: "portforward"})
}

// ask disposes of conn when it fails.
func (p *Ports) ask(ctx context.Context, conn *socket.Conn, port uint16) error {
	keepOpen := context.AfterFunc(ctx, conn.Close)
	open := streamapi.Frame{Kind: streamapi.FrameOpen, Length: int64(port)}
	answer, err := open, conn.Send(open)
	if err == nil {
		answer, _, err = conn.Receive()
	}
	switch _, isRefusal := errors.AsType[*socket.FailureError](err); {
	case !keepOpen():
		return context.Cause(ctx)
	case isRefusal:
		p.keep(conn)
	case err != nil || answer != open:
		conn.Close()
		return cmp.Or(err, errors.New("the agent has not opened the port"))
	}
	return err
}

// takeIdle takes the latest, so that those of a past burst expire.
func (p *Ports) takeIdle() *socket.Conn {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for len(p.idle) > 0 {
		latest := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; latest.expiry.Stop() {
			return latest.conn
		}
	}
	return nil
}

func (p *Ports) keep(conn *socket.Conn) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed {
		conn.Close()
		return
	}
	if len(p.idle) == maxIdleSockets {
		p.idle[0].expiry.Reset(0)
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.idle = append(p.idle, idleSocket{conn, time.AfterFunc(idleSocketLifetime, conn.Close)})
}
