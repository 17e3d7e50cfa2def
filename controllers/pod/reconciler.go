// Package pod does all cleaning up. It keeps a session with each runner pod, releases stored results, aborts
// runs that are gone, and is the one place that deletes a runner pod. Starting from the pod, it needs no
// finalizer and misses nothing that happened while no manager ran.
package pod

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/podevents"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=events,verbs=list

// Reconciler reconciles runner pods.
type Reconciler struct {
	Store    objects.Store
	Sessions *sessions.Registry
	Releases *pods.Releases
	Events   *podevents.Reader
	Requests *budget.Rate
	Clock    clock.PassiveClock
	// Spool is set if agents keep full output for the streams API.
	Spool bool
}

// SetupWithManager adds the controller. changed is told of every change of a pod.
func (r *Reconciler) SetupWithManager(mgr manager.Manager, trigger source.Source, changed func(context.Context, *corev1.Pod) error) error {
	return builder.ControllerManagedBy(mgr).
		For(&corev1.Pod{}).
		Watches(&corev1.Pod{}, reconciling.Map(func(ctx context.Context, pod *corev1.Pod) ([]types.NamespacedName, error) {
			return nil, changed(ctx, pod)
		})).
		Watches(&objects.Run{}, handler.Funcs{
			UpdateFunc: func(_ context.Context, change event.UpdateEvent, queue reconciling.Queue) {
				r.runChanged(change.ObjectOld, change.ObjectNew, queue)
			},
			DeleteFunc: func(_ context.Context, change event.DeleteEvent, queue reconciling.Queue) {
				r.runChanged(change.Object, nil, queue)
			},
		}).
		Watches(&objects.Workspace{}, reconciling.Map(r.podsOfWorkspace)).
		WatchesRawSource(trigger).
		WithOptions(reconciling.Options(12, 6)).
		Complete(r)
}

// runChanged gets nil for a run that has been deleted.
func (r *Reconciler) runChanged(before, now client.Object, queue reconciling.Queue) {
	was, _ := before.(*objects.Run)
	is, _ := now.(*objects.Run)
	run := cmp.Or(is, was)
	if run == nil || (is != nil && !is.Finished()) {
		return
	}
	pod := objects.Sibling(run, cmp.Or(run.Status.PodName, runnerpod.AsOwner(runnerpod.RoleRun, run).ChildName()))
	link := r.Sessions.Link(pod)
	switch {
	case is == nil:
		if link.MarkGone(run.UID); r.retention(run) > 0 {
			link.Forget(&agentapi.Forget{Uid: string(run.UID)})
		}
	case was != nil && was.AwaitsArchive() && !is.AwaitsArchive():
		link.Forget(&agentapi.Forget{Uid: string(run.UID), KeepOutput: r.retention(run) > 0})
	}
	queue.Add(reconcile.Request{NamespacedName: pod})
}

func (r *Reconciler) podsOfWorkspace(ctx context.Context, workspace *objects.Workspace) (names []types.NamespacedName, _ error) {
	owned, err := r.Store.PodsOf(ctx, objects.NewRef(runnerpod.RoleWorkspace, workspace.Namespace, workspace.Name))
	for index := range owned {
		names = append(names, client.ObjectKeyFromObject(&owned[index]))
	}
	return names, err
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, err := objects.Get[corev1.Pod](ctx, r.Store, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if pod != nil {
		r.Sessions.Connect(pod)
	}
	running, untilSettled, err := r.settleRuns(ctx, request.NamespacedName)
	if pod == nil && r.Sessions.Disconnect(request.NamespacedName) {
		untilSettled = 0
	}
	if pod == nil || err != nil {
		return reconciling.Requeue(untilSettled, err)
	}
	facts, err := r.observe(ctx, pod, running)
	if err != nil {
		return reconcile.Result{}, err
	}
	step := facts.decide()
	if err := r.act(ctx, facts, step); err != nil || step.deleteBecause != "" {
		return reconcile.Result{}, objects.IgnoreStale(err)
	}
	return reconciling.Requeue(min(step.recheck, untilSettled, r.followKubelet(ctx, pod, facts.view)), nil)
}

func (r *Reconciler) observe(ctx context.Context, pod *corev1.Pod, running bool) (facts podFacts, err error) {
	facts = podFacts{pod: pod, view: r.Sessions.View(pod), now: r.Clock.Now(), released: r.Releases.Since(pod), running: running}
	switch occupant, occupied := facts.view.Occupant(pod); {
	case pod.DeletionTimestamp != nil:
	case !occupied:
		var runs []objects.Run
		runs, err = r.Store.RunsOn(ctx, pod)
		facts.awaited = slices.ContainsFunc(runs, func(run objects.Run) bool { return !run.Finished() })
	case occupant.Role == runnerpod.RoleWorkspace:
		facts.workspace, err = objects.Existing[objects.Workspace](ctx, r.Store, objects.Sibling(pod, occupant.Name), occupant.UID)
	case !running:
		facts.run, err = objects.Existing[objects.Run](ctx, r.Store, objects.Sibling(pod, occupant.Name), occupant.UID)
		facts.retention = r.retention(facts.run)
	}
	return facts, err
}

func (r *Reconciler) act(ctx context.Context, facts podFacts, step podStep) error {
	switch {
	case step.deleteBecause != "":
		err := r.Store.Remove(ctx, facts.pod)
		if err == nil {
			log.FromContext(ctx).Info("Pod deleted", "cause", step.deleteBecause)
		}
		return err
	case step.retire != nil:
		r.Sessions.Send(facts.pod, facts.view, step.retire)
	case step.change != nil:
		changed := facts.pod.DeepCopy()
		step.change(changed)
		return r.Store.Patch(ctx, changed, client.MergeFrom(facts.pod))
	}
	return nil
}
