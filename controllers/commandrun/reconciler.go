// Package commandrun takes a run through its three states: unbound, bound to one agent, and finished.
package commandrun

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/standing"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandruns,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=commandrun.dev,resources=commandruns/status,verbs=update;patch
// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconciler reconciles runs.
type Reconciler struct {
	Store    objects.Store
	Sessions *sessions.Registry
	Placer   *placement.Placer
	Standing *standing.Bindings
	Requests *budget.Rate
	Output   *budget.Output
	Clock    clock.PassiveClock
	// DefaultTTLSeconds applies to runs that set none; nil keeps them.
	DefaultTTLSeconds *int32
	// Spool makes agents keep full output for the streams API.
	Spool bool
	// ArchiveBytes is how much the archive takes of a stream, and 0 without one.
	ArchiveBytes int64
	// Installation returns the conditions for a run with v1alpha1.ReportInstallationAnnotation.
	Installation func() []metav1.Condition

	events recorder.EventRecorder
	states states
}

// SetupWithManager adds the controller.
func (r *Reconciler) SetupWithManager(mgr manager.Manager, trigger source.Source) error {
	r.events = mgr.GetEventRecorder("commandrun")
	if err := (migrator{r.Store}).setupWithManager(mgr); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&objects.Run{}).
		WatchesRawSource(trigger).
		WithOptions(reconciling.Options(32, 16)).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached, err := objects.Get[objects.Run](ctx, r.Store, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	run, state := r.states.latest(request.NamespacedName, cached, r.Clock.Now())
	if run == nil || run.Finished() {
		r.Placer.Leave(objects.Ref{Role: runnerpod.RoleRun, NamespacedName: request.NamespacedName})
	}
	switch started := r.startedUnwritten(request.NamespacedName, run); {
	case run == nil || run.StatusUnreadable:
		return reconcile.Result{}, nil
	case run.Finished():
		return reconciling.Requeue(r.reconcileFinished(ctx, run))
	case run.Status.AgentID != "":
		return reconciling.Requeue(r.follow(ctx, run, state, time.Time{}))
	case started != nil:
		return reconciling.Requeue(r.follow(ctx, started.Agent().Bind(run), state, started.At.Add(runningDelay(run))))
	case standing.MayCover(run):
		return reconciling.Requeue(r.bindUnwritten(ctx, run, state))
	default:
		state.suspect = nil
		return reconciling.Requeue(r.bind(ctx, run, state))
	}
}

func (r *Reconciler) reconcileFinished(ctx context.Context, run *objects.Run) (untilExpiry time.Duration, _ error) {
	ttl := run.Spec.TTLSecondsAfterFinished
	if run.Spec.Workload == nil {
		ttl = cmp.Or(ttl, r.DefaultTTLSeconds)
	}
	// The value that could not be read may be the TTL.
	if ttl != nil && run.Unreadable == nil {
		if untilExpiry = objects.After(run.FinishedAt(), objects.Seconds(*ttl)).Sub(r.Clock.Now()); untilExpiry <= 0 {
			return 0, objects.IgnoreStale(r.Store.Remove(ctx, run))
		}
	}
	if run.Status.ObservedGeneration == run.Generation {
		return untilExpiry, nil
	}
	if !r.Requests.Spend(run.Namespace, 2*run.Weight()) {
		return backoff.Poll.Longest, nil
	}
	return untilExpiry, objects.IgnoreStale(r.updateGeneration(ctx, run))
}

// updateGeneration follows a change of a finished run's spec. It is a patch, so that the output is not sent.
func (r *Reconciler) updateGeneration(ctx context.Context, cached *objects.Run) error {
	run, err := objects.GetByUID[objects.Run](ctx, r.Store.Live, client.ObjectKeyFromObject(cached), cached.UID)
	if run == nil {
		return err
	}
	patch := client.MergeFromWithOptions(run.DeepCopy(), client.MergeFromWithOptimisticLock{})
	run.Status.ObservedGeneration = run.Generation
	run.Status.Conditions = conditions.Stamp(run.Status.Conditions, run.Generation, r.Clock.Now(), slices.Clone(run.Status.Conditions)...)
	return r.Store.Status().Patch(ctx, run, patch)
}

func stopRequested(run *objects.Run) bool {
	return run.Spec.Cancel || run.DeletionTimestamp != nil
}

func startDeadline(run *objects.Run) time.Time {
	return objects.After(run.CreationTimestamp.Time, objects.Seconds(run.Spec.StartTimeoutSeconds))
}
