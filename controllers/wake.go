package controllers

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// waker is a source through which anything can queue an object for one controller.
type waker struct {
	queue atomic.Pointer[queue]
}

// Start implements source.Source.
func (w *waker) Start(_ context.Context, started queue) error {
	w.queue.Store(&started)
	return nil
}

// wake does nothing before the controller starts, which then reconciles every object anyway.
func (w *waker) wake(name types.NamespacedName) {
	if started := w.queue.Load(); started != nil {
		(*started).Add(reconcile.Request{NamespacedName: name})
	}
}

type wakers struct {
	runs, pools, workspaces, runners waker
}

func (w *wakers) wake(party line.Party) {
	switch party.Role {
	case runnerpod.RoleRun:
		w.runs.wake(party.NamespacedName)
	case runnerpod.RolePool:
		w.pools.wake(party.NamespacedName)
	case runnerpod.RoleWorkspace:
		w.workspaces.wake(party.NamespacedName)
	}
}

// onEvent makes a handler of a function that wakes what it sees fit.
func onEvent[T client.Object](react func(ctx context.Context, object T) error) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		if typed, ok := object.(T); ok {
			logMissedWake(ctx, client.ObjectKeyFromObject(object), react(ctx, typed))
		}
		return nil
	})
}

// wakeNamespace queues every object of the list's kind in the namespace of the one that changed.
func wakeNamespace(c *core, kind client.ObjectList) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
		list, _ := kind.DeepCopyObject().(client.ObjectList)
		err := c.cached.List(ctx, list, client.InNamespace(changed.GetNamespace()), client.UnsafeDisableDeepCopy)
		logMissedWake(ctx, client.ObjectKeyFromObject(changed), errors.Join(err, meta.EachListItem(list, func(item runtime.Object) error {
			if object, ok := item.(client.Object); ok {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
			return nil
		})))
		return requests
	})
}

func logMissedWake(ctx context.Context, changed types.NamespacedName, err error) {
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell what a change affects", "object", changed)
	}
}

func wakeAll[T any, P pointerTo[T]](target *waker, objects []T) {
	for index := range objects {
		target.wake(client.ObjectKeyFromObject(P(&objects[index])))
	}
}

// podChanged wakes everything that depends on a pod or its agent.
func (c *core) podChanged(ctx context.Context, pod *corev1.Pod) error {
	owner := ownerParty(pod)
	c.wakers.wake(owner)
	c.lines.Advance(owner)
	if tenant, claimed := tenantOf(pod, c.link(pod).View()); claimed {
		c.wakers.wake(party(tenant.Role, pod.Namespace, tenant.Name))
	}
	runs, err := c.activeRuns(ctx, pod.Namespace, byPod, pod.Name)
	wakeAll(&c.wakers.runs, runs)
	return err
}

// agentListener passes what the fleet hears on to the controllers.
type agentListener struct {
	ctx  context.Context
	core *core
}

func (l agentListener) AgentChanged(name types.NamespacedName) {
	l.core.wakers.runners.wake(name)
	// A pod that is no longer in the cache has had its own event.
	pod, err := cached[corev1.Pod](l.ctx, l.core, name)
	if pod != nil {
		err = l.core.podChanged(l.ctx, pod)
	}
	logMissedWake(l.ctx, name, err)
}

func (l agentListener) RunReported(pod types.NamespacedName, run string) {
	l.core.wakers.runs.wake(types.NamespacedName{Namespace: pod.Namespace, Name: run})
	l.core.wakers.runners.wake(pod)
}
