package kit

import (
	"context"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// MetricsReader returns a new account that may read the manager's metrics.
func (n *Namespace) MetricsReader() *corev1.ServiceAccount {
	GinkgoHelper()
	reader := Add(n, &corev1.ServiceAccount{})
	binding := Add(n, &rbacv1.ClusterRoleBinding{
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "commandrun-metrics-reader"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: reader.Name}},
	})
	DeferCleanup(func() { n.Remove(binding) })
	return reader
}

// Bearer returns an Authorization header for the account.
func (n *Namespace) Bearer(account *corev1.ServiceAccount) string {
	GinkgoHelper()
	request := &authenticationv1.TokenRequest{}
	Expect(n.SubResource("token").Create(context.Background(), account, request)).To(Succeed())
	return "Authorization: Bearer " + request.Status.Token
}

// Metrics returns the leader's own metrics, as Prometheus would read them.
func (m Manager) Metrics() string {
	GinkgoHelper()
	leader, err := m.Leader()
	Expect(err).NotTo(HaveOccurred())
	ns := m.NewNamespace(v1alpha1.AllowClusterNetworkLabel + "=true")
	run := ns.Run(Spec{
		Image: Debian, Network: v1alpha1.NetworkCluster, Stdin: ns.Bearer(ns.MetricsReader()),
		Script: "curl --silent --insecure --header @- https://" + net.JoinHostPort(leader.Status.PodIP, "8443") + "/metrics | grep ^commandrun_",
	})
	Expect(run).To(HaveVerdict(v1alpha1.ReasonCompleted))
	return run.Status.Stdout.Text
}
