//go:build e2e

package agents_test

import (
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("The Python package, with only the documented Role", func() {
	var ns *kit.Namespace
	BeforeEach(func() {
		ns = cluster.NewNamespace(v1alpha1.AllowRootLabel + "=true")
		GinkgoT().Setenv("ADMIN_KUBECONFIG", os.Getenv("KUBECONFIG"))
		GinkgoT().Setenv("TEST_IMAGE", image)
	})
	leftovers := func() (string, error) {
		return kit.Program("kubectl", "--kubeconfig", os.Getenv("ADMIN_KUBECONFIG"), "--namespace", ns.Name,
			"get", "commandrun-all,pods,persistentvolumeclaims", "--output", "name")
	}

	DescribeTable("passes, and leaves nothing behind",
		func(venv, file string, args ...string) {
			GinkgoT().Setenv("KUBECONFIG", ns.AgentPlatform())
			kit.Pytest(venv, "test/e2e/agents/testdata/"+file, args...)
			Eventually(leftovers).WithPolling(kit.Unhurried).Should(BeEmpty())
		},
		Entry("Inspect's self check", Label("self-check"), "venv-suites", "test_inspect_self_check.py"),
		Entry("an Inspect task with 30 samples at once", Label("task"), "venv-suites", "test_inspect_task.py"),
		Entry("the sandbox suite of langchain-tests", Label("deepagents"), "venv-relative-glob", "test_deepagents.py"),
		Entry("that suite with the newest deepagents, whose protocol contradicts its tests of glob", Label("deepagents"), "venv-suites", "test_deepagents.py", "-k", "not test_glob"),
		Entry("its own tests for a real cluster", Label("package"), "venv-suites", "test_package.py"),
	)

	It("installs from a git URL, and runs the example", Label("install"), func() {
		GinkgoT().Setenv("KUBECONFIG", ns.AgentPlatform())
		venv := GinkgoT().TempDir()
		Expect(kit.Program(kit.InRepository("bin/tools/venv-suites/bin/python"), "-m", "venv", venv)).To(BeEmpty())
		Expect(kit.Program(filepath.Join(venv, "bin/pip"), "install", "git+file://"+kit.InRepository("")+"#subdirectory=sdk/python")).Error().NotTo(HaveOccurred())
		example := exec.Command(filepath.Join(venv, "bin/python"), kit.InRepository("examples/python/run.py"), ns.Name, image)
		example.Dir = venv
		Expect(example.CombinedOutput()).To(BeEquivalentTo("Completed 0 42\n"))
		Eventually(ns.Workspaces).Should(BeEmpty())
	})
})
