//go:build e2e

package lifecycle_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/test/kit"
)

// release is the installed release, with the values that it was found with.
type release struct {
	valuesFile string
}

// borrowRelease installs the release as it is now again after the test.
func borrowRelease() release {
	GinkgoHelper()
	found := release{filepath.Join(GinkgoT().TempDir(), "values.yaml")}
	Expect(os.WriteFile(found.valuesFile, []byte(helm("get", "values", kit.ReleaseName, "--output", "yaml")), 0o600)).To(Succeed())
	DeferCleanup(func() { found.install() })
	return found
}

// install upgrades or installs the release, and returns when it serves.
func (r release) install(flags ...string) {
	GinkgoHelper()
	helm(append([]string{
		"upgrade", "--install", kit.ReleaseName, kit.InRepository("charts/commandrun"), "--reset-values", "--force-conflicts", "--values", r.valuesFile,
	}, flags...)...)
	manager.AwaitReady()
	Eventually(kit.Program).WithArguments("kubectl", "get", "--raw", "/apis/streams.commandrun.dev/v1alpha1").WithPolling(kit.Unhurried).ShouldNot(BeEmpty())
}

func (release) uninstall() {
	GinkgoHelper()
	helm("uninstall", kit.ReleaseName)
	Eventually(manager.Replicas).WithPolling(kit.Unhurried).Should(BeEmpty())
}

func helm(args ...string) string {
	GinkgoHelper()
	output, err := kit.Program("helm", append(args, "--namespace", manager.Name)...)
	Expect(err).NotTo(HaveOccurred())
	return output
}
