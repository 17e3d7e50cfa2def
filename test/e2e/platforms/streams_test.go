//go:build e2e

package platforms_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = It("lets namespaces be deleted while the API server cannot reach the managers, and then serves streams again", func() {
	ns := cluster.NewNamespace()
	workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox})
	const rule = " POSTROUTING --table mangle --protocol tcp --dport 9443 --jump DROP"
	onNode("iptables --insert"+rule, "iptables --delete"+rule)
	Eventually(kit.Program).WithArguments("kubectl", "get", "apiservice", "v1alpha1.streams.commandrun.dev").
		WithPolling(time.Second).Should(ContainSubstring("FailedDiscoveryCheck"))

	leaving := cluster.NewNamespace()
	leaving.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox})
	leaving.DeleteAndAwait(3 * time.Minute)
	Eventually(doctor).WithPolling(time.Second).Should(MatchRegexp(`limited +streams +withdrawn`))
	Expect(manager.Metrics()).To(ContainSubstring("commandrun_streams_withdrawn 1\n"))
	Expect(kit.Program("kubectl", "cmdrun", "run", "--namespace", ns.Name, "--workspace", workspace.Name, "--", "echo", "ran")).To(Equal("ran\n"))

	Expect(kit.InClusterNetwork(strings.Fields("iptables --delete" + rule)...)).To(BeEmpty())
	Eventually(kit.Program).WithArguments("kubectl", "cmdrun", "cp", "--namespace", ns.Name, workspace.Name+":/etc/passwd", "-").
		WithPolling(time.Second).Should(ContainSubstring("commandrun"))
})
