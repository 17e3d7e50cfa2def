package limits

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestEitherCgroupVersionGivesItsCPUTime(t *testing.T) {
	for name, content := range map[string]string{"cpu.stat": "usage_usec 1500\nuser_usec 900\n", "cpuacct/cpuacct.usage": "1500000\n"} {
		g, root := NewWithT(t), t.TempDir()
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(root, name), []byte(content), 0o600)).To(Succeed())
		g.Expect(Cgroup(root).cpuUsed()).To(Equal(1500*time.Microsecond), name)
	}
}

func TestSmallWorkAddsUp(t *testing.T) {
	g, seen := NewWithT(t), work{}
	g.Expect(seen.advance(work{0, true})).To(BeTrue())
	g.Expect(seen.advance(work{notableWork / 2, true})).To(BeFalse())
	g.Expect(seen.advance(work{notableWork, true})).To(BeTrue())
}

func TestTheGuardNeverRestsWithoutCPUAccounts(t *testing.T) {
	g, seen, unknown := NewWithT(t), work{}, workIn(Cgroup(t.TempDir()))
	g.Expect(seen.advance(unknown)).To(BeTrue())
	g.Expect(seen.advance(unknown)).To(BeTrue())
}
