// Package commandpool keeps a pool's unused pods, and releases those of a pool that is gone.
package commandpool

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandpools,verbs=get;list;watch
// +kubebuilder:rbac:groups=commandrun.dev,resources=commandpools/status,verbs=update

// Reconciler reconciles pools.
type Reconciler struct {
	Store     objects.Store
	Sessions  *sessions.Registry
	Placer    *placement.Placer
	Pods      *pods.Provisioner
	Releases  *pods.Releases
	Isolation *isolation.Guard
	Clock     clock.PassiveClock

	mutex  sync.Mutex
	states map[types.NamespacedName]*poolState
}

// SetupWithManager adds the controller.
func (r *Reconciler) SetupWithManager(mgr manager.Manager, trigger source.Source) error {
	r.states = map[types.NamespacedName]*poolState{}
	return builder.ControllerManagedBy(mgr).
		For(&objects.Pool{}).
		Watches(&corev1.PodTemplate{}, reconciling.AllInNamespace(r.Store, &objects.PoolList{})).
		// The pods of a pool that was deleted while no manager ran are all that is left to start from.
		Watches(&corev1.Pod{}, reconciling.Map(poolOf)).
		WatchesRawSource(trigger).
		WithOptions(reconciling.Options(6, 2)).
		Complete(r)
}

func poolOf(_ context.Context, pod *corev1.Pod) ([]types.NamespacedName, error) {
	if owner := objects.OwnerOf(pod); owner.Role == runnerpod.RolePool {
		return []types.NamespacedName{owner.NamespacedName}, nil
	}
	return nil, nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	self := objects.Ref{Role: runnerpod.RolePool, NamespacedName: request.NamespacedName}
	facts, err := r.observe(ctx, self)
	if obstacle.IsThrottled(err) {
		return reconciling.Requeue(time.Second, nil)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if pause := facts.state.pauseForBurst(facts.waiting, facts.now); pause > 0 {
		return reconciling.Requeue(pause, nil)
	}
	step := facts.decide()
	r.act(ctx, self, facts, step)
	if facts.pool == nil {
		r.forget(self)
		return reconcile.Result{}, nil
	}
	metrics.PoolReadyPods.WithLabelValues(self.Namespace, self.Name).Set(float64(step.warm))
	metrics.PoolWaiting.WithLabelValues(self.Namespace, self.Name).Set(float64(facts.waiting))
	return reconciling.Requeue(facts.recheck(step), r.writeStatus(ctx, facts, step))
}

func (r *Reconciler) observe(ctx context.Context, self objects.Ref) (facts poolFacts, err error) {
	facts = poolFacts{now: r.Clock.Now(), state: r.stateOf(self)}
	if facts.pool, err = objects.Get[objects.Pool](ctx, r.Store, self.NamespacedName); err != nil {
		return facts, err
	}
	if facts.pool != nil && facts.pool.DeletionTimestamp == nil {
		facts.planned, facts.obstacle = r.Pods.PlanForPool(ctx, facts.pool)
		if !obstacle.IsOrNil(facts.obstacle) || obstacle.IsThrottled(facts.obstacle) {
			return facts, facts.obstacle
		}
	}
	members, err := r.Store.PodsOf(ctx, self)
	if err != nil {
		return facts, err
	}
	var seats map[string]int
	facts.waiting, seats = r.Placer.Demand(self)
	for index := range members {
		member, err := r.observePod(ctx, &members[index], seats[members[index].Name] > 0)
		if err != nil {
			return facts, err
		}
		facts.members = append(facts.members, member)
	}
	facts.state.observe(facts.members, facts.planned, facts.now)
	return facts, nil
}

func (r *Reconciler) observePod(ctx context.Context, pod *corev1.Pod, reserved bool) (member, error) {
	found := member{pod: pod, view: r.Sessions.View(pod), released: !r.Releases.Since(pod).IsZero()}
	runs, err := r.Store.RunsOn(ctx, pod)
	if err != nil {
		return found, err
	}
	finished := slices.ContainsFunc(runs, func(run objects.Run) bool { return run.Finished() })
	active := slices.ContainsFunc(runs, func(run objects.Run) bool { return !run.Finished() })
	found.used = found.view.Owner != nil || reserved || active
	found.spent = found.view.Owner != nil && finished && !active
	found.archiving = slices.ContainsFunc(runs, func(run objects.Run) bool { return run.AwaitsArchive() })
	found.tainted = finished || found.view.OfferedTo != "" || runnerpod.IsProtected(pod)
	if found.view.Unused() {
		if found.unproven = r.Isolation.Require(ctx, pod, found.view); !obstacle.IsOrNil(found.unproven) {
			return found, found.unproven
		}
	}
	return found, nil
}

func (r *Reconciler) act(ctx context.Context, self objects.Ref, facts poolFacts, step poolStep) {
	r.Releases.Set(self, facts.now, step.release...)
	if step.reinstated {
		r.Placer.Advance(self)
	}
	if step.failure != "" {
		facts.state.backOff(obstacle.Waiting(step.failure), facts.now)
	}
	for range step.create {
		name, err := r.Pods.CreateForPool(ctx, facts.pool, facts.planned)
		if err != nil {
			facts.state.backOff(err, facts.now)
			break
		}
		facts.state.created(name, facts.now)
	}
}

func (r *Reconciler) writeStatus(ctx context.Context, facts poolFacts, step poolStep) error {
	pool := facts.pool.DeepCopy()
	pool.Status = v1alpha1.CommandPoolStatus{
		ObservedGeneration: pool.Generation,
		Conditions:         conditions.Stamp(pool.Status.Conditions, pool.Generation, facts.now, facts.conditions(step)...),
		Replicas:           int32(step.unused),
		ReadyReplicas:      int32(step.warm),
		Selector:           runnerpod.PoolLabel + "=" + runnerpod.PoolLabelValue(pool.Name),
	}
	if equality.Semantic.DeepEqual(pool.Status, facts.pool.Status) {
		return nil
	}
	return objects.IgnoreStale(conditions.Update(ctx, r.Store, facts.pool, pool))
}

func (r *Reconciler) stateOf(self objects.Ref) *poolState {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.states[self.NamespacedName] == nil {
		r.states[self.NamespacedName] = &poolState{unseen: map[string]time.Time{}}
	}
	return r.states[self.NamespacedName]
}

func (r *Reconciler) forget(self objects.Ref) {
	metrics.PoolReadyPods.DeleteLabelValues(self.Namespace, self.Name)
	metrics.PoolWaiting.DeleteLabelValues(self.Namespace, self.Name)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.states, self.NamespacedName)
}
