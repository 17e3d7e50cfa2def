package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/placement/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// TakeFromPool reserves a warm pod for a run or a workspace, in its turn. Assigning the pod through its
// agent then makes the reservation final.
func (p *Placer) TakeFromPool(ctx context.Context, role runnerpod.Role, taker client.Object, poolName v1alpha1.ObjectName) (Place, error) {
	host := objects.NewRef(runnerpod.RolePool, taker.GetNamespace(), poolName)
	pool, err := objects.Get[objects.Pool](ctx, p.Store, host.NamespacedName)
	if err == nil && (pool == nil || pool.DeletionTimestamp != nil) {
		err = obstacle.Waiting(fmt.Sprintf("waiting for the pool %q, which does not exist", poolName))
	}
	if other := p.requireRelease(role, taker, pool); other != nil {
		return Place{}, other
	}
	// Only the next in line looks at the pods, or a long line would cost its length times their number.
	if !p.lines.Join(host, role, taker) {
		return Place{}, cmp.Or(err, waitingFor(pool))
	}
	var offered []*corev1.Pod
	if err == nil {
		offered, err = p.offerOf(ctx, pool)
	}
	var place Place
	seat := p.lines.Take(host, role, taker, func(seats line.Seats, previous string) (name string) {
		for _, pod := range offered {
			// The previous choice comes first, since its assignment may be on its way.
			if (name == "" || pod.Name == previous) && seats[pod.Name] == 0 {
				if view := p.Sessions.View(pod); p.IsUnusedBesides(ctx, pod, view, taker) {
					place, name = Place{pod, view}, pod.Name
				}
			}
		}
		return name
	})
	if err != nil || seat != "" {
		return place, err
	}
	return Place{}, waitingFor(pool)
}

// requireRelease takes out of the line what waits for another release of the pool, so that it holds up no one.
func (p *Placer) requireRelease(role runnerpod.Role, taker client.Object, pool *objects.Pool) error {
	if pool == nil || pool.DeletionTimestamp != nil {
		return nil
	}
	err := objects.RequireRelease(taker, "CommandPool", pool)
	if err != nil {
		p.lines.Leave(objects.NewRef(role, taker.GetNamespace(), taker.GetName()))
	}
	return err
}

// IsUnusedBesides reports whether a pool's pod has served no one but the taker. It does not take the
// agent's word for that: a used pod holds another's files, and perhaps another's agent.
func (p *Placer) IsUnusedBesides(ctx context.Context, pod *corev1.Pod, view sessions.View, taker client.Object) bool {
	if !view.UnusedBesides(taker.GetUID()) || runnerpod.LastDeath(pod) != nil || (runnerpod.IsProtected(pod) && view.Owner == nil) {
		return false
	}
	runs, err := p.Store.RunsOn(ctx, pod)
	return err == nil && !slices.ContainsFunc(runs, func(run objects.Run) bool { return run.Status.PodUID == pod.UID && run.UID != taker.GetUID() })
}

func waitingFor(pool *objects.Pool) error {
	if pool == nil {
		return nil
	}
	message := fmt.Sprintf("waiting for a pod of the pool %q", pool.Name)
	// While all goes well the message stays the same, and costs no further write.
	if busy := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReconciling); busy == nil || busy.Reason != v1alpha1.ReasonPodsStarting {
		message = obstacle.Explained(message, pool.Readiness().Message)
	}
	return obstacle.Waiting(message)
}

// offerOf returns the pool's pods that match its spec as it is now, and are isolated as it asks.
func (p *Placer) offerOf(ctx context.Context, pool *objects.Pool) ([]*corev1.Pod, error) {
	planned, err := p.Pods.PlanForPool(ctx, pool)
	if err != nil {
		return nil, err
	}
	rule, err := p.Isolation.Rule(ctx, planned)
	if err != nil {
		return nil, err
	}
	members, err := p.Store.PodsOf(ctx, objects.NewRef(runnerpod.RolePool, pool.Namespace, pool.Name))
	var offered []*corev1.Pod
	for index := range members {
		pod := &members[index]
		if pod.DeletionTimestamp != nil || runnerpod.Revision(pod) != runnerpod.Revision(planned) || !p.Releases.Since(pod).IsZero() {
			continue
		}
		if runnerpod.ImageRefusal(pod) != nil {
			p.Pods.Replan(pool)
			return nil, p.Pods.RequireRoot(ctx, pod)
		}
		if view := p.Sessions.View(pod); view.Open() && rule.Check(pod, view, p.Clock.Now()) == nil {
			offered = append(offered, pod)
		}
	}
	// The plan may rest on a label that has since been removed.
	if err == nil && len(offered) > 0 && pool.Spec.Network == v1alpha1.NetworkCluster {
		if _, err := p.Pods.ReadNamespace(ctx, pool.Namespace, pool.Spec.Network); err != nil {
			return nil, err
		}
	}
	return offered, err
}
