// Package agent is the server in a runner pod. It belongs to one owner, starts each run at most once,
// and keeps each result until a manager has stored it.
package agent

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/version"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const maxNoticeBytes = 1024

var capabilities = []agentapi.Capability{
	agentapi.Capability_PROVE_ISOLATION, agentapi.Capability_RESEND, agentapi.Capability_USERS, agentapi.Capability_ATTACH,
	agentapi.Capability_ARCHIVE,
}

// Agent is a pod's state: its owner and its runs.
type Agent struct {
	id                       string
	fresh, oomKillsContainer bool
	host                     *execution.Host
	logs                     *spool.Store
	// shelf opens the shelf, which only a workspace needs.
	shelf func() (*spool.Shelf, error)
	// done is closed when the agent should exit.
	done chan struct{}

	mutex sync.Mutex
	owner *agentapi.Owner
	// assignment is the one that gave it its owner, and notice what that owner should know.
	assignment      *agentapi.Assign
	notice          string
	retired         bool
	terminations    uint32
	lastTermination time.Time
	disruption      string
	runs            map[string]*run
	// beingRead are the ended runs, released or not, that callers are still attached to.
	beingRead map[string]*run
	past      pastRuns
	// awaited are the released runs that the archive has yet to take.
	awaited map[string]struct{}
	// arrival, if not nil, is closed when the next run starts.
	arrival chan struct{}
	// busy counts commands that run or are being read, file transfers and forwarded connections.
	busy       int
	lastActive time.Time
	observers  map[*observer]struct{}
}

// New returns an idle agent. It is fresh if no agent has run in this pod before.
func New(host *execution.Host, logs *spool.Store, openShelf func() (*spool.Shelf, error), fresh bool) *Agent {
	return &Agent{
		id: rand.Text(), fresh: fresh, oomKillsContainer: host.Cgroup.OOMKillsAll(), host: host, logs: logs, done: make(chan struct{}),
		shelf: sync.OnceValues(openShelf), awaited: map[string]struct{}{},
		runs: map[string]*run{}, beingRead: map[string]*run{}, observers: map[*observer]struct{}{}, lastActive: time.Now(),
	}
}

// Done is closed when the agent has nothing left to do for a pod that is being deleted.
func (a *Agent) Done() <-chan struct{} {
	return a.done
}

// Terminate notes a SIGTERM. A command can send one too, so it takes effect only in a pod that has
// run nothing, or once a manager has retired the agent and stored its results.
func (a *Agent) Terminate() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.owner == nil && a.fresh {
		a.retired = true
	}
	// A command that sends it in a loop must not keep the manager busy.
	if time.Since(a.lastTermination) >= time.Second {
		a.terminations, a.lastTermination = a.terminations+1, time.Now()
		a.announce(statusTopic)
	}
	a.exitIfDone()
}

func (a *Agent) exitIfDone() {
	if !isClosed(a.done) && a.terminations > 0 && a.retired && len(a.runs) == 0 && len(a.awaited) == 0 {
		close(a.done)
	}
}

func (a *Agent) obey(order *agentapi.Order) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	switch kind := order.GetKind().(type) {
	case *agentapi.Order_Assign:
		a.assign(kind.Assign)
	case *agentapi.Order_Start:
		a.start(kind.Start)
	case *agentapi.Order_Abort:
		a.abort(kind.Abort.GetRun())
	case *agentapi.Order_Release:
		a.release(kind.Release)
	case *agentapi.Order_Forget:
		a.forget(kind.Forget)
	case *agentapi.Order_Resend:
		a.announce(kind.Resend.GetUid())
	case *agentapi.Order_Retire:
		a.retire(kind.Retire)
	}
	a.exitIfDone()
}

// assign returns why the assignment is refused, or nothing. A refusal is for good.
func (a *Agent) assign(assign *agentapi.Assign) (refusal string) {
	switch {
	case a.retired:
		return "the pod is being stopped"
	case a.owner != nil && a.owner.GetUid() == assign.GetOwner().GetUid():
		return ""
	case a.owner != nil:
		return "the pod serves another owner"
	case assign.GetOnlyIfFresh() && !a.fresh:
		return "the pod's container has restarted"
	}
	a.owner, a.assignment, a.notice, a.lastActive = assign.GetOwner(), assign, capture.Clip(a.host.Unkept(assign), maxNoticeBytes), time.Now()
	a.announce(statusTopic)
	return ""
}

func (a *Agent) retire(order *agentapi.Retire) {
	defer a.announce(statusTopic)
	switch order.GetCondition() {
	case agentapi.Retire_IF_UNASSIGNED:
		a.retired = a.retired || a.owner == nil
	case agentapi.Retire_IF_IDLE:
		a.retired = a.retired || a.idle().Milliseconds() >= order.GetIdleMillis()
	case agentapi.Retire_ALWAYS:
		if !a.retired {
			a.retired, a.disruption = true, order.GetDisruption()
		}
		for _, held := range a.runs {
			held.stop(agentapi.Ending_RETIRED)
		}
	}
}

func (a *Agent) idle() time.Duration {
	if a.busy > 0 {
		return 0
	}
	return time.Since(a.lastActive)
}

func (a *Agent) endActivity() {
	a.busy--
	a.lastActive = time.Now()
}

func (a *Agent) status() *agentapi.Status {
	return &agentapi.Status{
		AgentId: a.id, Fresh: a.fresh, Owner: a.owner, Retired: a.retired, IdleMillis: a.idle().Milliseconds(),
		Version: version.String(), Capabilities: capabilities, BeingRead: len(a.beingRead) > 0 && !a.owner.GetWorkspace(),
		Terminations: a.terminations, Disruption: a.disruption, OomKillsContainer: a.oomKillsContainer, Notice: a.notice,
	}
}
