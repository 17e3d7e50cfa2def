package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// poolResync is how soon a pool notices what it does not watch, such as a new key or LimitRange.
const poolResync = 15 * time.Second

// poolReconciler looks after the pods that have no tenant, also those of a pool that is gone.
type poolReconciler struct {
	*core
	mutex    sync.Mutex
	memories map[types.NamespacedName]*poolMemory
}

func setUpPools(mgr manager.Manager, shared *core) error {
	r := &poolReconciler{core: shared, memories: map[types.NamespacedName]*poolMemory{}}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.CommandPool{}).
		Watches(&corev1.PodTemplate{}, wakeNamespace(shared, &v1alpha1.CommandPoolList{})).
		// The pods of a pool that was deleted while no manager ran are all that is left to start from.
		Watches(&corev1.Pod{}, onEvent(func(_ context.Context, pod *corev1.Pod) error {
			if owner := ownerParty(pod); owner.Role == runnerpod.RolePool {
				shared.wakers.wake(owner)
			}
			return nil
		})).
		WatchesRawSource(&shared.wakers.pools).
		WithOptions(controllerOptions(4)).
		Complete(r)
}

func (r *poolReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	host := line.Party{Role: runnerpod.RolePool, NamespacedName: request.NamespacedName}
	facts, err := r.observe(ctx, host)
	if err != nil {
		return again(0, err)
	}
	if pause := facts.memory.pauseForBurst(facts.waiting, facts.now); pause > 0 {
		return again(pause, nil)
	}
	step := facts.decide()
	err = r.act(ctx, facts, step)
	if facts.pool == nil {
		r.forget(host)
		return again(0, err)
	}
	metrics.PoolReadyPods.WithLabelValues(host.Namespace, host.Name).Set(float64(step.warm))
	metrics.PoolWaiting.WithLabelValues(host.Namespace, host.Name).Set(float64(facts.waiting))
	recheck := facts.memory.recheck(facts.now)
	if step.proving {
		recheck = min(recheck, agentapi.ProofPatience)
	}
	return again(recheck, errors.Join(err, r.writeStatus(ctx, facts, step)))
}

func (r *poolReconciler) observe(ctx context.Context, host line.Party) (facts poolFacts, err error) {
	facts = poolFacts{now: r.Clock.Now(), memory: r.memoryOf(host)}
	if facts.pool, err = cached[v1alpha1.CommandPool](ctx, r.core, host.NamespacedName); err != nil {
		return facts, err
	}
	if facts.pool != nil && facts.pool.DeletionTimestamp == nil {
		facts.planned, facts.obstacle = r.planPoolPod(ctx, facts.pool)
		if !obstacle.IsOrNil(facts.obstacle) {
			return facts, facts.obstacle
		}
	}
	pods, err := r.podsOf(ctx, host)
	if err != nil {
		return facts, err
	}
	var seats line.Seats
	facts.waiting, seats = r.lines.Demand(host)
	for index := range pods {
		member, err := r.observePod(ctx, &pods[index], seats)
		if err != nil {
			return facts, err
		}
		facts.members = append(facts.members, member)
	}
	facts.memory.observe(facts.members, facts.planned, facts.now)
	return facts, nil
}

func (r *poolReconciler) observePod(ctx context.Context, pod *corev1.Pod, seats line.Seats) (member, error) {
	found := member{runner: runner{pod, r.view(pod)}}
	bound, err := r.activeRuns(ctx, pod.Namespace, byPod, pod.Name)
	if err != nil {
		return found, err
	}
	if found.view.Unused() {
		if found.unproven = r.requireOwnIsolation(ctx, pod, found.view); !obstacle.IsOrNil(found.unproven) {
			return found, found.unproven
		}
	}
	tenant, claimed := tenantOf(pod, found.view)
	found.used = claimed || len(bound) > 0 || seats[pod.Name] > 0
	if claimed && tenant.Role == runnerpod.RoleRun {
		run, err := cached[v1alpha1.CommandRun](ctx, r.core, sibling(pod, tenant.Name))
		found.spent = run != nil && run.UID == tenant.UID && run.Finished()
		return found, err
	}
	return found, nil
}

func (r *poolReconciler) act(ctx context.Context, facts poolFacts, step poolStep) error {
	var failures []error
	for _, unwanted := range step.retire {
		r.order(unwanted.pod, unwanted.view, retireOrder(agentapi.Retire_IF_UNCLAIMED, 0))
	}
	for _, unwanted := range step.remove {
		failures = append(failures, r.remove(ctx, unwanted.pod))
	}
	if step.failure != "" {
		facts.memory.backOff(obstacle.Waiting(step.failure), facts.now)
	}
	for range step.create {
		pod := facts.planned.DeepCopy()
		pod.GenerateName = runnerpod.PoolPrefix(facts.pool.Name)
		if err := r.createPod(ctx, pod); err != nil {
			facts.memory.backOff(err, facts.now)
			break
		}
		facts.memory.created(pod.Name, facts.now)
	}
	return errors.Join(failures...)
}

func (r *poolReconciler) writeStatus(ctx context.Context, facts poolFacts, step poolStep) error {
	pool := facts.pool.DeepCopy()
	pool.Status = v1alpha1.CommandPoolStatus{
		ObservedGeneration: pool.Generation,
		Conditions:         conditions.Stamp(pool.Status.Conditions, pool.Generation, facts.now, conditions.Readiness(facts.readiness(step))...),
		Replicas:           int32(step.unused),
		ReadyReplicas:      int32(step.warm),
		Selector:           runnerpod.PoolLabel + "=" + runnerpod.PoolLabelValue(pool.Name),
	}
	if equality.Semantic.DeepEqual(pool.Status, facts.pool.Status) {
		return nil
	}
	return ignoreStale(r.cached.Status().Update(ctx, pool))
}

func (r *poolReconciler) memoryOf(host line.Party) *poolMemory {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.memories[host.NamespacedName] == nil {
		r.memories[host.NamespacedName] = &poolMemory{unseen: map[string]time.Time{}}
	}
	return r.memories[host.NamespacedName]
}

func (r *poolReconciler) forget(host line.Party) {
	metrics.PoolReadyPods.DeleteLabelValues(host.Namespace, host.Name)
	metrics.PoolWaiting.DeleteLabelValues(host.Namespace, host.Name)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.memories, host.NamespacedName)
}
