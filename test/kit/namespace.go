package kit

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// DeleteAndAwait deletes the namespace and returns when it is gone.
func (n *Namespace) DeleteAndAwait(timeout time.Duration) {
	GinkgoHelper()
	namespace := &corev1.Namespace{Name: n.Name}
	n.Remove(namespace)
	Eventually(func() error {
		_, err := Latest(n, namespace)()
		return err
	}).WithTimeout(timeout).WithPolling(Unhurried).Should(Satisfy(apierrors.IsNotFound), func() string { return namespace.Status.String() })
}
