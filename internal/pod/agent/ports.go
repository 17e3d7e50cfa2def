package agent

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// dialPatience is for a server whose queue of new connections is full.
const dialPatience = 10 * time.Second

// servePorts forwards one connection after another. Only an open one counts as activity.
func (a *Agent) servePorts(response http.ResponseWriter, request *http.Request) {
	own, _ := request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	conn, err := socket.Accept(response, request)
	if err != nil {
		return
	}
	defer conn.Close()
	for err == nil {
		var frame streamapi.Frame
		if frame, _, err = conn.Receive(); err != nil || frame.Kind != streamapi.FrameOpen {
			return
		}
		// The caller's next attempt finds the pod that takes this one's place.
		if !a.beginTransfer(request.Header.Get(streamapi.OwnerHeader)) {
			return
		}
		err = forward(conn, frame, own.Port)
		a.endTransfer()
	}
}

// forward returns an error only if conn can carry no further connection.
func forward(conn *socket.Conn, open streamapi.Frame, ownPort int) error {
	switch port := open.Length; {
	case port < 1 || port > math.MaxUint16:
		return conn.SendFailure(fmt.Sprintf("%d is not a port", port))
	case port == int64(ownPort):
		return conn.SendFailure(fmt.Sprintf("port %d is the agent's own, and is not forwarded", port))
	}
	server, err := dialLoopback(uint16(open.Length))
	if errors.Is(err, syscall.ECONNREFUSED) {
		return conn.SendFailure(fmt.Sprintf("nothing listens on port %d of the workspace's loopback address", open.Length))
	} else if err != nil {
		return conn.SendFailure(err.Error())
	}
	defer func() { _ = server.Close() }()
	if err = conn.Send(open); err == nil {
		err = conn.Splice(server)
	}
	if err != nil {
		// A reset, so that the server does not take half a request for a whole one.
		_ = server.SetLinger(0)
	}
	return err
}

// dialLoopback tries both families, since a server on "localhost" may have taken either.
func dialLoopback(port uint16) (*net.TCPConn, error) {
	var failures error
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, port).String(), dialPatience) //nolint:noctx // It has its own limit.
		if server, connected := conn.(*net.TCPConn); connected {
			return server, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}
