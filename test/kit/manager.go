package kit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReleaseName is that of the test cluster's release, and of its Deployment and its lease.
const ReleaseName = "commandrun"

// Manager is the installed manager, in its namespace.
type Manager struct {
	*Namespace
}

// Manager returns the manager that hack/cluster.sh has installed.
func (c *Cluster) Manager() Manager {
	return Manager{&Namespace{Cluster: c, Name: "commandrun-system"}}
}

// Replicas lists the manager's pods, including those that are leaving.
func (m Manager) Replicas() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := m.List(context.Background(), &pods, client.InNamespace(m.Name), client.MatchingLabels{"app.kubernetes.io/name": "commandrun"})
	return pods.Items, err
}

// Leader returns the pod that holds the lease.
func (m Manager) Leader() (corev1.Pod, error) {
	lease, err := Latest(m.Namespace, &coordinationv1.Lease{ObjectMeta: m.named()})()
	if err != nil {
		return corev1.Pod{}, err
	}
	name, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	pod, err := Latest(m.Namespace, m.Pod(name))()
	return *pod, err
}

// AwaitReady returns the replicas when they are all current and ready, and one of them holds the lease.
func (m Manager) AwaitReady() (replicas []corev1.Pod) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		deployment, err := Latest(m.Namespace, m.deployment())()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(deployment.Status.ObservedGeneration).To(Equal(deployment.Generation))
		g.Expect(deployment.Status.UpdatedReplicas).To(Equal(*deployment.Spec.Replicas))
		replicas, err = m.Replicas()
		g.Expect(replicas, err).To(HaveLen(int(*deployment.Spec.Replicas)))
		for _, pod := range replicas {
			g.Expect(isServing(pod)).To(BeTrue(), "the pod %s is not ready", pod.Name)
		}
		g.Expect(m.Leader()).Error().NotTo(HaveOccurred())
	}).WithPolling(Unhurried).Should(Succeed())
	return replicas
}

// Unhurried is the polling interval of a wait that takes seconds, which should leave the node its CPU.
const Unhurried = 250 * time.Millisecond

func isServing(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// WhileStopped stops every replica, calls do, and has the replicas start again without waiting for them.
func (m Manager) WhileStopped(do func()) {
	GinkgoHelper()
	deployment := m.deployment()
	Eventually(Latest(m.Namespace, deployment)).ShouldNot(BeNil())
	defer m.scale(*deployment.Spec.Replicas)
	m.scale(0)
	Eventually(m.Replicas).WithPolling(Unhurried).Should(BeEmpty())
	do()
}

func (m Manager) scale(replicas int32) {
	GinkgoHelper()
	Eventually(m.Change).WithArguments(m.deployment(), fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas)).Should(Succeed())
}

func (m Manager) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: m.named()}
}

func (m Manager) named() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Name, Name: ReleaseName}
}
