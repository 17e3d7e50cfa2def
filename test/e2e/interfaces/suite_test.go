//go:build e2e

// Package interfaces_test uses the plugin, the MCP server, the Go client and the streams API on a real node.
package interfaces_test

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var (
	cluster *kit.Cluster
	ns      *kit.Namespace
	// workspace is shared by the specs, which each keep to files of their own.
	workspace string
)

func TestInterfaces(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Interfaces")
}

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
	cluster.Manager().AwaitReady()
	ns = cluster.NewNamespace(kit.Restricted)
	workspace = ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(kit.Debian)}).Name
	awaitStreams()
})

// awaitStreams outlasts what earlier specs did to the managers: the API server notices late.
func awaitStreams() {
	GinkgoHelper()
	Eventually(kit.Program).WithArguments("kubectl-cmdrun", "--namespace", ns.Name, "cp", workspace+":/etc/hostname", "-").
		WithPolling(kit.Unhurried).ShouldNot(BeEmpty())
}

func plugin(arguments ...string) *exec.Cmd {
	return exec.Command("kubectl", slices.Concat([]string{"cmdrun", "--namespace", ns.Name}, arguments)...)
}

func script(lines string, flags ...string) *exec.Cmd {
	return plugin(slices.Concat([]string{"run", "--workspace", workspace, "--timeout", "5m", "--shell", lines}, flags)...)
}

func start(command *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(command, nil, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill() })
	return session
}

// finish returns the stdout of a program, which must exit with that code.
func finish(command *exec.Cmd, code int) string {
	GinkgoHelper()
	session := start(command)
	Eventually(session).Should(gexec.Exit(code))
	return string(session.Out.Contents())
}

// digest keeps megabytes out of a failure's message.
func digest(text string) string {
	return fmt.Sprintf("%d bytes, %x", len(text), sha256.Sum256([]byte(text)))
}

func lines(from, to int) string {
	var text []byte
	for number := from; number <= to; number++ {
		text = fmt.Appendln(text, number)
	}
	return string(text)
}
