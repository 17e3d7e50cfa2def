package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// restoredLabel is on objects that Velero has restored, without their status.
const restoredLabel = "velero.io/restore-name"

// runner is a pod and its authenticated agent.
type runner struct {
	pod  *corev1.Pod
	view dispatch.View
}

// bind finds the run an agent, records that agent in the status, and only then hands the command over.
func (r *runReconciler) bind(ctx context.Context, run *v1alpha1.CommandRun) (time.Duration, error) {
	now := r.Clock.Now()
	if outcome, ended := endBeforeBinding(run, now); ended {
		return 0, r.finish(ctx, run, outcome)
	}
	next := *run
	env, err := r.prepare(ctx, &next)
	switch {
	case obstacle.IsRefused(err):
		return 0, r.finish(ctx, run, verdict.NeverStarted(err.Error()))
	case obstacle.IsWaiting(err):
		pause := min(retryPause(now.Sub(run.CreationTimestamp.Time)), startDeadline(run).Sub(now))
		return pause, ignoreStale(r.noteActive(ctx, run, &next, v1alpha1.ReasonPending, err.Error()))
	case err != nil:
		// Whatever keeps failing, the user should see it. It is returned below in any case.
		_ = r.noteActive(ctx, run, &next, v1alpha1.ReasonPending, "retrying after an error: "+err.Error())
		return 0, err
	}
	if err := r.noteActive(ctx, run, &next, v1alpha1.ReasonRunning, ""); err != nil {
		return 0, ignoreStale(err)
	}
	r.handOver(&next, env)
	return 0, nil
}

func (r *runReconciler) handOver(run *v1alpha1.CommandRun, env []*agentapi.Variable) {
	r.fleet.Link(sibling(run, run.Status.PodName)).Send(run.Status.AgentID, startOrder(run, env, r.Streams))
	metrics.StartLatency.WithLabelValues(placementOf(run)).Observe(r.Clock.Since(r.memory.firstSeen(run)).Seconds())
}

func endBeforeBinding(run *v1alpha1.CommandRun, now time.Time) (outcome verdict.Verdict, ended bool) {
	switch {
	case run.Labels[restoredLabel] != "":
		return verdict.Lost("the run was restored from a backup without its status", nil), true
	case stopRequested(run):
		return verdict.CanceledBeforeStart(), true
	case !now.Before(startDeadline(run)):
		return verdict.StartTimedOut(run), true
	default:
		return outcome, false
	}
}

// prepare gathers all that the hand-over needs, and puts the binding in the run's status.
func (r *runReconciler) prepare(ctx context.Context, run *v1alpha1.CommandRun) ([]*agentapi.Variable, error) {
	var chosen runner
	env, err := r.resolveEnv(ctx, run)
	switch {
	case err != nil:
		// A run that could not start anyway must not hold up those behind it.
		r.lines.Leave(party(runnerpod.RoleRun, run.Namespace, run.Name))
	case run.Spec.WorkspaceName != "":
		chosen, err = r.placeInWorkspace(ctx, run)
	case run.Spec.PoolName != "":
		chosen, err = r.takeFromPool(ctx, runnerpod.RoleRun, run, run.Spec.PoolName)
	default:
		chosen, err = r.placeInOwnPod(ctx, run)
	}
	if err == nil {
		run.Status.PodName, run.Status.PodUID, run.Status.AgentID = chosen.pod.Name, chosen.pod.UID, chosen.view.Status.GetAgentId()
	}
	return env, err
}

func (r *runReconciler) placeInOwnPod(ctx context.Context, run *v1alpha1.CommandRun) (runner, error) {
	owner := asOwner(runnerpod.RoleRun, run)
	pod, err := cached[corev1.Pod](ctx, r.core, sibling(run, owner.ChildName()))
	if err != nil {
		return runner{}, err
	}
	if pod == nil {
		return runner{}, r.createOwnPod(ctx, run.Namespace, runnerpod.Request{
			Owner: owner, Runner: run.Spec.Runner, RunGraceSeconds: ptr.Deref(run.Spec.TerminationGracePeriodSeconds, 0),
		})
	}
	switch view := r.view(pod); {
	case pod.DeletionTimestamp != nil:
		return runner{}, waitingForAgent(pod, view)
	case view.Unused():
		return runner{pod, view}, r.requireOwnIsolation(ctx, pod, view)
	case runnerpod.Failure(pod) != "":
		return runner{}, obstacle.Refused(runnerpod.Describe(pod) + " failed: " + runnerpod.Failure(pod))
	case keyIsLost(view):
		return runner{}, obstacle.Refused(view.Problem.Error())
	default:
		return runner{}, waitingForAgent(pod, view)
	}
}

