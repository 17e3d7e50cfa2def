package sessions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// BriefSilence is how long an agent may fail to answer before that is worth saying.
	BriefSilence = 10 * time.Second
	// LongSilence is how long before it is given up, if no command of its can still be running.
	LongSilence = time.Minute
)

// View is what the manager knows about a pod's agent.
type View struct {
	PodUID    types.UID
	Connected bool
	// Status is the last that any agent of the pod sent, or nil.
	Status *agentapi.Status
	// Since is when the current session began, and Heard when Status came.
	Since, Heard time.Time
	// Addressed is when this manager first saw the pod's address in its status, where network plugins read it too.
	Addressed time.Time
	// Silence is how long attempts to connect have been failing, and Problem why the last one did.
	// Only attempts count, so a manager that was itself paused blames no agent.
	Silence time.Duration
	Problem error
	// EarlierSilence is the one that the current session ended.
	EarlierSilence time.Duration

	// Owner is the first that any agent of the pod told of, and OwnedSince is when.
	Owner      *agentapi.Owner
	OwnedSince time.Time
	// OfferedTo is the first owner that this manager has sent or heard of. Whatever the agent says later,
	// the pod is for no other.
	OfferedTo types.UID

	// Isolated is set once the agent has proved in this session that it cannot reach this manager.
	Isolated bool
	// GotStart is set once it has been sent a command in this session.
	GotStart bool
	// Terminated is when it last told of a SIGTERM.
	Terminated time.Time
	// Warning is the last event that explains why the pod is slow to start.
	Warning string
}

// Can reports whether the agent has a capability.
func (v View) Can(capability agentapi.Capability) bool {
	return slices.Contains(v.Status.GetCapabilities(), capability)
}

// Require refuses what the agent lacks the capability for. A workspace keeps its agent across upgrades.
func (v View) Require(capability agentapi.Capability, purpose string) error {
	if v.Can(capability) {
		return nil
	}
	release := "an earlier release"
	if version := v.Status.GetVersion(); version != "" {
		release = fmt.Sprintf("the release %.40q", version)
	}
	return obstacle.Refused(fmt.Sprintf("its pod has the agent of %s, which cannot %s: it needs a new pod", release, purpose))
}

// Is reports whether that very agent process is connected.
func (v View) Is(agentID string) bool {
	return v.Connected && v.Status.GetAgentId() == agentID
}

// Open reports whether the agent is connected and takes work.
func (v View) Open() bool {
	return v.Connected && !v.Status.GetRetired()
}

// Serves reports whether the agent is the owner's and takes its work.
func (v View) Serves(owner types.UID) bool {
	return v.Open() && v.Status.GetOwner().GetUid() == string(owner)
}

// Unused reports whether the agent is open and its pod has never been anyone's.
func (v View) Unused() bool {
	return v.UnusedBesides("")
}

// UnusedBesides reports whether the agent is open and its pod has never been anyone's but this owner's.
func (v View) UnusedBesides(owner types.UID) bool {
	return v.Open() && v.Status.GetFresh() && (v.OfferedTo == "" || v.OfferedTo == owner) && (v.Owner == nil || v.Serves(owner))
}

// IdleSince is when the agent last had work, as of its last status.
func (v View) IdleSince() time.Time {
	return v.Heard.Add(-time.Duration(v.Status.GetIdleMillis()) * time.Millisecond)
}

// KeyIsLost allows for a replica that has seen a pod before the key that it trusts.
func (v View) KeyIsLost() bool {
	return errors.Is(v.Problem, keyring.ErrKeyLost) && v.Silence >= BriefSilence
}

// Breakage says why a pod that has served no one never can, or returns nothing.
func (v View) Breakage(pod *corev1.Pod) string {
	switch {
	case v.Connected && (!v.Status.GetFresh() || runnerpod.LastDeath(pod) != nil):
		return "its container has restarted"
	case v.Silence >= LongSilence || v.KeyIsLost():
		return cmp.Or(runnerpod.Trouble(pod), fmt.Sprintf("its agent does not answer: %v", v.Problem))
	default:
		return runnerpod.Failure(pod)
	}
}

// Occupant returns the run or workspace that a pod serves. For a pool's pod, only its agent knows.
func (v View) Occupant(pod *corev1.Pod) (occupant runnerpod.Owner, occupied bool) {
	if occupant = runnerpod.OwnerOf(pod); occupant.Role != runnerpod.RolePool {
		return occupant, true
	}
	occupant = runnerpod.Owner{Role: runnerpod.RoleRun, Name: v.Owner.GetName(), UID: types.UID(v.Owner.GetUid())}
	if v.Owner.GetWorkspace() {
		occupant.Role = runnerpod.RoleWorkspace
	}
	return occupant, v.Owner != nil
}

// Waiting says why a pod has no agent to take work. While all goes well the message stays the same, and
// costs no further write.
func (v View) Waiting(pod *corev1.Pod) obstacle.Waiting {
	message := "waiting for " + runnerpod.Describe(pod)
	switch trouble := runnerpod.Trouble(pod); {
	case pod.DeletionTimestamp != nil || v.Status.GetRetired():
		message += strings.TrimSuffix(" to be replaced: "+cmp.Or(trouble, v.Warning), ": ")
	case trouble != "":
		message += ": " + trouble
	case v.Warning != "":
		message += ": " + v.Warning
	case v.Silence >= BriefSilence:
		message += fmt.Sprintf(": its agent does not answer: %v", v.Problem)
	}
	return obstacle.Waiting(message)
}
