package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// takeFromPool reserves a warm pod for a run or a workspace, in its turn. The agent's claim then
// makes the reservation final.
func (c *core) takeFromPool(ctx context.Context, role runnerpod.Role, taker client.Object, poolName v1alpha1.ObjectName) (runner, error) {
	host := party(runnerpod.RolePool, taker.GetNamespace(), poolName)
	pool, offered, err := c.offerOf(ctx, host)
	var chosen runner
	seat := c.lines.Take(host, role, taker, func(seats line.Seats, previous string) (name string) {
		for _, pod := range offered {
			// The previous choice comes first, since a claim on it may be on its way.
			if name != "" && pod.Name != previous {
				continue
			}
			view := c.view(pod)
			if seats[pod.Name] == 0 && (view.Unused() || serves(view, taker)) {
				chosen, name = runner{pod, view}, pod.Name
			}
		}
		return name
	})
	if err != nil || seat != "" {
		return chosen, err
	}
	message := fmt.Sprintf("waiting for a pod of the pool %q", poolName)
	ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.Message != "" && ready.Message != poolStarting {
		message += ": " + ready.Message
	}
	return runner{}, obstacle.Waiting(message)
}

// offerOf returns the pool's pods that match its spec as it is now, and are isolated as it asks.
func (c *core) offerOf(ctx context.Context, host line.Party) (*v1alpha1.CommandPool, []*corev1.Pod, error) {
	pool, err := cached[v1alpha1.CommandPool](ctx, c, host.NamespacedName)
	if err != nil {
		return nil, nil, err
	}
	if pool == nil || pool.DeletionTimestamp != nil {
		return nil, nil, obstacle.Waiting(fmt.Sprintf("waiting for the pool %q, which does not exist", host.Name))
	}
	planned, err := c.planPoolPod(ctx, pool)
	if err != nil {
		return nil, nil, err
	}
	rule, err := c.isolationRule(ctx, planned)
	if err != nil {
		return nil, nil, err
	}
	pods, err := c.podsOf(ctx, host)
	var offered []*corev1.Pod
	for index := range pods {
		pod := &pods[index]
		if pod.DeletionTimestamp == nil && runnerpod.Revision(pod) == runnerpod.Revision(planned) && rule.Check(pod, c.view(pod), c.Clock.Now()) == nil {
			offered = append(offered, pod)
		}
	}
	return pool, offered, err
}

func (c *core) planPoolPod(ctx context.Context, pool *v1alpha1.CommandPool) (*corev1.Pod, error) {
	return c.planPod(ctx, pool.Namespace, runnerpod.Request{Owner: asOwner(runnerpod.RolePool, pool), Runner: pool.Spec.Runner})
}