// keyIsLost allows for a replica that has seen a pod before the key that it trusts.
func keyIsLost(view dispatch.View) bool {
	return errors.Is(view.Problem, keyring.ErrKeyLost) && view.Silence >= briefSilence
}

func (r *runReconciler) placeInWorkspace(ctx context.Context, run *v1alpha1.CommandRun) (runner, error) {
	chosen, err := r.workspaceRunner(ctx, run)
	host, _ := hostOf(run)
	seat := r.lines.Take(host, runnerpod.RoleRun, run, func(seats line.Seats, _ string) string {
		if err != nil || seats[chosen.pod.Name] >= v1alpha1.MaxConcurrentRuns {
			return ""
		}
		return chosen.pod.Name
	})
	if err == nil && seat == "" {
		err = obstacle.Waiting(fmt.Sprintf("waiting its turn in the workspace %q, which takes %d runs at once", host.Name, v1alpha1.MaxConcurrentRuns))
	}
	return chosen, err
}

func (r *runReconciler) workspaceRunner(ctx context.Context, run *v1alpha1.CommandRun) (runner, error) {
	workspace, err := r.workspaceOf(ctx, run)
	if err != nil {
		return runner{}, err
	}
	run.Status.WorkspaceUID = workspace.UID
	state := ""
	if ready := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Message != "" {
		state = ": " + ready.Message
	}
	if isStalledFor(workspace, run, r.Clock.Now()) {
		return runner{}, obstacle.Refused(fmt.Sprintf("the workspace %q takes no runs%s", workspace.Name, state))
	}
	// Only a pod that the workspace has recorded may get files, or its loss could go unnoticed.
	pod, err := cached[corev1.Pod](ctx, r.core, sibling(run, workspace.Status.PodName))
	if err != nil {
		return runner{}, err
	}
	if pod != nil && pod.UID == workspace.Status.PodUID && pod.DeletionTimestamp == nil {
		if view := r.view(pod); serves(view, workspace) {
			return runner{pod, view}, r.requireOwnIsolation(ctx, pod, view)
		}
	}
	return runner{}, obstacle.Waiting(fmt.Sprintf("waiting for the workspace %q%s", workspace.Name, state))
}

// workspaceOf never moves a run on to a later workspace of the same name, which has other files.
func (r *runReconciler) workspaceOf(ctx context.Context, run *v1alpha1.CommandRun) (*v1alpha1.CommandWorkspace, error) {
	name := sibling(run, run.Spec.WorkspaceName)
	if run.Status.WorkspaceUID != "" {
		workspace, err := existing[v1alpha1.CommandWorkspace](ctx, r.core, name, run.Status.WorkspaceUID)
		if err == nil && (workspace == nil || workspace.DeletionTimestamp != nil) {
			err = obstacle.Refused(fmt.Sprintf("the workspace %q was deleted before the command started", name.Name))
		}
		return workspace, err
	}
	workspace, err := cached[v1alpha1.CommandWorkspace](ctx, r.core, name)
	if err == nil && (workspace == nil || workspace.DeletionTimestamp != nil) {
		err = obstacle.Waiting(fmt.Sprintf("waiting for the workspace %q, which does not exist", name.Name))
	}
	return workspace, err
}

// isStalledFor gives a refused workspace a moment to look again, as a new run makes it do: the user may
// just have applied the fix.
func isStalledFor(workspace *v1alpha1.CommandWorkspace, run *v1alpha1.CommandRun, now time.Time) bool {
	stalled := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionStalled)
	return stalled != nil && (stalled.Reason != v1alpha1.ReasonRefused || now.After(after(run.CreationTimestamp.Time, time.Second)))
}
