package fairqueue_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/fairqueue"
)

func TestFairQueue(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "fairqueue")
}

var _ = It("lets namespaces take turns, each in its own order", func() {
	queue := fairqueue.New("", workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	for name := range strings.FieldsSeq("a1 a2 a3 a4 a1 b1 b2 c1") {
		queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: name[:1], Name: name}})
	}
	var order []string
	for queue.Len() > 0 {
		request, _ := queue.Get()
		order = append(order, request.Name)
	}
	Expect(order).To(Equal(strings.Fields("a1 b1 c1 a2 b2 a3 a4")))
})
