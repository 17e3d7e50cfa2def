//go:build e2e

package lifecycle_test

import (
	"io"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = It("upgrades from the last release with a run in flight, a live workspace on its old agent and a suspended one", func(ctx SpecContext) {
	last := kit.InRepository("dist/last-release")
	Expect(kit.Program(kit.InRepository("hack/cluster.sh"), "load", last+"/dist/image.tar")).Error().NotTo(HaveOccurred(), "hack/release.sh builds it")
	current := manager.BorrowRelease()
	current.Uninstall()
	Eventually(kit.Program).WithArguments("kubectl", "get", "apiservices", "-o", "name").ShouldNot(ContainSubstring("streams.commandrun.dev"))
	Expect(kit.Program("kubectl", "delete", "configmap", "--namespace", manager.Name, "--ignore-not-found", enforcement.RecordName)).Error().NotTo(HaveOccurred())
	manager.Helm("install", kit.ReleaseName, last+"/charts/commandrun", "--force-conflicts", "--set", "image.tag=last-release", "--wait")
	manager.AwaitReady()

	By("storing work with the last release")
	ns := cluster.NewNamespace()
	const version = podlayout.AgentBinary + " --version"
	live, closed := ns.Workspace(busybox), ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: kit.Busybox, Network: v1alpha1.NetworkNone})
	result := ns.Run(kit.In(live, "sleep 600 & echo $! >server; "+version))
	Expect(result).To(kit.Print("last-release\n"))
	suspended := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox.Runner, Storage: &v1alpha1.Storage{Size: resource.MustParse("10Mi")}})
	Expect(ns.Run(kit.In(suspended, "echo work >file; echo home >~/file"))).To(kit.Print(""))
	Expect(ns.Change(suspended, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
	Eventually(kit.Latest(ns, suspended)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonSuspended))
	pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: busybox.Runner})
	inWorkspace, release := gated(ns, live)
	const waiting = "until [ -e gate ]; do sleep 0.2; done; echo done"
	inPods := []*v1alpha1.CommandRun{
		ns.Start(kit.Spec{Runner: busybox.Runner, TimeoutSeconds: 600, Script: waiting}),
		ns.Start(kit.Spec{PoolName: v1alpha1.ObjectName(pool.Name), TimeoutSeconds: 600, Script: waiting}),
	}
	for _, run := range inPods {
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
	}

	By("upgrading")
	current.Install()

	release()
	for _, run := range inPods {
		openGate(ns, run.Status.PodName)
	}
	for _, run := range append(inPods, inWorkspace) {
		Expect(ns.Await(run)).To(kit.Print("done\n"))
	}
	result.Status.Verdict = v1alpha1.ReasonCompleted
	Eventually(kit.Latest(ns, result.DeepCopy())).Should(HaveField("Status", result.Status))
	Expect(ns.Run(kit.In(live, "kill -0 $(cat server) && cat starts && "+version))).To(kit.Print("started\nlast-release\n"))
	Expect(ns.Run(kit.In(closed, version))).To(kit.Print("last-release\n"))
	Expect(ns.Run(kit.In(suspended, "cat file ~/file; "+version))).To(kit.Print("work\nhome\ndev\n"))
	Expect(ns.Run(kit.In(suspended, "find /workspace ~ -maxdepth 0 -perm -2"))).To(kit.Print(""))
	asAnother := kit.In(live, "id")
	asAnother.RunAs = "1"
	Expect(ns.Run(asAnother)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "earlier release"))
	Expect(ns.Run(kit.On(pool, version))).To(kit.Print("dev\n"))
	Expect(kit.Latest(ns, ns.Pod(live.Status.PodName))()).To(HaveField("Annotations", HaveKeyWithValue("karpenter.sh/do-not-disrupt", "true")))

	By("using the old agent from the new client, and the new manager from the old plugin")
	runs, err := commandrun.New(cluster.Config, ns.Name)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(runs.Close)
	Expect(runs.Files(live.Name).ListPage(ctx, ".", 1, 1)).To(And(HaveField("Total", 3), HaveField("Entries", ConsistOf(HaveField("Name", "server")))))
	Expect(runs.Run(ctx, kit.In(live, "cat"), commandrun.WithInput(strings.NewReader("stored")), commandrun.WithOutput(io.Discard, nil))).
		To(And(kit.Print("stored"), HaveField("Spec.Stdin", "stored")))
	streamed := kit.In(live, "cat")
	streamed.Input = v1alpha1.InputStream
	Expect(ns.Run(streamed)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "earlier release"))
	Expect(kit.Program(last+"/bin/kubectl-cmdrun", "run", "--namespace", ns.Name, "--workspace", live.Name, "--", "seq", "100000")).To(HaveLen(588895))
})
