package fairqueue_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/fairqueue"
)

func TestFairQueue(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "fairqueue")
}

var _ = It("lets namespaces take turns, each in its own order", func() {
	queue := fairqueue.New("", 4, workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	for name := range strings.FieldsSeq("a1 a2 a3 a4 a1 b1 b2 c1") {
		queue.Add(reconcile.Request{Namespace: name[:1], Name: name})
	}
	var order []string
	for queue.Len() > 0 {
		request, _ := queue.Get()
		order = append(order, request.Name)
	}
	Expect(order).To(Equal(strings.Fields("a1 b1 c1 a2 b2 a3 a4")))
})

var _ = It("gives a namespace no more than its share of the workers", func() {
	queue := fairqueue.New("", 2, workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	named := func(name string) reconcile.Request {
		return reconcile.Request{Namespace: name[:1], Name: name}
	}
	begun := make(chan string, 10)
	go func() {
		for request, shutDown := queue.Get(); !shutDown; request, shutDown = queue.Get() {
			begun <- request.Name
		}
	}()
	for name := range strings.FieldsSeq("a1 a2 a3 a4") {
		queue.Add(named(name))
	}
	Eventually(begun).Should(HaveLen(2))
	queue.Add(named("b1"))
	Eventually(begun).Should(HaveLen(3))
	Consistently(begun).Should(HaveLen(3))
	queue.Done(named("a1"))
	Eventually(begun).Should(HaveLen(4))
	Expect([]string{<-begun, <-begun, <-begun, <-begun}).To(Equal(strings.Fields("a1 a2 b1 a3")))
})
