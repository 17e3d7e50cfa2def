package limits

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestLimits(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "limits")
}

var _ = Describe("the commands' work", func() {
	DescribeTable("is read from a cgroup",
		func(name, content string) {
			root := GinkgoT().TempDir()
			Expect(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700)).To(Succeed())
			Expect(os.WriteFile(filepath.Join(root, name), []byte(content), 0o600)).To(Succeed())
			Expect(Cgroup(root).cpuUsed()).To(Equal(1500 * time.Microsecond))
		},
		Entry("of version 1", "cpuacct/cpuacct.usage", "1500000\n"),
		Entry("of version 2", "cpu.stat", "usage_usec 1500\nuser_usec 900\n"),
	)

	It("adds up until it is notable", func() {
		var seen work
		Expect(seen.advance(work{0, true})).To(BeTrue())
		Expect(seen.advance(work{notableWork / 2, true})).To(BeFalse())
		Expect(seen.advance(work{notableWork, true})).To(BeTrue())
	})

	It("never seems to rest where the kernel keeps no account", func() {
		seen, unknown := work{}, workIn(Cgroup(GinkgoT().TempDir()))
		Expect(seen.advance(unknown)).To(BeTrue())
		Expect(seen.advance(unknown)).To(BeTrue())
	})
})
