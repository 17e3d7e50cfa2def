// Package sessions is the manager's side of the agents. It keeps a session with each, mirrors what
// the agent says, and queues orders for it, so that no reconciler ever waits for a pod.
//
// A pod's user may control its agent, so nothing that an agent says is trusted to be true or small.
package sessions

import (
	"context"
	"net"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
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

// Registry is all links to agents, by pod.
type Registry struct {
	lifetime context.Context
	dialer   Dialer
	budgets  budget.Set
	listener Listener

	mutex sync.Mutex
	links map[types.NamespacedName]*Link
}

// NewRegistry returns a registry without links. Its sessions last until ctx ends.
func NewRegistry(ctx context.Context, dialer Dialer, budgets budget.Set, listener Listener) *Registry {
	return &Registry{lifetime: ctx, dialer: dialer, budgets: budgets, listener: listener, links: map[types.NamespacedName]*Link{}}
}

// Link returns a pod's link. For a pod without one, that is a link that knows nothing and sends nothing.
func (r *Registry) Link(pod types.NamespacedName) *Link {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if link := r.links[pod]; link != nil {
		return link
	}
	return &Link{registry: r}
}

// View never shows the agent of an earlier pod with the same name.
func (r *Registry) View(pod *corev1.Pod) View {
	if view := r.Link(client.ObjectKeyFromObject(pod)).View(); view.PodUID == pod.UID {
		return view
	}
	return View{}
}

// Send queues an order for the agent that the view shows, if it is still connected.
func (r *Registry) Send(pod *corev1.Pod, view View, order *agentapi.Order) {
	r.Link(client.ObjectKeyFromObject(pod)).Send(view.Status.GetAgentId(), order)
}

// Connect keeps a session with the pod's agent, from when it has an endpoint until Disconnect is called.
func (r *Registry) Connect(pod *corev1.Pod) {
	endpoint, known := runnerpod.EndpointOf(pod)
	name := client.ObjectKeyFromObject(pod)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.links[name] == nil {
		r.links[name] = &Link{pod: name, registry: r, reports: map[reportKey]*heldReport{}}
	}
	r.links[name].setTarget(target{pod.UID, endpoint}, known, runnerpod.HasStarted(pod))
	if pod.Status.PodIP != "" {
		r.links[name].noteAddressed()
	}
}

// Announce gives a pod that has no endpoint yet the one that its installer has announced.
func (r *Registry) Announce(pod types.NamespacedName, uid types.UID, endpoint runnerpod.Endpoint) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	// Only the registry sets a target, so this one cannot change meanwhile.
	if link := r.links[pod]; link != nil && link.target.podUID == uid && link.target.endpoint == (runnerpod.Endpoint{}) {
		link.setTarget(target{uid, endpoint}, true, false)
	}
}

// Disconnect ends the session with a pod that is gone. Its last reports stay until they are released,
// and only a further call then forgets the pod.
func (r *Registry) Disconnect(pod types.NamespacedName) (forgotten bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if link := r.links[pod]; link != nil && link.clearTarget() {
		delete(r.links, pod)
	}
	return r.links[pod] == nil
}
