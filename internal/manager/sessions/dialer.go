package sessions

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/bulk"
)

const (
	agentURL       = "https://agent"
	connectTimeout = 5 * time.Second
	// receiveBufferBytes is what an agent can send ahead of the manager's reading. The default is 4 MiB.
	receiveBufferBytes = 128 << 10
)

// Dialer opens mutually authenticated connections to agents.
type Dialer struct {
	Keys Keys
	Dial DialFunc
}

// Transport sends any request to the pod's agent, over a connection of its own, so that a large
// transfer delays nothing else.
func (d Dialer) Transport(pod *corev1.Pod) (http.RoundTripper, error) {
	return d.bulkTransport(pod)
}

func (d Dialer) bulkTransport(pod *corev1.Pod) (*http.Transport, error) {
	endpoint, known := runnerpod.EndpointOf(pod)
	if !known {
		return nil, errors.New("the pod has no agent yet")
	}
	transport, err := d.transport(endpoint)
	if err != nil {
		return nil, err
	}
	transport.DisableKeepAlives, transport.DialContext = true, bulk.Dialer(transport.DialContext, bulk.Bounded)
	return transport, nil
}

func (d Dialer) transport(endpoint runnerpod.Endpoint) (*http.Transport, error) {
	key, err := d.Keys.Find(endpoint.ManagerKey)
	if err != nil {
		return nil, err
	}
	return &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return d.Dial(ctx, network, endpoint.Address)
		},
		TLSClientConfig:        key.TLSConfig(endpoint.AgentKey),
		TLSHandshakeTimeout:    connectTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
	}, nil
}

// connect opens one HTTP/2 connection, which the caller closes.
func (d Dialer) connect(ctx context.Context, endpoint runnerpod.Endpoint) (*http.ClientConn, error) {
	transport, err := d.transport(endpoint)
	if err != nil {
		return nil, err
	}
	transport.Protocols = &http.Protocols{}
	transport.Protocols.SetHTTP2(true)
	transport.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: agentapi.FrameBytes, MaxReceiveBufferPerStream: receiveBufferBytes}
	transport.MaxResponseHeaderBytes = 4 << 10
	return transport.NewClientConn(ctx, "https", "agent:443")
}
