//go:build e2e

package platforms_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("what the kubelet says only in events", func() {
	var ns *kit.Namespace
	BeforeEach(func() { ns = cluster.NewNamespace() })

	DescribeTable("explains a pod that is stuck on",
		func(podSpec string, cause ...string) {
			runner := ns.Template(podSpec)
			pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: runner}})
			workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: v1alpha1.CommandWorkspaceSpec{Runner: runner}})
			for _, run := range []*v1alpha1.CommandRun{ns.Start(kit.Spec{Runner: runner, Script: "true"}), ns.Start(kit.On(pool, "true")), ns.Start(kit.In(workspace, "true"))} {
				Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, cause...))
			}
		},
		Entry("a mount", `{volumes: [{name: v, secret: {secretName: absent}}], containers: [{name: a, image: "busybox:1.35", volumeMounts: [{name: v, mountPath: /v}]}]}`,
			"FailedMount", `secret "absent" not found`),
		Entry("its sandbox", `{securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: nonsense}]}, containers: [{name: a, image: "busybox:1.35"}]}`,
			"FailedCreatePodSandBox", "ip_local_port_range"),
	)

	It("ends a command with its output when the kubelet evicts its pod, and gives the workspace another", func() {
		runner := ns.Template(`{volumes: [{name: small, emptyDir: {sizeLimit: 1Mi}}], containers: [{name: a, image: "busybox:1.35", volumeMounts: [{name: small, mountPath: /small}]}]}`)
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: runner, Storage: &v1alpha1.Storage{Size: resource.MustParse("10Mi")}})
		spec := kit.In(workspace, `trap 'echo saved | tee file; exit' TERM; head -c 2000000 /dev/zero >/small/file; sleep 600 & wait`)
		spec.TimeoutSeconds = 600
		run := ns.Start(spec)
		// The kubelet measures volumes about once a minute.
		Eventually(kit.Latest(ns, run)).WithTimeout(4 * time.Minute).WithPolling(kit.Unhurried).Should(HaveField("Finished()", true))
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonLost, "Evicted", "exceeds the limit"), HaveField("Status.Stdout.Text", "saved\n")))
		Expect(ns.Run(kit.In(workspace, "cat file"))).To(kit.Print("saved\n"))
	})
})

var _ = It("keeps a workspace whose container the kubelet restarts with another image", func() {
	ns := cluster.NewNamespace()
	workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(kit.Busybox)})
	Expect(ns.Run(kit.In(workspace, "echo kept >file"))).To(kit.Print(""))
	pod := ns.Pod(workspace.Status.PodName)
	Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.Phase", corev1.PodRunning))
	Expect(kit.Program("kubectl", "set", "image", "--namespace", ns.Name, "pod/"+pod.Name, "command="+kit.Debian)).Error().NotTo(HaveOccurred())
	Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.ContainerStatuses", ContainElement(HaveField("RestartCount", int32(1)))))
	Expect(ns.Run(kit.In(workspace, "kill 1; sleep 1; cat file; command -v git"))).To(kit.Print("kept\n/usr/bin/git\n"))
})
