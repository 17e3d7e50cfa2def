package controllers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// obituaryWait is how long the kubelet gets to say why a container ended, once a new agent answers.
const obituaryWait = 5 * time.Second

// boundRun is all that is known about a run that has an agent.
type boundRun struct {
	run *v1alpha1.CommandRun
	now time.Time
	// pod is nil when it is certainly gone.
	pod        *corev1.Pod
	view       dispatch.View
	report     *agentapi.Report
	handedOver bool
	// env and envObstacle are looked up only for a run that has not started.
	env           []*agentapi.Variable
	envObstacle   error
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

func (r *runReconciler) follow(ctx context.Context, run *v1alpha1.CommandRun) (time.Duration, error) {
	if host, shared := hostOf(run); shared {
		r.lines.Hold(host, runnerpod.RoleRun, run, run.Status.PodName)
	}
	facts, err := r.observe(ctx, run)
	if err != nil {
		return 0, err
	}
	step := facts.decide()
	switch {
	case step.outcome != nil:
		return 0, r.finish(ctx, run, *step.outcome)
	case step.unbind:
		next := *run
		next.Status.PodName, next.Status.PodUID, next.Status.AgentID = "", "", ""
		return 0, ignoreStale(r.noteActive(ctx, run, &next, v1alpha1.ReasonPending, "looking for another pod: "+facts.report.GetEnding().GetDetail()))
	case step.abort:
		r.fleet.Link(sibling(run, run.Status.PodName)).Send(run.Status.AgentID, abortOrder(runRef(run)))
	case step.handOver:
		r.handOver(run, facts.env)
	}
	return step.recheck, ignoreStale(r.noteActive(ctx, run, run, v1alpha1.ReasonRunning, ""))
}

func (r *runReconciler) observe(ctx context.Context, run *v1alpha1.CommandRun) (facts boundRun, err error) {
	podName := sibling(run, run.Status.PodName)
	facts = boundRun{run: run, now: r.Clock.Now()}
	if facts.pod, err = existing[corev1.Pod](ctx, r.core, podName, run.Status.PodUID); err != nil {
		return facts, err
	}
	facts.view, facts.report, facts.handedOver = r.fleet.Link(podName).Run(run.Status.AgentID, run.UID)
	cause := facts.report.GetEnding().GetCause()
	if (facts.view.Serves(run.Status.AgentID) && !facts.handedOver) || cause == agentapi.Ending_NEVER_STARTED {
		facts.env, facts.envObstacle = r.resolveEnv(ctx, run)
		if !obstacle.IsOrNil(facts.envObstacle) {
			return facts, facts.envObstacle
		}
	}
	if run.Spec.WorkspaceName != "" && (facts.podIsLeaving() || cause == agentapi.Ending_RETIRED) {
		_, err = r.workspaceOf(ctx, run)
		if facts.workspaceGone = obstacle.IsRefused(err); !facts.workspaceGone {
			return facts, err
		}
	}
	return facts, nil
}

func (b boundRun) decide() runStep {
	switch {
	case b.report.GetEnding() != nil:
		return b.decideOnResult()
	case b.pod == nil:
		// After a forced deletion the agent may still answer, but its session is about to be closed.
		return b.podWasDeleted()
	case b.view.Serves(b.run.Status.AgentID):
		return b.decideWithAgent()
	default:
		return b.decideWithoutAgent()
	}
}

func (b boundRun) decideOnResult() runStep {
	switch b.report.GetEnding().GetCause() {
	case agentapi.Ending_REFUSED:
		return runStep{unbind: true}
	case agentapi.Ending_RETIRED:
		return b.podWasDeleted()
	case agentapi.Ending_NEVER_STARTED:
		switch {
		case stopRequested(b.run):
			return ends(verdict.CanceledBeforeStart())
		case b.envObstacle != nil:
			return ends(verdict.NeverStarted(b.envObstacle.Error()))
		default:
			return ends(verdict.StartTimedOut(b.run))
		}
	default:
		var network v1alpha1.Network
		if b.pod != nil {
			network = v1alpha1.Network(b.pod.Labels[runnerpod.NetworkLabel])
		}
		return ends(verdict.FromResult(b.run, b.report, network))
	}
}

// decideWithAgent gives a run up only through the agent, whose abort also bars a late hand-over by
// another leader.
func (b boundRun) decideWithAgent() runStep {
	untilOverdue := max(b.overdue().Sub(b.now), 0) + agentapi.HeartbeatInterval
	switch {
	case b.handedOver && b.view.Heard.After(b.overdue()):
		return ends(verdict.Lost("the agent has not reported the command's end, long after its deadline", b.report))
	case b.handedOver:
		return runStep{abort: stopRequested(b.run), recheck: untilOverdue}
	case stopRequested(b.run) || !b.now.Before(startDeadline(b.run)) || obstacle.IsRefused(b.envObstacle):
		return runStep{abort: true}
	case b.envObstacle != nil:
		return runStep{recheck: retryPause(b.now.Sub(b.run.CreationTimestamp.Time))}
	default:
		return runStep{handOver: true, recheck: untilOverdue}
	}
}

func (b boundRun) decideWithoutAgent() runStep {
	_, reachable := runnerpod.EndpointOf(b.pod)
	switch death := b.death(); {
	case !b.view.Connected && b.view.Problem == nil && reachable:
		// No dial has failed yet: this manager has only just started.
		return runStep{recheck: briefSilence}
	case b.podIsLeaving() && death != nil:
		return b.podWasDeleted()
	case death != nil:
		return b.decideOnDeath(death)
	case runnerpod.Failure(b.pod) != "":
		return b.lost("failed: " + runnerpod.Failure(b.pod))
	case b.view.Connected && b.now.Sub(b.view.Since) >= obituaryWait:
		return b.lost("has restarted its container")
	case b.agentIsSilent() || ((!reachable || !runnerpod.HasStarted(b.pod)) && b.now.After(b.overdue())):
		return b.lost(fmt.Sprintf("does not answer: %v", cmp.Or(b.view.Problem, error(waitingForAgent(b.pod, b.view)))))
	default:
		return runStep{recheck: time.Second}
	}
}

func (b boundRun) decideOnDeath(death *runnerpod.Death) runStep {
	// containerd sometimes misses the kernel's notice. The kubelet would have sent SIGTERM first.
	outOfMemory := death.OutOfMemory || (death.Killed && b.view.Status.GetOomKillsContainer() && b.view.Status.GetTerminations() == 0)
	switch {
	case b.disruption() != "":
		return b.lost("was stopped: " + b.disruption())
	// The kubelet gives its reason for stopping a pod only after it has reported the containers' end.
	case !death.OutOfMemory && !runnerpod.HasEnded(b.pod) && !b.view.Connected && b.view.Silence < obituaryWait:
		return runStep{recheck: time.Second}
	// In a workspace, another run may have killed the agent before it read this one's order.
	case outOfMemory && (b.report != nil || b.run.Spec.WorkspaceName == ""):
		return ends(verdict.ContainerOutOfMemory(b.report))
	case death.Killed:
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
	return cmp.Or(runnerpod.Disruption(b.pod), b.view.Status.GetDisruption())
}

// death returns the end of the container that had the run, and not that of an earlier one.
func (b boundRun) death() *runnerpod.Death {
	began := b.run.CreationTimestamp.Time
	if nanos := b.report.GetStartedUnixNanos(); nanos > 0 {
		began = time.Unix(0, nanos).Truncate(time.Second)
	}
	// Until another agent answers, the container that runs now may be the run's own.
	if death := runnerpod.LastDeath(b.pod); death != nil && !death.At.Before(began) && (b.view.Connected || !death.Replaced) {
		return death
	}
	return nil
}

// agentIsSilent is patient with a command that may still be within its deadline.
func (b boundRun) agentIsSilent() bool {
	pastDeadline := b.report != nil && b.now.After(time.Unix(0, b.report.GetStartedUnixNanos()).Add(b.longestRun()))
	return b.view.Silence >= longSilence || keyIsLost(b.view) || (pastDeadline && b.view.Silence >= briefSilence)
}

func (b boundRun) longestRun() time.Duration {
	return seconds(b.run.Spec.TimeoutSeconds + ptr.Deref(b.run.Spec.TerminationGracePeriodSeconds, 0))
}

// overdue is when the run must have ended, however late it started.
func (b boundRun) overdue() time.Time {
	return startDeadline(b.run).Add(b.longestRun() + longSilence)
}

func (b boundRun) podIsLeaving() bool {
	return b.pod == nil || b.pod.DeletionTimestamp != nil
}

func (b boundRun) podWasDeleted() runStep {
	if b.workspaceGone {
		return ends(verdict.WorkspaceDeleted(b.run, b.report))
	}
	if b.disruption() != "" {
		return b.lost("was stopped: " + b.disruption())
	}
	return b.lost("was deleted")
}

func (b boundRun) lost(what string) runStep {
	return ends(verdict.Lost("the pod "+b.run.Status.PodName+" "+what, b.report))
}
