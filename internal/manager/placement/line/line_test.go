package line_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/placement/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

func TestLine(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "line")
}

var _ = It("gives a free seat to the oldest, whoever asks first", func() {
	var woken []string
	lines := line.New(func(party objects.Ref) { woken = append(woken, party.Name) })
	host := objects.Ref{Role: runnerpod.RoleWorkspace}
	run := func(version string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Name: version, ResourceVersion: version}
	}
	leave := func(name string) {
		lines.Leave(objects.Ref{Role: runnerpod.RoleRun, Name: name})
	}
	take := func(version string) string {
		return lines.Take(host, runnerpod.RoleRun, run(version), func(seats line.Seats, _ string) string {
			if seats["pod"] > 0 {
				return ""
			}
			return "pod"
		})
	}

	lines.Hold(host, runnerpod.RoleRun, run("1"), "pod")
	Expect([]string{take("10"), take("9")}).To(HaveEach(""))
	leave("1")
	Expect(woken[len(woken)-1]).To(Equal("9"))
	Expect([]string{take("10"), take("9"), take("9"), take("10")}).To(Equal([]string{"", "pod", "pod", ""}))

	leave("9")
	leave("10")
	waiting, seats := lines.Demand(host)
	Expect(waiting + len(seats)).To(BeZero())
})
