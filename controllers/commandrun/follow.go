package commandrun

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// follow takes a bound run to its end. It writes that the run is Running no sooner than due.
func (r *Reconciler) follow(ctx context.Context, run *objects.Run, state *runState, due time.Time) (time.Duration, error) {
	r.Placer.Hold(run)
	facts, err := r.observe(ctx, run, state)
	if err != nil {
		return 0, err
	}
	step, next, reason := facts.decide(), *run, v1alpha1.ReasonRunning
	state.waitingFor = ""
	switch {
	case step.outcome != nil:
		return 0, r.finish(ctx, run, state, *step.outcome)
	case step.unbind:
		next.Status.PodName, next.Status.PodUID, next.Status.AgentID = "", "", ""
		reason, state.waitingFor = v1alpha1.ReasonPending, "looking for another pod: "+facts.Report.GetEnding().GetDetail()
	case step.abort:
		r.abort(run)
	case step.handOver:
		queued, err := r.handOver(ctx, run, state, facts.input, facts.View)
		if err != nil {
			return 0, err
		}
		if !queued {
			step.recheck = facts.pollPause()
		}
	}
	if left := time.Until(due); left > 0 && !step.unbind {
		return left, nil
	}
	status := verdict.Active(&next.CommandRun, reason, state.waitingFor, facts.now)
	if equality.Semantic.DeepEqual(status, run.Status) {
		return step.recheck, nil
	}
	return step.recheck, objects.IgnoreStale(r.write(ctx, run, state, status))
}

func (r *Reconciler) observe(ctx context.Context, run *objects.Run, state *runState) (facts boundRun, err error) {
	podName := objects.Sibling(run, run.Status.PodName)
	facts = boundRun{run: run, now: r.Clock.Now()}
	if facts.pod, err = objects.Existing[corev1.Pod](ctx, r.Store, podName, run.Status.PodUID); err != nil {
		return facts, err
	}
	facts.RunView = r.Sessions.Link(podName).Run(run.Status.AgentID, run.UID)
	cause := facts.Report.GetEnding().GetCause()
	if (facts.Is(run.Status.AgentID) && !facts.HandedOver) || cause == agentapi.Ending_NEVER_STARTED {
		if facts.input, facts.inputObstacle = r.resolveInput(ctx, run, state); !obstacle.IsOrNil(facts.inputObstacle) {
			return facts, facts.inputObstacle
		}
	}
	if run.Spec.WorkspaceName != "" && (facts.podIsLeaving() || cause == agentapi.Ending_RETIRED) {
		_, err = r.Placer.WorkspaceOf(ctx, run)
		if facts.workspaceGone = obstacle.IsRefused(err); !facts.workspaceGone {
			return facts, err
		}
	}
	return facts, nil
}
