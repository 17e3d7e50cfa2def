package controllers

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/podevents"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// auditInterval is how often an agent's runs are checked without an event.
	auditInterval = time.Minute
	// poolPodLinger keeps a pod's teardown out of the way of the burst that used it.
	poolPodLinger = time.Second
	// protectDelay spares a quick command on a pool's pod the write that keeps autoscalers away.
	protectDelay = 500 * time.Millisecond
)

// runnerReconciler does all cleaning up. It keeps a session with each runner pod, releases stored
// results, aborts runs that are gone, and deletes the pod when its tenant has no more use for it.
// Starting from the pod, it needs no finalizer and misses nothing that happened while no manager ran.
type runnerReconciler struct {
	*core
	sessions context.Context
	events   *podevents.Reader
}

func setUpRunners(sessions context.Context, mgr manager.Manager, shared *core) error {
	r := &runnerReconciler{core: shared, sessions: sessions, events: podevents.NewReader(shared.live)}
	return builder.ControllerManagedBy(mgr).Named("runner").
		For(&corev1.Pod{}).
		Watches(&corev1.Pod{}, onEvent(shared.podChanged)).
		Watches(&v1alpha1.CommandRun{}, handler.Funcs{
			UpdateFunc: func(_ context.Context, change event.UpdateEvent, _ queue) { r.runChanged(change.ObjectNew, false) },
			DeleteFunc: func(_ context.Context, change event.DeleteEvent, _ queue) { r.runChanged(change.Object, true) },
		}).
		Watches(&v1alpha1.CommandWorkspace{}, onEvent(r.workspaceChanged)).
		WatchesRawSource(&shared.wakers.runners).
		WithOptions(controllerOptions(8)).
		Complete(r)
}

func (r *runnerReconciler) runChanged(object client.Object, deleted bool) {
	if run, ok := object.(*v1alpha1.CommandRun); ok && (deleted || run.Finished()) {
		r.wakers.runners.wake(sibling(run, cmp.Or(run.Status.PodName, asOwner(runnerpod.RoleRun, run).ChildName())))
	}
}

func (r *runnerReconciler) workspaceChanged(ctx context.Context, workspace *v1alpha1.CommandWorkspace) error {
	pods, err := r.podsOf(ctx, party(runnerpod.RoleWorkspace, workspace.Namespace, workspace.Name))
	wakeAll(&r.wakers.runners, pods)
	return err
}

func (r *runnerReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, err := cached[corev1.Pod](ctx, r.core, request.NamespacedName)
	if err != nil {
		return again(0, err)
	}
	if pod == nil {
		_, err := r.settleRuns(ctx, request.NamespacedName)
		if r.fleet.Disconnect(request.NamespacedName) {
			return again(0, err)
		}
		return again(auditInterval, err)
	}
	r.fleet.Connect(r.sessions, pod)
	running, err := r.settleRuns(ctx, request.NamespacedName)
	if err != nil {
		return again(0, err)
	}
	if view := r.view(pod); pod.DeletionTimestamp != nil {
		r.order(pod, view, retireOrder(agentapi.Retire_ALWAYS, 0))
		return again(auditInterval, nil)
	}
	neededFor, err := r.neededFor(ctx, pod, running)
	if err == nil && neededFor <= 0 {
		return again(0, r.remove(ctx, pod))
	}
	if err != nil {
		return again(0, err)
	}
	untilProtected, err := r.protect(ctx, pod, running, neededFor)
	return again(min(neededFor, auditInterval, untilProtected, r.followKubelet(ctx, pod)), err)
}

// protect keeps autoscalers from a pod that is in use, and returns when to look again. That is a pool's pod
// once it has a tenant, or a pod from before an upgrade.
func (r *runnerReconciler) protect(ctx context.Context, pod *corev1.Pod, running bool, neededFor time.Duration) (time.Duration, error) {
	view := r.view(pod)
	if _, claimed := tenantOf(pod, view); !claimed || runnerpod.IsProtected(pod) || (!running && neededFor <= 2*poolPodLinger) {
		return auditInterval, nil
	}
	if left := protectDelay - r.Clock.Since(view.Claimed); left > 0 {
		return left, nil
	}
	protected := pod.DeepCopy()
	runnerpod.Protect(protected)
	return auditInterval, ignoreStale(r.cached.Patch(ctx, protected, client.MergeFrom(pod)))
}

// settleRuns deals with the runs that are finished or gone, and reports whether a command still runs.
func (r *runnerReconciler) settleRuns(ctx context.Context, pod types.NamespacedName) (running bool, err error) {
	link := r.fleet.Link(pod)
	view := link.View()
	for _, held := range link.Held() {
		ref := held.Report.GetRun()
		live := view.Serves(held.AgentID) && held.Report.GetEnding() == nil
		running = running || live
		run, err := existing[v1alpha1.CommandRun](ctx, r.core, types.NamespacedName{Namespace: pod.Namespace, Name: ref.GetName()}, types.UID(ref.GetUid()))
		switch {
		case err != nil:
			return running, err
		case run != nil && !run.Finished():
		case live:
			link.Send(held.AgentID, abortOrder(ref))
		default:
			link.Release(held.AgentID, &agentapi.Release{Uid: ref.GetUid(), RetainMillis: r.retention(run).Milliseconds()})
		}
	}
	return running, nil
}

// retention is how long a pod keeps the full output of a run that is finished, or gone if it is nil.
func (r *runnerReconciler) retention(run *v1alpha1.CommandRun) time.Duration {
	if run == nil || !r.Streams || !meta.IsStatusConditionTrue(run.Status.Conditions, v1alpha1.ConditionTruncated) {
		return 0
	}
	return seconds(ptr.Deref(run.Spec.Output.RetainSeconds, 0))
}

// neededFor is how much longer the pod's tenant needs it, at least. A pod without one is its pool's affair.
func (r *runnerReconciler) neededFor(ctx context.Context, pod *corev1.Pod, running bool) (time.Duration, error) {
	tenant, claimed := tenantOf(pod, r.view(pod))
	if !claimed {
		return auditInterval, nil
	}
	if tenant.Role == runnerpod.RoleWorkspace {
		workspace, err := existing[v1alpha1.CommandWorkspace](ctx, r.core, sibling(pod, tenant.Name), tenant.UID)
		if workspace == nil || workspace.DeletionTimestamp != nil || isSurplus(pod, workspace) {
			return 0, err
		}
		return auditInterval, nil
	}
	run, err := existing[v1alpha1.CommandRun](ctx, r.core, sibling(pod, tenant.Name), tenant.UID)
	switch {
	case running || (run != nil && !run.Finished()):
		return auditInterval, nil
	case run == nil:
		return 0, err
	}
	keep := r.retention(run)
	if runnerpod.OwnerOf(pod).Role == runnerpod.RolePool {
		keep = max(keep, poolPodLinger)
	}
	return after(finishedAt(run), keep).Sub(r.Clock.Now()), nil
}

// isSurplus finds a second pod that a workspace took from its pool around a change of leader. Without
// storage, a workspace records its pod once, so an old copy of it cannot mislead.
func isSurplus(pod *corev1.Pod, workspace *v1alpha1.CommandWorkspace) bool {
	return workspace.Spec.Storage == nil && workspace.Status.PodUID != "" && workspace.Status.PodUID != pod.UID
}
