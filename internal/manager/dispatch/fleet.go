// Package dispatch is the manager's side of the agents. It keeps a session with each, mirrors what
// the agent says, and queues orders for it, so that no reconciler ever waits for a pod.
package dispatch

import (
	"context"
	"net"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/identity"
)

// Keys finds the manager key that a pod trusts.
type Keys interface {
	Find(public identity.PublicKey) (identity.Key, error)
}

// DialFunc opens a TCP connection.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Listener is told when the mirror has changed. It must not block.
type Listener interface {
	// AgentChanged means that the pod's View has changed.
	AgentChanged(pod types.NamespacedName)
	// RunReported means that the agent has first reported a run, or has its result.
	RunReported(pod types.NamespacedName, run string)
}

// Fleet is all links to agents, by pod.
type Fleet struct {
	dialer   Dialer
	listener Listener

	mutex sync.Mutex
	links map[types.NamespacedName]*Link
}

// NewFleet returns a fleet without links.
func NewFleet(dialer Dialer, listener Listener) *Fleet {
	return &Fleet{dialer: dialer, listener: listener, links: map[types.NamespacedName]*Link{}}
}

// Link returns a pod's link. For a pod without one, that is a link that knows nothing and sends nothing.
func (f *Fleet) Link(pod types.NamespacedName) *Link {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if link := f.links[pod]; link != nil {
		return link
	}
	return &Link{}
}

// Connect keeps a session with the pod's agent, from when it has an endpoint until ctx ends or
// Disconnect is called.
func (f *Fleet) Connect(ctx context.Context, pod *corev1.Pod) {
	endpoint, known := runnerpod.EndpointOf(pod)
	name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.links[name] == nil {
		f.links[name] = &Link{pod: name, dialer: f.dialer, listener: f.listener, reports: map[reportKey]heldReport{}}
	}
	f.links[name].aim(ctx, target{pod.UID, endpoint}, known, runnerpod.HasStarted(pod))
}

// Disconnect ends the session with a pod that is gone. Its last reports stay until they are released,
// and only a further call then forgets the pod.
func (f *Fleet) Disconnect(pod types.NamespacedName) (forgotten bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if link := f.links[pod]; link != nil && link.hangUp() {
		delete(f.links, pod)
	}
	return f.links[pod] == nil
}
