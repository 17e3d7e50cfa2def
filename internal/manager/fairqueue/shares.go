package fairqueue

import (
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/metrics"
)

var parkings = metrics.BudgetExceeded.WithLabelValues("workers")

// shares parks the requests of a namespace that has its share of the workers. To the queue below they are
// being worked on, so it keeps duplicates out.
type shares struct {
	workqueue.TypedInterface[reconcile.Request]
	share int

	mutex   sync.Mutex
	working map[string]int
	parked  map[string][]reconcile.Request
}

func (s *shares) Get() (reconcile.Request, bool) {
	for {
		if request, shutDown := s.TypedInterface.Get(); shutDown || s.admit(request) {
			return request, shutDown
		}
	}
}

func (s *shares) admit(request reconcile.Request) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.working[request.Namespace] >= s.share {
		s.parked[request.Namespace] = append(s.parked[request.Namespace], request)
		parkings.Inc()
		return false
	}
	s.working[request.Namespace]++
	return true
}

func (s *shares) Done(request reconcile.Request) {
	if next, found := s.release(request.Namespace); found {
		s.Add(next)
		s.TypedInterface.Done(next)
	}
	s.TypedInterface.Done(request)
}

func (s *shares) release(namespace string) (next reconcile.Request, found bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.working[namespace]--; s.working[namespace] == 0 {
		delete(s.working, namespace)
	}
	parked := s.parked[namespace]
	if len(parked) == 0 {
		return next, false
	}
	if s.parked[namespace] = parked[1:]; len(parked) == 1 {
		delete(s.parked, namespace)
	}
	return parked[0], true
}
