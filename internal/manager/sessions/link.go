package sessions

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

type target struct {
	podUID   types.UID
	endpoint runnerpod.Endpoint
}

// Link is the connection to one pod name, and the mirror of its agent.
type Link struct {
	pod      types.NamespacedName
	registry *Registry

	mutex  sync.Mutex
	target target
	// expected is set once the target should have an agent. No silence counts before.
	expected bool
	stop     context.CancelFunc
	view     View
	// session is nil unless view.Connected is set.
	session *session
	// reports outlive their agent, so that a run whose pod dies keeps its last snapshot.
	reports map[reportKey]*heldReport
}

// View returns the state of the agent.
func (l *Link) View() View {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.view
}

// Send queues an order for that very agent process, and for no later one in the same pod. The order is
// lost if the session ends; the listener then hears of the next.
func (l *Link) Send(agentID string, order *agentapi.Order) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.view.Is(agentID) {
		l.offerTo(order.GetAssign().GetOwner())
		l.session.queue(queuedOrder{Order: order})
	}
}

// Start queues a command in the session that the view shows. It reports false if that has ended, or if
// the namespace's agents are behind with reading theirs, or hold nearly as many runs as they may.
func (l *Link) Start(view View, start *agentapi.Start) bool {
	size := int64(proto.Size(start))
	l.mutex.Lock()
	defer l.mutex.Unlock()
	budgets, namespace := l.registry.budgets, l.pod.Namespace
	if !l.view.Connected || !l.view.Since.Equal(view.Since) || !budgets.Reports.HasRoom(namespace, reportsOnTheirWay) || !budgets.Orders.Take(namespace, size) {
		return false
	}
	l.offerTo(start.GetAssign().GetOwner())
	l.view.GotStart, l.session.started[start.GetRun().GetUid()] = true, true
	l.session.queuedBytes += size
	l.session.queue(queuedOrder{&agentapi.Order{Kind: &agentapi.Order_Start{Start: start}}, size})
	return true
}

func (l *Link) offerTo(owner *agentapi.Owner) {
	if l.view.OfferedTo == "" {
		l.view.OfferedTo = types.UID(owner.GetUid())
	}
}

// AskForProof has the agent test its isolation, unless it is still at it.
func (l *Link) AskForProof(addresses []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.view.Connected && time.Since(l.session.askedForProof) >= agentapi.ProofPatience {
		l.session.askedForProof = time.Now()
		l.session.queue(queuedOrder{Order: &agentapi.Order{Kind: &agentapi.Order_ProveIsolation{ProveIsolation: &agentapi.ProveIsolation{Addresses: addresses}}}})
	}
}

// Warn sets the view's Warning.
func (l *Link) Warn(pod types.UID, warning string) {
	l.mutex.Lock()
	changed := l.view.PodUID == pod && l.view.Warning != warning
	if changed {
		l.view.Warning = warning
	}
	l.mutex.Unlock()
	if changed {
		l.registry.listener.AgentChanged(l.pod)
	}
}

// setTarget dials a new target. A pod's status can lose its endpoint for a while, which changes nothing.
func (l *Link) setTarget(next target, reachable, started bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.expected = started || (l.expected && next.podUID == l.target.podUID)
	if next.podUID == l.target.podUID && (!reachable || next == l.target) {
		return
	}
	l.reset(next)
	if reachable {
		var ctx context.Context
		ctx, l.stop = context.WithCancel(l.registry.lifetime)
		go l.keepConnected(ctx, next.endpoint)
	}
}

func (l *Link) noteAddressed() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.view.Addressed = cmp.Or(l.view.Addressed, time.Now())
}

// clearTarget reports whether the link holds no reports either.
func (l *Link) clearTarget() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.reset(target{})
	return len(l.reports) == 0
}

func (l *Link) reset(next target) {
	if l.stop != nil {
		l.stop()
	}
	view := View{PodUID: next.podUID}
	if next.podUID == l.target.podUID {
		view.Owner, view.OwnedSince, view.OfferedTo, view.Addressed = l.view.Owner, l.view.OwnedSince, l.view.OfferedTo, l.view.Addressed
	}
	l.target, l.stop, l.session, l.view = next, nil, nil, view
}
