package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandworkspaces,verbs=patch

// workspaceReconciler gives a workspace its pod, and takes it away when the workspace is idle.
type workspaceReconciler struct {
	*core
}

func setUpWorkspaces(mgr manager.Manager, shared *core) error {
	r := &workspaceReconciler{core: shared}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.CommandWorkspace{}).
		Watches(&v1alpha1.CommandRun{}, onEvent(r.runChanged)).
		Watches(&corev1.PodTemplate{}, wakeNamespace(shared, &v1alpha1.CommandWorkspaceList{})).
		WatchesRawSource(&shared.wakers.workspaces).
		WithOptions(controllerOptions(8)).
		Complete(r)
}

// runChanged leaves a ready workspace alone, since its agent keeps track of its use.
func (r *workspaceReconciler) runChanged(ctx context.Context, run *v1alpha1.CommandRun) error {
	if run.Spec.WorkspaceName == "" {
		return nil
	}
	name := sibling(run, run.Spec.WorkspaceName)
	workspace, err := cached[v1alpha1.CommandWorkspace](ctx, r.core, name)
	if workspace != nil && !meta.IsStatusConditionTrue(workspace.Status.Conditions, v1alpha1.ConditionReady) {
		r.wakers.workspaces.wake(name)
	}
	return err
}

func (r *workspaceReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	self := line.Party{Role: runnerpod.RoleWorkspace, NamespacedName: request.NamespacedName}
	r.lines.Advance(self)
	workspace, err := cached[v1alpha1.CommandWorkspace](ctx, r.core, request.NamespacedName)
	if err != nil {
		return again(0, err)
	}
	if workspace == nil || workspace.DeletionTimestamp != nil {
		r.lines.Leave(self)
		return again(0, nil)
	}
	facts, err := r.observe(ctx, workspace)
	if err != nil {
		return again(0, err)
	}
	if facts.pod != nil {
		r.lines.Leave(self)
	}
	return again(r.act(ctx, facts, facts.decide()))
}

func (r *workspaceReconciler) observe(ctx context.Context, workspace *v1alpha1.CommandWorkspace) (facts workspaceFacts, err error) {
	facts = workspaceFacts{workspace: workspace, now: r.Clock.Now()}
	runs, err := r.activeRuns(ctx, workspace.Namespace, byWorkspace, workspace.Name)
	if err != nil {
		return facts, err
	}
	facts.hasRuns = len(runs) > 0
	if facts.pod, err = r.findPod(ctx, workspace); facts.pod != nil {
		facts.view = r.view(facts.pod)
	}
	// Asking now spares the first run the wait.
	if facts.view.Open() {
		if err = r.requireOwnIsolation(ctx, facts.pod, facts.view); obstacle.IsRefused(err) {
			facts.refusal = err.Error()
		}
		if obstacle.IsOrNil(err) {
			err = nil
		}
	}
	return facts, err
}

// findPod returns the recorded pod unless that is certainly gone; before one is recorded, any that
// the workspace owns.
func (r *workspaceReconciler) findPod(ctx context.Context, workspace *v1alpha1.CommandWorkspace) (*corev1.Pod, error) {
	if recorded := workspace.Status; recorded.PodUID != "" {
		return existing[corev1.Pod](ctx, r.core, sibling(workspace, recorded.PodName), recorded.PodUID)
	}
	pods, err := r.podsOf(ctx, party(runnerpod.RoleWorkspace, workspace.Namespace, workspace.Name))
	for index := range pods {
		if runnerpod.OwnerOf(&pods[index]).UID == workspace.UID {
			return &pods[index], nil
		}
	}
	return nil, err
}

func (r *workspaceReconciler) act(ctx context.Context, facts workspaceFacts, step workspaceStep) (time.Duration, error) {
	if step.deleteWorkspace {
		return 0, r.remove(ctx, facts.workspace)
	}
	if step.order != nil {
		r.order(facts.pod, facts.view, step.order)
	}
	if step.deletePod {
		if err := r.remove(ctx, facts.pod); err != nil {
			return 0, err
		}
	}
	if step.provide {
		err := r.providePod(ctx, facts.workspace, &step.status)
		if !obstacle.IsOrNil(err) {
			return 0, err
		}
		step.reason, step.message = reasonOf(err), err.Error()
	}
	next := facts.workspace.DeepCopy()
	next.Status = step.status
	next.Status.ObservedGeneration = next.Generation
	next.Status.Conditions = conditions.Stamp(next.Status.Conditions, next.Generation, facts.now, conditions.Readiness(step.reason, step.message)...)
	if equality.Semantic.DeepEqual(next.Status, facts.workspace.Status) {
		return step.recheck, nil
	}
	return step.recheck, ignoreStale(r.cached.Status().Update(ctx, next))
}

func reasonOf(problem error) string {
	switch {
	case errors.Is(problem, errStorageLost):
		return v1alpha1.ReasonStorageLost
	case obstacle.IsRefused(problem):
		return v1alpha1.ReasonRefused
	default:
		return v1alpha1.ReasonPending
	}
}
