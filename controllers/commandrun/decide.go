package commandrun

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// exitReasonWait is how long the kubelet gets to say why a container ended.
const exitReasonWait = 5 * time.Second

// boundRun is all that is known about a run that has an agent.
type boundRun struct {
	sessions.RunView
	run *objects.Run
	now time.Time
	// pod is nil when it is certainly gone.
	pod *corev1.Pod
	// input and inputObstacle are looked up only for a run that has not started.
	input         *resolvedInput
	inputObstacle error
	workspaceGone bool
}

// runStep is what to do about a bound run. At most one of its actions is set.
type runStep struct {
	outcome                 *verdict.Verdict
	unbind, handOver, abort bool
	recheck                 time.Duration
}

func ends(outcome verdict.Verdict) runStep {
	return runStep{outcome: &outcome}
}

func (b boundRun) decide() runStep {
	switch {
	case b.Partial && b.pod != nil && b.death() == nil && b.Silence < sessions.LongSilence && b.now.Before(b.overdue()):
		return runStep{recheck: agentapi.HeartbeatInterval}
	case b.Report.GetEnding() != nil:
		return b.decideOnResult()
	case b.pod == nil:
		// After a forced deletion the agent may still answer, but its session is about to be closed.
		return b.podWasDeleted()
	case b.Is(b.run.Status.AgentID):
		return b.decideWithAgent()
	default:
		return b.decideWithoutAgent()
	}
}

func (b boundRun) decideOnResult() runStep {
	switch b.Report.GetEnding().GetCause() {
	case agentapi.Ending_REFUSED:
		return runStep{unbind: true}
	case agentapi.Ending_RETIRED:
		return b.podWasDeleted()
	case agentapi.Ending_NEVER_STARTED:
		switch {
		case stopRequested(b.run):
			return ends(verdict.CanceledBeforeStart())
		case b.inputObstacle != nil:
			return ends(verdict.NeverStarted(b.inputObstacle.Error()))
		default:
			return ends(verdict.StartTimedOut(&b.run.CommandRun, ""))
		}
	default:
		var network v1alpha1.Network
		if b.pod != nil {
			network = v1alpha1.Network(b.pod.Labels[runnerpod.NetworkLabel])
		}
		return ends(verdict.FromResult(&b.run.CommandRun, b.Report, network))
	}
}

// decideWithAgent gives a run up only through the agent, whose abort also bars a late hand-over by
// another leader.
func (b boundRun) decideWithAgent() runStep {
	untilOverdue := max(b.overdue().Sub(b.now), 0) + agentapi.HeartbeatInterval
	switch {
	case b.HandedOver && b.Heard.After(b.overdue()):
		return ends(verdict.Lost("the agent has not reported the command's end, long after its deadline", b.Report))
	case b.HandedOver:
		return runStep{abort: stopRequested(b.run), recheck: untilOverdue}
	case stopRequested(b.run) || !b.now.Before(startDeadline(b.run)) || obstacle.IsRefused(b.inputObstacle):
		return runStep{abort: true}
	case b.inputObstacle != nil:
		return runStep{recheck: b.pollPause()}
	default:
		return runStep{handOver: true, recheck: untilOverdue}
	}
}

func (b boundRun) decideWithoutAgent() runStep {
	_, reachable := runnerpod.EndpointOf(b.pod)
	switch death := b.death(); {
	case !b.Connected && b.Problem == nil && reachable:
		// No dial has failed yet: this manager has only just started.
		return runStep{recheck: sessions.BriefSilence}
	case b.podIsLeaving() && death != nil:
		return b.podWasDeleted()
	case death != nil:
		return b.decideOnDeath(death)
	case runnerpod.Failure(b.pod) != "":
		return b.lost("failed: " + runnerpod.Failure(b.pod))
	case b.Connected && b.now.Sub(b.Since) >= exitReasonWait:
		return b.lost("has restarted its container")
	case b.agentIsSilent() || ((!reachable || !runnerpod.HasStarted(b.pod)) && b.now.After(b.overdue())):
		return b.lost(fmt.Sprintf("does not answer: %v", cmp.Or(b.Problem, error(b.Waiting(b.pod)))))
	default:
		return runStep{recheck: backoff.Poll.After(b.Silence + time.Second)}
	}
}

