// Package commandworkspace gives a workspace its pod, and releases that when the workspace is idle.
package commandworkspace

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/cloning"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandworkspaces,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=commandrun.dev,resources=commandworkspaces/status,verbs=update
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create

// Reconciler reconciles workspaces.
type Reconciler struct {
	Store     objects.Store
	Sessions  *sessions.Registry
	Placer    *placement.Placer
	Pods      *pods.Provisioner
	Releases  *pods.Releases
	Isolation *isolation.Guard
	Copier    *cloning.Copier
	Requests  *budget.Rate
	Clock     clock.PassiveClock
}

// SetupWithManager adds the controller.
func (r *Reconciler) SetupWithManager(mgr manager.Manager, trigger source.Source) error {
	return builder.ControllerManagedBy(mgr).
		For(&objects.Workspace{}).
		Watches(&objects.Run{}, reconciling.Map(r.unreadyWorkspaceOf)).
		Watches(&corev1.PodTemplate{}, reconciling.AllInNamespace(r.Store, &objects.WorkspaceList{})).
		WatchesRawSource(trigger).
		WithOptions(reconciling.Options(8, 4)).
		Complete(r)
}

// unreadyWorkspaceOf leaves a ready workspace alone, since its agent keeps track of its use.
func (r *Reconciler) unreadyWorkspaceOf(ctx context.Context, run *objects.Run) ([]types.NamespacedName, error) {
	if run.Spec.WorkspaceName == "" {
		return nil, nil
	}
	name := objects.Sibling(run, run.Spec.WorkspaceName)
	workspace, err := objects.Get[objects.Workspace](ctx, r.Store, name)
	if workspace == nil || workspace.Readiness().Reason == v1alpha1.ReasonReady {
		return nil, err
	}
	return []types.NamespacedName{name}, nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	self := objects.Ref{Role: runnerpod.RoleWorkspace, NamespacedName: request.NamespacedName}
	r.Placer.Advance(self)
	workspace, err := objects.Get[objects.Workspace](ctx, r.Store, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if workspace == nil || workspace.DeletionTimestamp != nil || workspace.StatusUnreadable {
		r.Placer.Leave(self)
		r.Releases.Set(self, r.Clock.Now())
		r.Copier.Forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	facts, err := r.observe(ctx, workspace)
	if err != nil {
		return reconcile.Result{}, err
	}
	if facts.pod != nil || workspace.Unreadable != nil {
		r.Placer.Leave(self)
	}
	if !facts.awaitsCopy() || facts.pod == nil {
		r.Copier.Forget(request.NamespacedName)
	} else if facts.view.Serves(workspace.UID) {
		facts.copy = r.Copier.Ensure(workspace, facts.pod)
	}
	return reconciling.Requeue(r.act(ctx, self, facts, facts.decide()))
}

func (r *Reconciler) observe(ctx context.Context, workspace *objects.Workspace) (facts workspaceFacts, err error) {
	facts = workspaceFacts{workspace: workspace, now: r.Clock.Now()}
	if facts.hasRuns, err = r.Store.HasActiveRuns(ctx, workspace); err != nil {
		return facts, err
	}
	if facts.pod, err = r.findPod(ctx, workspace); facts.pod == nil {
		return facts, err
	}
	if runnerpod.ImageRefusal(facts.pod) == nil {
		facts.imageRefusal = runnerpod.KeepRefusal(facts.pod)
	} else if facts.imageRefusal = r.Pods.RequireRoot(ctx, facts.pod); !obstacle.IsOrNil(facts.imageRefusal) {
		return facts, facts.imageRefusal
	}
	// Asking for the proof now spares the first run the wait.
	if facts.view = r.Sessions.View(facts.pod); facts.view.Open() {
		if err = r.Isolation.Require(ctx, facts.pod, facts.view); !obstacle.IsOrNil(err) {
			return facts, err
		} else if obstacle.IsRefused(err) {
			facts.refusal = err.Error()
		}
	}
	// Until the workspace has recorded the pod, that has no one's files.
	if workspace.Status.PodUID == "" && (facts.view.Open() || runnerpod.Trouble(facts.pod) != "") {
		if facts.outdated, err = r.Pods.IsOutdated(ctx, workspace, podRequest(workspace, &workspace.Status), facts.pod); !obstacle.IsOrNil(err) {
			return facts, err
		}
	}
	return facts, nil
}

// findPod returns the recorded pod unless that is certainly gone; before one is recorded, any that
// the workspace owns.
func (r *Reconciler) findPod(ctx context.Context, workspace *objects.Workspace) (*corev1.Pod, error) {
	if recorded := workspace.Status; recorded.PodUID != "" {
		// Nothing more rests on a pod whose loss is recorded.
		if workspace.Readiness().Reason == v1alpha1.ReasonPodLost {
			return objects.GetByUID[corev1.Pod](ctx, r.Store, objects.Sibling(workspace, recorded.PodName), recorded.PodUID)
		}
		return objects.Existing[corev1.Pod](ctx, r.Store, objects.Sibling(workspace, recorded.PodName), recorded.PodUID)
	}
	owned, err := r.Store.PodsOf(ctx, objects.NewRef(runnerpod.RoleWorkspace, workspace.Namespace, workspace.Name))
	for index := range owned {
		if runnerpod.OwnerOf(&owned[index]).UID == workspace.UID {
			return &owned[index], nil
		}
	}
	return nil, err
}

func (r *Reconciler) act(ctx context.Context, self objects.Ref, facts workspaceFacts, step workspaceStep) (time.Duration, error) {
	if step.deleteWorkspace {
		err := r.Store.Remove(ctx, facts.workspace)
		if err == nil {
			log.FromContext(ctx).Info("Workspace deleted for being idle")
		}
		return 0, objects.IgnoreStale(err)
	}
	if step.order != nil {
		r.Sessions.Send(facts.pod, facts.view, step.order)
	}
	if step.releasePod {
		r.Releases.Set(self, facts.now, facts.pod)
	} else {
		r.Releases.Set(self, facts.now)
	}
	if step.provide {
		err := r.providePod(ctx, facts.workspace, &step.status)
		if !obstacle.IsOrNil(err) {
			return 0, err
		}
		step.reason, step.message = reasonOf(err), err.Error()
		if was := facts.workspace.Readiness(); obstacle.IsThrottled(err) && was.Message != "" && was.Reason != v1alpha1.ReasonSuspended {
			step.reason, step.message = was.Reason, was.Message
		}
	}
	return step.recheck, r.writeStatus(ctx, facts, step)
}

func (r *Reconciler) writeStatus(ctx context.Context, facts workspaceFacts, step workspaceStep) error {
	next := facts.workspace.DeepCopy()
	next.Status = step.status
	next.Status.ObservedGeneration = next.Generation
	next.Status.Conditions = conditions.Stamp(next.Status.Conditions, next.Generation, facts.now, conditions.Readiness(step.reason, step.message)...)
	if equality.Semantic.DeepEqual(next.Status, facts.workspace.Status) {
		return nil
	}
	return objects.IgnoreStale(conditions.Update(ctx, r.Store, facts.workspace, next))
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
