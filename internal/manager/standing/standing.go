// Package standing lets a workspace's runs start without a write of their own.
//
// A standing binding says, in one ConfigMap, that the unwritten runs of a workspace that were created before
// some time are bound to one agent. Only the manager that recorded it starts runs on that ground, so it
// alone knows which have not started. Every other manager must assume that they have.
//
// It is not in the workspace's status, because it has to outlast the workspace.
package standing

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/commandrun/commandrun/internal/manager/objects"
)

// term is how far ahead a binding reaches. It bounds which runs are in doubt when a manager and an agent
// die together.
const term = 30 * time.Second

// oldestClaim is the age from which a run takes the write after all. A manager that is this far behind may not
// have heard that the run was canceled, which the write would tell it.
const oldestClaim = 5 * time.Second

// Agent is the agent process of a workspace, as a run's status names it.
type Agent struct {
	WorkspaceUID types.UID `json:"workspaceUID"`
	PodName      string    `json:"podName"`
	PodUID       types.UID `json:"podUID"`
	ID           string    `json:"agentID"`
}

func agentOf(run *objects.Run) Agent {
	return Agent{run.Status.WorkspaceUID, run.Status.PodName, run.Status.PodUID, run.Status.AgentID}
}

// Bind returns a copy of the run whose status names the agent.
func (a Agent) Bind(run *objects.Run) *objects.Run {
	bound := *run
	bound.Status.WorkspaceUID, bound.Status.PodName, bound.Status.PodUID, bound.Status.AgentID = a.WorkspaceUID, a.PodName, a.PodUID, a.ID
	return &bound
}

type binding struct {
	Agent
	Holder string `json:"holder"`
	// CreatedBefore is by the API server's clock, as all times here are.
	CreatedBefore time.Time `json:"createdBefore"`
}

func (b binding) covers(run *objects.Run) bool {
	return run.CreationTimestamp.Time.Before(b.CreatedBefore)
}

// record has the binding of each workspace, by NAMESPACE/NAME.
type record map[string]binding

func keyOf(run *objects.Run) string {
	return objects.Sibling(run, run.Spec.WorkspaceName).String()
}

// MayCover reports whether the run is one of a workspace, and has never had its status written.
func MayCover(run *objects.Run) bool {
	return run.Spec.WorkspaceName != "" && len(run.Status.Conditions) == 0
}

// Started is a run that was handed over under one of this manager's bindings.
type Started struct {
	// Run is bound, although its stored status does not say so.
	Run *objects.Run
	At  time.Time
}

// Agent returns the one that has the run.
func (s *Started) Agent() Agent { return agentOf(s.Run) }

// Bindings is one manager's part in the record.
type Bindings struct {
	store     objects.Store
	namespace string
	holder    string
	wake      chan struct{}

	mutex sync.Mutex
	// own are this manager's bindings that are certainly stored.
	own record
	// barrier is a resource version of runs from after they were. Whoever has seen a later version of a
	// run finds them when it reads the record.
	barrier string
	wanted  record
	// started are those whose status does not name their agent yet. Their bindings must stay.
	started map[types.NamespacedName]*Started

	// reading makes the reconciles that need the record share a request.
	reading sync.Mutex
	read    record
	readAt  time.Time
}

// New returns a manager's part, which has no bindings yet. The record is in the namespace.
func New(store objects.Store, namespace string) *Bindings {
	return &Bindings{
		store: store, namespace: namespace, holder: rand.Text(), wake: make(chan struct{}, 1),
		wanted: record{}, started: map[types.NamespacedName]*Started{},
	}
}

// Claim reports whether a run may be handed to the agent that its status names before that is written. It
// also sees to it that the workspace's next runs may.
func (b *Bindings) Claim(run *objects.Run) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	key, agent := keyOf(run), agentOf(run)
	own, until := b.own[key], run.CreationTimestamp.Add(term)
	if (own.Agent != agent || until.Sub(own.CreatedBefore) > term/2) && until.After(b.wanted[key].CreatedBefore) {
		b.wanted[key] = binding{agent, b.holder, until}
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
	order, err := resourceversion.CompareResourceVersion(run.ResourceVersion, b.barrier)
	if !MayCover(run) || own.Agent != agent || !own.covers(run) || err != nil || order <= 0 || time.Since(run.CreationTimestamp.Time) > oldestClaim {
		return false
	}
	b.started[objects.Sibling(run, run.Name)] = &Started{run, time.Now()}
	return true
}

// Started returns what Claim has allowed under a run's name, or nil.
func (b *Bindings) Started(run types.NamespacedName) *Started {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.started[run]
}

// Forget is for a started run that has had its status written, or is gone.
func (b *Bindings) Forget(run types.NamespacedName) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.started, run)
}

// Suspect returns the agent to which another manager may have handed the run, or nil. It goes by the record
// as it was some time after seen, by when the caller had this version of the run.
func (b *Bindings) Suspect(ctx context.Context, run *objects.Run, seen time.Time) (*Agent, error) {
	b.mutex.Lock()
	own := b.own[keyOf(run)]
	b.mutex.Unlock()
	if own.covers(run) {
		return nil, nil
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	if began := time.Now(); !b.readAt.After(seen) {
		// Other namespaces' runs wait for this.
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_, read, err := b.load(ctx)
		if err != nil {
			return nil, err
		}
		b.read, b.readAt = read, began
	}
	if other := b.read[keyOf(run)]; other.covers(run) && other.Holder != b.holder {
		return &other.Agent, nil
	}
	return nil, nil
}
