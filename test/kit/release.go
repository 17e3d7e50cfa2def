package kit

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Release is the installed release, with the values that it was found with.
type Release struct {
	manager    Manager
	valuesFile string
}

// BorrowRelease installs the release as it is now again after the test.
func (m Manager) BorrowRelease() Release {
	GinkgoHelper()
	found := Release{m, filepath.Join(GinkgoT().TempDir(), "values.yaml")}
	Expect(os.WriteFile(found.valuesFile, []byte(m.Helm("get", "values", ReleaseName, "--output", "yaml")), 0o600)).To(Succeed())
	DeferCleanup(func() { found.Install() })
	return found
}

// Install upgrades or installs the release, and returns when it serves.
func (r Release) Install(flags ...string) {
	GinkgoHelper()
	r.manager.Helm(append([]string{
		"upgrade", "--install", ReleaseName, InRepository("charts/commandrun"), "--reset-values", "--force-conflicts", "--values", r.valuesFile,
	}, flags...)...)
	r.manager.AwaitReady()
	Eventually(Program).WithArguments("kubectl", "get", "--raw", "/apis/streams.commandrun.dev/v1alpha1").WithPolling(Unhurried).ShouldNot(BeEmpty())
}

// Uninstall returns when the replicas are gone.
func (r Release) Uninstall() {
	GinkgoHelper()
	r.manager.Helm("uninstall", ReleaseName)
	Eventually(r.manager.Replicas).WithPolling(Unhurried).Should(BeEmpty())
}

// Helm runs helm in the manager's namespace, where it must succeed.
func (m Manager) Helm(args ...string) string {
	GinkgoHelper()
	output, err := Program("helm", append(args, "--namespace", m.Name)...)
	Expect(err).NotTo(HaveOccurred())
	return output
}
