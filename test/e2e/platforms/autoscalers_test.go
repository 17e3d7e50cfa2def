//go:build e2e

package platforms_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("an autoscaler or a drain", func() {
	const (
		doNotDisrupt = "karpenter.sh/do-not-disrupt"
		safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
		gated        = "until [ -e gate ]; do sleep 0.2; done; echo done"
	)
	var (
		ns        *kit.Namespace
		pool      *v1alpha1.CommandPool
		protected = HaveField("Annotations", And(HaveKeyWithValue(doNotDisrupt, "true"), HaveKeyWithValue(safeToEvict, "false")))
		free      = HaveField("Annotations", And(Not(HaveKey(doNotDisrupt)), HaveKeyWithValue(safeToEvict, "true")))
	)
	BeforeEach(func() {
		ns = cluster.NewNamespace()
		pool = ns.Pool(v1alpha1.CommandPoolSpec{Runner: busybox})
	})

	It("is told to leave every pod that is in use, and no other", func() {
		ns.Start(kit.Spec{Runner: busybox, Script: gated})
		ns.Start(kit.On(pool, gated))
		ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox})
		ns.Workspace(v1alpha1.CommandWorkspaceSpec{PoolName: v1alpha1.ObjectName(pool.Name)})
		Eventually(ns.Pods).Should(ConsistOf(protected, protected, protected, protected, free))
	})

	It("takes an unused pod without force", func() {
		pods, err := ns.Pods()
		Expect(pods, err).To(HaveLen(1))
		node := pods[0].Spec.NodeName
		uncordon := func() { Expect(kit.Program("kubectl", "uncordon", node)).NotTo(BeEmpty()) }
		DeferCleanup(uncordon)
		Expect(kit.Program("kubectl", "drain", node, "--delete-emptydir-data", "--pod-selector", pool.Status.Selector)).To(ContainSubstring(pods[0].Name + " evicted"))
		uncordon()
		Expect(ns.Run(kit.On(pool, "echo ran"))).To(kit.Print("ran\n"))
	})

	DescribeTable("needs an owner, whose deletion still spares a running command",
		func(propagation metav1.DeletionPropagation) {
			run := ns.Start(kit.On(pool, gated))
			Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
			ns.Remove(pool, client.PropagationPolicy(propagation))
			By("waiting for the garbage collector")
			Eventually(ns.Pods).Should(ConsistOf(And(
				HaveField("Name", run.Status.PodName), HaveField("OwnerReferences", ConsistOf(HaveField("Kind", "Namespace"))), HaveField("Status.Phase", corev1.PodRunning))))
			Expect(kit.Program("kubectl", "exec", "--namespace", ns.Name, run.Status.PodName, "--", "touch", "/workspace/gate")).To(BeEmpty())
			Expect(ns.Await(run)).To(kit.Print("done\n"))
		},
		Entry(nil, metav1.DeletePropagationBackground), Entry(nil, metav1.DeletePropagationForeground),
	)
})
