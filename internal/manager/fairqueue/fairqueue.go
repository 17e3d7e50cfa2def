// Package fairqueue is a work queue in which namespaces take turns, so that a flood in one does not
// delay the others.
package fairqueue

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// New returns a queue that lets no namespace have more than a share of the workers at once.
func New(name string, share int, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{
		Name: name, Queue: &turns{waiting: map[string][]reconcile.Request{}},
	})
	capped := &shares{TypedInterface: fair, share: share, working: map[string]int{}, parked: map[string][]reconcile.Request{}}
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: capped})
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{DelayingQueue: delaying})
}

// turns is the queue's storage. The work queue locks it and keeps duplicates out.
type turns struct {
	namespaces []string
	waiting    map[string][]reconcile.Request
	length     int
}

func (t *turns) Touch(reconcile.Request) {}

func (t *turns) Len() int { return t.length }

func (t *turns) Push(request reconcile.Request) {
	if len(t.waiting[request.Namespace]) == 0 {
		t.namespaces = append(t.namespaces, request.Namespace)
	}
	t.waiting[request.Namespace] = append(t.waiting[request.Namespace], request)
	t.length++
}

func (t *turns) Pop() reconcile.Request {
	namespace := t.namespaces[0]
	requests := t.waiting[namespace]
	if t.namespaces = t.namespaces[1:]; len(requests) > 1 {
		t.namespaces, t.waiting[namespace] = append(t.namespaces, namespace), requests[1:]
	} else {
		delete(t.waiting, namespace)
	}
	t.length--
	return requests[0]
}
