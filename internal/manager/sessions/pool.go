package sessions

import (
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// Idle connections are charged to no namespace, so there are few.
const (
	pooledPods, idlePerPod = 32, 2
	longestIdle            = 30 * time.Second
)

// Pool is a Dialer whose requests leave their connections to the next, which then needs no handshake.
type Pool struct {
	dialer     Dialer
	transports *lru.Cache
}

// NewPool returns a pool without connections.
func NewPool(dialer Dialer) Pool {
	return Pool{dialer, lru.NewWithEvictionFunc(pooledPods, func(_ lru.Key, evicted any) {
		if transport, ok := evicted.(*http.Transport); ok {
			transport.CloseIdleConnections()
		}
	})}
}

// Transport is as a Dialer's. A connection still carries one request at a time.
func (p Pool) Transport(pod *corev1.Pod) (http.RoundTripper, error) {
	// This also refuses a pod whose manager key has been removed.
	fresh, err := p.dialer.bulkTransport(pod)
	if err != nil {
		return nil, err
	}
	endpoint, _ := runnerpod.EndpointOf(pod)
	found, _ := p.transports.Get(endpoint)
	if pooled, ok := found.(*http.Transport); ok {
		return pooled, nil
	}
	fresh.DisableKeepAlives, fresh.MaxIdleConnsPerHost, fresh.IdleConnTimeout = false, idlePerPod, longestIdle
	p.transports.Add(endpoint, fresh)
	return fresh, nil
}
