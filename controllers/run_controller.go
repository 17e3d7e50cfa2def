package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// runReconciler takes a run through its three states: unbound, bound to one agent, and finished.
type runReconciler struct {
	*core
	events recorder.EventRecorder
	memory runMemory
}

func setUpRuns(mgr manager.Manager, shared *core) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.CommandRun{}).
		WatchesRawSource(&shared.wakers.runs).
		WithOptions(controllerOptions(32)).
		Complete(&runReconciler{core: shared, events: mgr.GetEventRecorder("commandrun"), memory: runMemory{runs: map[types.NamespacedName]*recollection{}}})
}

func (r *runReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	run, err := cached[v1alpha1.CommandRun](ctx, r.core, request.NamespacedName)
	if err != nil {
		return again(0, err)
	}
	run = r.memory.latest(request.NamespacedName, run, r.Clock.Now())
	if run == nil || run.Finished() {
		r.lines.Leave(line.Party{Role: runnerpod.RoleRun, NamespacedName: request.NamespacedName})
	}
	switch {
	case run == nil:
		return again(0, nil)
	case run.Finished():
		return again(r.keep(ctx, run))
	case run.Status.AgentID == "":
		return again(r.bind(ctx, run))
	default:
		return again(r.follow(ctx, run))
	}
}

// keep looks after a finished run: it deletes it at its TTL, and keeps its generations current.
func (r *runReconciler) keep(ctx context.Context, run *v1alpha1.CommandRun) (time.Duration, error) {
	var left time.Duration
	if ttl := cmp.Or(run.Spec.TTLSecondsAfterFinished, r.DefaultTTLSeconds); ttl != nil {
		if left = after(finishedAt(run), seconds(*ttl)).Sub(r.Clock.Now()); left <= 0 {
			return 0, r.remove(ctx, run)
		}
	}
	if run.Status.ObservedGeneration == run.Generation {
		return left, nil
	}
	// A patch, because the cache does not have the output.
	patch, err := json.Marshal(v1alpha1.CommandRun{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: run.ResourceVersion},
		Status: v1alpha1.CommandRunStatus{
			ObservedGeneration: run.Generation,
			Conditions:         conditions.Stamp(run.Status.Conditions, run.Generation, r.Clock.Now(), slices.Clone(run.Status.Conditions)...),
		},
	})
	if err != nil {
		return 0, err
	}
	return left, ignoreStale(r.cached.Status().Patch(ctx, run.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// finishedAt is by the manager's clock, which a node's need not agree with.
func finishedAt(run *v1alpha1.CommandRun) time.Time {
	return run.Verdict().LastTransitionTime.Time
}

func stopRequested(run *v1alpha1.CommandRun) bool {
	return run.Spec.Cancel || run.DeletionTimestamp != nil
}

func startDeadline(run *v1alpha1.CommandRun) time.Time {
	return after(run.CreationTimestamp.Time, seconds(run.Spec.StartTimeoutSeconds))
}

// hostOf returns the pool or workspace in whose line a run stands.
func hostOf(run *v1alpha1.CommandRun) (host line.Party, shared bool) {
	if run.Spec.PoolName != "" {
		return party(runnerpod.RolePool, run.Namespace, run.Spec.PoolName), true
	}
	return party(runnerpod.RoleWorkspace, run.Namespace, run.Spec.WorkspaceName), run.Spec.WorkspaceName != ""
}
