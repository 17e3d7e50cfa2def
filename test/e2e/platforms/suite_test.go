//go:build e2e

// Package platforms_test meets what other people's clusters do: their networks, admission rules,
// autoscalers and kubelets.
package platforms_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/test/kit"
)

var (
	cluster *kit.Cluster
	manager kit.Manager
	busybox = kit.Image(kit.Busybox)
)

func TestPlatforms(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Platforms")
}

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
	manager = cluster.Manager()
	manager.AwaitReady()
})

func doctor() (string, error) {
	return kit.Program("kubectl", "cmdrun", "doctor")
}

// onNode runs a command in the node's network, and another that undoes it after the test.
func onNode(command, undo string) {
	GinkgoHelper()
	Expect(kit.InClusterNetwork(strings.Fields(command)...)).To(BeEmpty())
	DeferCleanup(func() { _, _ = kit.InClusterNetwork(strings.Fields(undo)...) })
}