func (b boundRun) decideOnDeath(death *runnerpod.Death) runStep {
	// containerd sometimes misses the kernel's notice. The kubelet would have sent SIGTERM first.
	// And it ends an agent that has long been silent.
	sudden := b.Status.GetTerminations() == 0 && max(b.Silence, b.EarlierSilence) < sessions.BriefSilence
	outOfMemory := death.OutOfMemory || (death.Killed && sudden && b.Status.GetOomKillsContainer())
	switch {
	case b.disruption() != "":
		return b.lost("was stopped: " + b.disruption())
	// The kubelet gives its reason for stopping a pod only after it has reported the containers' end.
	case !death.OutOfMemory && !runnerpod.HasEnded(b.pod) && !b.Connected && b.Silence < exitReasonWait:
		return runStep{recheck: time.Second}
	// In a workspace, another run may have killed the agent before it read this one's order.
	case outOfMemory && (b.Report != nil || b.run.Spec.WorkspaceName == ""):
		return ends(verdict.ContainerOutOfMemory(b.Report))
	case death.Killed && sudden:
		return b.lost("lost its agent: " + death.Detail + ", which can mean that it ran out of memory")
	default:
		return b.lost("lost its agent: " + death.Detail)
	}
}

// disruption says who took the pod away, or returns nothing.
func (b boundRun) disruption() string {
	if b.pod == nil {
		return ""
	}
	return cmp.Or(runnerpod.Disruption(b.pod), b.Status.GetDisruption())
}

// death returns the end of the container that had the run, and not that of an earlier one.
func (b boundRun) death() *runnerpod.Death {
	began := b.run.CreationTimestamp.Time
	if nanos := b.Report.GetStartedUnixNanos(); nanos > 0 {
		began = time.Unix(0, nanos).Truncate(time.Second)
	}
	// Until another agent answers, the container that runs now may be the run's own.
	if death := runnerpod.LastDeath(b.pod); death != nil && !death.At.Before(began) && (b.Connected || !death.Replaced) {
		return death
	}
	return nil
}

// agentIsSilent never gives up a command that may still be within its deadline: the fault may be in the
// network alone. If the agent itself hangs, the kubelet ends its container.
func (b boundRun) agentIsSilent() bool {
	giveUpAt := b.overdue()
	if nanos := b.Report.GetStartedUnixNanos(); nanos > 0 {
		giveUpAt = slices.MinFunc([]time.Time{giveUpAt, time.Unix(0, nanos).Add(b.longestRun() + sessions.LongSilence)}, time.Time.Compare)
	}
	return b.KeyIsLost() || (b.Silence >= sessions.BriefSilence && (b.podIsLeaving() || b.now.After(giveUpAt)))
}

func (b boundRun) pollPause() time.Duration {
	return backoff.Poll.After(b.now.Sub(b.run.CreationTimestamp.Time))
}

func (b boundRun) longestRun() time.Duration {
	return objects.Seconds(b.run.Spec.TimeoutSeconds + ptr.Deref(b.run.Spec.TerminationGracePeriodSeconds, 0))
}

// overdue is when the run must have ended, however late it started.
func (b boundRun) overdue() time.Time {
	return startDeadline(b.run).Add(b.longestRun() + sessions.LongSilence)
}

func (b boundRun) podIsLeaving() bool {
	return b.pod == nil || b.pod.DeletionTimestamp != nil
}

func (b boundRun) podWasDeleted() runStep {
	if b.workspaceGone {
		return ends(verdict.WorkspaceDeleted(&b.run.CommandRun, b.Report))
	}
	if b.disruption() != "" {
		return b.lost("was stopped: " + b.disruption())
	}
	return b.lost("was deleted")
}

func (b boundRun) lost(what string) runStep {
	return ends(verdict.Lost("the pod "+b.run.Status.PodName+" "+what, b.Report))
}
