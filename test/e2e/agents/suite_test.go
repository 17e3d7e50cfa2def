//go:build e2e

// Package agents_test uses the Python package, its adapters and the MCP server on a real node, as agent platforms do.
package agents_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/test/kit"
)

// image has what the outside suites expect.
const image = "suites:12"

var cluster *kit.Cluster

func TestAgents(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Agents")
}

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
	cluster.Manager().AwaitReady()
	Expect(kit.Program(kit.InRepository("hack/cluster.sh"), "debian", strings.TrimSuffix(image, ":12"),
		"adduser", "procps", "python3", "python-is-python3")).Error().NotTo(HaveOccurred())
})
