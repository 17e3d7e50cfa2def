package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// View is what the manager knows about a pod's agent.
type View struct {
	PodUID    types.UID
	Connected bool
	// Status is the last that any agent of the pod sent, or nil.
	Status *agentapi.Status
	// Since is when the current session began, and Heard when Status came.
	Since, Heard time.Time
	// Silence is how long attempts to connect have been failing, and Problem why the last one did.
	// Only attempts count, so a manager that was itself paused blames no agent.
	Silence time.Duration
	Problem error
	// Isolated is set once the agent has proved in this session that it cannot reach this manager.
	Isolated bool
	// Claimed is when the agent first told of an owner, and Terminated when it last told of a SIGTERM.
	Claimed, Terminated time.Time
	// Warning is the last event that explains why the pod is slow to start.
	Warning string
}

// Can reports whether the agent has a capability.
func (v View) Can(capability agentapi.Capability) bool {
	return slices.Contains(v.Status.GetCapabilities(), capability)
}

// Serves reports whether that very agent process is connected.
func (v View) Serves(agentID string) bool {
	return v.Connected && v.Status.GetAgentId() == agentID
}

// Open reports whether the agent is connected and takes work.
func (v View) Open() bool {
	return v.Connected && !v.Status.GetRetired()
}

// Unused reports whether the agent is open and its pod has never had an owner.
func (v View) Unused() bool {
	return v.Open() && v.Status.GetFresh() && v.Status.GetOwner() == nil
}

// IdleSince is when the agent last had work, as of its last status.
func (v View) IdleSince() time.Time {
	return v.Heard.Add(-time.Duration(v.Status.GetIdleMillis()) * time.Millisecond)
}

// Held is a run that an agent holds, or held when it died.
type Held struct {
	AgentID string
	Report  *agentapi.Report
}

type reportKey struct{ agentID, uid string }

type heldReport struct {
	report *agentapi.Report
	bytes  int
}

type target struct {
	podUID   types.UID
	endpoint runnerpod.Endpoint
}

// Link is the connection to one pod name, and the mirror of its agent.
type Link struct {
	pod      types.NamespacedName
	dialer   Dialer
	listener Listener

	mutex  sync.Mutex
	target target
	// expected is set once the target should have an agent. No silence counts before.
	expected bool
	stop     context.CancelFunc
	view     View
	session  *session
	// reports outlive their agent, so that a run whose pod dies keeps its last snapshot.
	reports     map[reportKey]heldReport
	reportBytes int
}

// View returns the state of the agent.
func (l *Link) View() View {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.view
}

// Run returns, as of one moment, the view, the agent's last report of a run, and whether the agent has
// the run or will have it when it has read its orders.
func (l *Link) Run(agentID string, uid types.UID) (view View, report *agentapi.Report, handedOver bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	report = l.reports[reportKey{agentID, string(uid)}].report
	return l.view, report, report != nil || (l.view.Serves(agentID) && l.session.started[string(uid)])
}

// Held lists the runs that the link has reports of.
func (l *Link) Held() []Held {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	held := make([]Held, 0, len(l.reports))
	for key, entry := range l.reports {
		held = append(held, Held{key.agentID, entry.report})
	}
	return held
}

// Send queues an order for that very agent process, and for no later one in the same pod. The order is
// lost if the session ends; the listener then hears of the next.
func (l *Link) Send(agentID string, order *agentapi.Order) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.view.Serves(agentID) {
		l.session.queue(order)
	}
}

// AskForProof has the agent test its isolation, unless it is still at it.
func (l *Link) AskForProof(addresses []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.view.Connected && time.Since(l.session.askedForProof) >= agentapi.ProofPatience {
		l.session.askedForProof = time.Now()
		l.session.queue(&agentapi.Order{Kind: &agentapi.Order_ProveIsolation{ProveIsolation: &agentapi.ProveIsolation{Addresses: addresses}}})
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
		l.listener.AgentChanged(l.pod)
	}
}

// Release drops the report of a run that needs it no longer, and tells the agent if it is there. One
// that is not reports the run again when it is back.
func (l *Link) Release(agentID string, release *agentapi.Release) {
	l.Send(agentID, &agentapi.Order{Kind: &agentapi.Order_Release{Release: release}})
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.drop(reportKey{agentID, release.GetUid()})
}

func (l *Link) drop(key reportKey) {
	l.reportBytes -= l.reports[key].bytes
	delete(l.reports, key)
}

func (l *Link) dropAllOf(agentID string) {
	for key := range l.reports {
		if key.agentID == agentID {
			l.drop(key)
		}
	}
}

// aim dials a new target. A pod's status can lose its endpoint for a while, which changes nothing.
func (l *Link) aim(ctx context.Context, next target, reachable, started bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.expected = started || (l.expected && next.podUID == l.target.podUID)
	if next.podUID == l.target.podUID && (!reachable || next == l.target) {
		return
	}
	l.reset(next)
	if reachable {
		ctx, l.stop = context.WithCancel(ctx)
		go l.maintain(ctx, next.endpoint)
	}
}

func (l *Link) expectsAgent() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.expected
}

// hangUp reports whether the link holds no reports either.
func (l *Link) hangUp() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.reset(target{})
	return len(l.reports) == 0
}

func (l *Link) reset(next target) {
	if l.stop != nil {
		l.stop()
	}
	l.target, l.stop, l.session, l.view = next, nil, nil, View{PodUID: next.podUID}
}
