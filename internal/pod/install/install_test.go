package install_test

import (
	"os"
	"syscall"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "install")
}

var _ = Describe("an installed pod", func() {
	var root install.Root
	BeforeEach(func() {
		root = install.Root(GinkgoT().TempDir())
		for _, mount := range []string{podlayout.StateDir, podlayout.AgentDir, "/dev"} {
			Expect(os.MkdirAll(root.Path(mount), 0o700)).To(Succeed())
		}
		Expect(root.Install()).To(Succeed())
	})

	It("keeps its key, and is not fresh again, when its sandbox is rebuilt", func() {
		key, err := root.Key()
		Expect(err).NotTo(HaveOccurred())
		Expect(root.ConsumeFreshness()).To(BeTrue())
		Expect(root.Install()).To(Succeed())
		Expect(os.ReadFile(root.Path(podlayout.TerminationMessage))).To(BeEquivalentTo(key.Public))
		Expect(root.ConsumeFreshness()).To(BeFalse())
	})

	It("cannot be made fresh by a command", func() {
		token := root.Path(podlayout.StateDir + "/fresh")
		Expect(token).To(BeARegularFile())
		Expect(root.ConsumeFreshness()).To(BeTrue())
		Expect(os.WriteFile(token, []byte("guess"), 0o600)).To(Succeed())
		Expect(root.ConsumeFreshness()).To(BeFalse())
		Expect(syscall.Mkfifo(token, 0o600)).To(Succeed())
		Expect(root.ConsumeFreshness()).To(BeFalse())
	})
})
