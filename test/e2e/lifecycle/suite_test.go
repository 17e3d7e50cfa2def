//go:build e2e

// Package lifecycle_test changes the installed release, and tests what each kind of caller may do.
package lifecycle_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var (
	cluster *kit.Cluster
	manager kit.Manager
	busybox = v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(kit.Busybox)}
)

func TestLifecycle(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Lifecycle")
}

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
	manager = cluster.Manager()
	manager.AwaitReady()
})

// gated returns a run that has started in a workspace, and that prints "done" once release is called.
func gated(ns *kit.Namespace, workspace *v1alpha1.CommandWorkspace) (run *v1alpha1.CommandRun, release func()) {
	GinkgoHelper()
	spec := kit.In(workspace, "echo started >>starts; until [ -e gate ]; do sleep 0.2; done; echo done")
	spec.TimeoutSeconds = 600
	run = ns.Start(spec)
	Expect(ns.Run(kit.In(workspace, "until [ -s starts ]; do sleep 0.1; done"))).To(kit.Print(""))
	return run, func() { openGate(ns, workspace.Status.PodName) }
}

// openGate needs no manager.
func openGate(ns *kit.Namespace, pod string) {
	GinkgoHelper()
	Expect(kit.Program("kubectl", "exec", "--namespace", ns.Name, pod, "--", "touch", "/workspace/gate")).To(BeEmpty())
}
