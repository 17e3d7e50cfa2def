package pod

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// auditInterval is how often a pod is checked without an event.
	auditInterval = time.Minute
	// poolPodLinger keeps a pod's teardown out of the way of the burst that used it.
	poolPodLinger = time.Second
	// protectDelay spares a quick command on a pool's pod the write that keeps autoscalers away.
	protectDelay = 500 * time.Millisecond
	// retirePatience is how long an unwanted pod's agent gets to agree, or to say that it has an owner.
	retirePatience = 10 * time.Second
)

type podFacts struct {
	pod  *corev1.Pod
	view sessions.View
	now  time.Time
	// released is when its owner gave it up, or zero.
	released time.Time
	// running is set while its agent has a command, and awaited if it has no occupant yet but a run is bound to it.
	running, awaited bool
	// run or workspace is its occupant, and nil if that is certainly gone. The run is not read while it runs.
	run       *objects.Run
	workspace *objects.Workspace
	retention time.Duration
}

// podStep has at most one action.
type podStep struct {
	deleteBecause string
	retire        *agentapi.Order
	// change is applied to a copy of the pod, which is then patched.
	change  func(*corev1.Pod)
	recheck time.Duration
}

func (f podFacts) decide() podStep {
	switch occupant, occupied := f.view.Occupant(f.pod); {
	case f.pod.DeletionTimestamp != nil:
		return podStep{retire: sessions.RetireOrder(agentapi.Retire_ALWAYS, 0), recheck: auditInterval}
	case !occupied:
		return f.decideUnoccupied()
	case occupant.Role == runnerpod.RoleWorkspace:
		return f.decideForWorkspace()
	default:
		return f.decideForRun()
	}
}

// decideUnoccupied gets rid of a pool's pod without a race. One that has an agent, or is about to, may be
// assigned at any moment, by another leader too, so the agent must agree first.
func (f podFacts) decideUnoccupied() podStep {
	if f.released.IsZero() || f.awaited {
		return podStep{recheck: auditInterval}
	}
	_, reachable := runnerpod.EndpointOf(f.pod)
	stuck := !f.view.Connected && !runnerpod.HasStarted(f.pod) && runnerpod.Trouble(f.pod) != ""
	left := retirePatience - min(f.now.Sub(f.released), f.now.Sub(f.view.Since))
	// A run that another leader has just bound to it must hear the agent's refusal, or it would be Lost.
	if linger := poolPodLinger - f.now.Sub(f.released); f.view.Status.GetRetired() && linger > 0 {
		return podStep{recheck: linger}
	}
	if !reachable || stuck || f.view.Status.GetRetired() || f.view.Breakage(f.pod) != "" || left <= 0 {
		return podStep{deleteBecause: "its pool has no use for it"}
	}
	return podStep{retire: sessions.RetireOrder(agentapi.Retire_IF_UNASSIGNED, 0), recheck: left}
}

func (f podFacts) decideForWorkspace() podStep {
	switch {
	case f.workspace == nil || f.workspace.DeletionTimestamp != nil:
		return podStep{deleteBecause: "its workspace was deleted"}
	case f.isSurplus():
		return podStep{deleteBecause: "its workspace has another pod"}
	// A pool may have released it just before the workspace took it.
	case !f.released.IsZero() && runnerpod.OwnerOf(f.pod).Role == runnerpod.RoleWorkspace:
		return podStep{deleteBecause: "its workspace has no use for it"}
	default:
		return f.keepFor(auditInterval)
	}
}

// isSurplus finds a second pod that a workspace took from its pool around a change of leader. Without
// storage, a workspace records its pod once, so an old copy of it cannot mislead.
func (f podFacts) isSurplus() bool {
	return f.workspace.Unreadable == nil && f.workspace.Spec.Storage == nil && f.workspace.Status.PodUID != "" && f.workspace.Status.PodUID != f.pod.UID
}

func (f podFacts) decideForRun() podStep {
	switch {
	case f.run != nil && f.run.Status.AgentID == "" && runnerpod.NeedsRemaking(f.pod):
		return podStep{deleteBecause: "its containers started out of order"}
	case f.run != nil && !f.run.Finished() && f.run.Status.AgentID == "" && !f.released.IsZero() && runnerpod.OwnerOf(f.pod).Role == runnerpod.RoleRun:
		return podStep{deleteBecause: "its template has changed"}
	case f.running || (f.run != nil && !f.run.Finished()):
		return f.keepFor(auditInterval)
	case f.run == nil:
		return podStep{deleteBecause: "its run was deleted"}
	case f.mayBeRead() || f.run.AwaitsArchive():
		return f.keepFor(auditInterval)
	case !f.released.IsZero():
		return podStep{deleteBecause: "its pool needs the room"}
	}
	keep := f.retention
	if runnerpod.OwnerOf(f.pod).Role == runnerpod.RolePool {
		keep = max(keep, poolPodLinger)
	}
	switch left := objects.After(f.run.FinishedAt(), keep).Sub(f.now); {
	case left <= 0:
		return podStep{deleteBecause: "its run has finished"}
	case f.retention == 0:
		return podStep{recheck: left}
	default:
		return f.keepFor(min(left, auditInterval))
	}
}

// mayBeRead does not take a lost connection, or a manager's restart, for a reader's leaving.
func (f podFacts) mayBeRead() bool {
	_, reachable := runnerpod.EndpointOf(f.pod)
	notAskedYet := f.view.Status == nil && f.view.Problem == nil && reachable && !runnerpod.HasEnded(f.pod)
	return (f.view.Status.GetBeingRead() || notAskedYet) && f.now.Before(f.run.FinishedAt().Add(streamapi.MaxReadAfterEnd))
}

// keepFor also keeps autoscalers from the pod. Most have that from their creation, but not a pool's, nor
// one from before an upgrade.
func (f podFacts) keepFor(recheck time.Duration) podStep {
	if f.run != nil && f.run.Finished() && runnerpod.HasBorrowedLabels(f.pod) {
		return podStep{change: runnerpod.ReturnLabels, recheck: recheck}
	}
	if runnerpod.IsProtected(f.pod) {
		return podStep{recheck: recheck}
	}
	if left := protectDelay - f.now.Sub(f.view.OwnedSince); left > 0 {
		return podStep{recheck: left}
	}
	return podStep{change: runnerpod.Protect, recheck: recheck}
}
