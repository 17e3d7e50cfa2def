// Package reconciling is the plumbing that all controllers share.
package reconciling

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/fairqueue"
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options returns those of a controller that gives one namespace at most a share of its workers.
func Options(workers, share int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		NewQueue: func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) Queue {
			return fairqueue.New(name, share, limiter)
		},
		// The default backs off for a quarter of an hour, far past a run's start timeout.
		RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		ReconciliationTimeout: 30 * time.Second,
	}
}

// Requeue is the result of a reconcile that wants another after a while, or none if that is zero.
func Requeue(after time.Duration, err error) (reconcile.Result, error) {
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// Trigger is a source through which objects can be queued for one controller.
type Trigger struct {
	queue atomic.Pointer[Queue]
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, started Queue) error {
	t.queue.Store(&started)
	return nil
}

// Enqueue does nothing before the controller starts, which then reconciles every object anyway.
func (t *Trigger) Enqueue(name types.NamespacedName) {
	if started := t.queue.Load(); started != nil {
		(*started).Add(reconcile.Request{NamespacedName: name})
	}
}

// Only passes the events of the objects that are wanted.
func Only[T client.Object](wanted func(T) bool) predicate.Predicate {
	return predicate.NewPredicateFuncs(func(object client.Object) bool {
		typed, ok := object.(T)
		return ok && wanted(typed)
	})
}

// Map queues the objects that a function finds for the one that changed.
func Map[T client.Object](affected func(ctx context.Context, changed T) ([]types.NamespacedName, error)) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		changed, ok := object.(T)
		if !ok {
			return nil
		}
		names, err := affected(ctx, changed)
		LogMissed(ctx, client.ObjectKeyFromObject(object), err)
		for _, name := range names {
			requests = append(requests, reconcile.Request{NamespacedName: name})
		}
		return requests
	})
}

// AllInNamespace queues every object of the list's kind in the namespace of the one that changed.
func AllInNamespace(reader client.Reader, kind client.ObjectList) handler.EventHandler {
	return Map(func(ctx context.Context, changed client.Object) (names []types.NamespacedName, _ error) {
		list, _ := kind.DeepCopyObject().(client.ObjectList)
		err := reader.List(ctx, list, client.InNamespace(changed.GetNamespace()), client.UnsafeDisableDeepCopy)
		err = errors.Join(err, meta.EachListItem(list, func(item runtime.Object) error {
			if object, ok := item.(client.Object); ok {
				names = append(names, client.ObjectKeyFromObject(object))
			}
			return nil
		}))
		return names, err
	})
}

// LogMissed reports an error that kept a change from reaching what it affects.
func LogMissed(ctx context.Context, changed types.NamespacedName, err error) {
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell what a change affects", "object", changed)
	}
}
