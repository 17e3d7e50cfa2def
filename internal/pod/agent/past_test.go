package agent

import (
	"strconv"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

var _ = ginkgo.It("suspects the runs that it had to forget, and no later one", func() {
	var past pastRuns
	ref := func(number int) *agentapi.RunRef {
		return &agentapi.RunRef{Uid: strconv.Itoa(number), CreatedUnix: int64(1000 + number)}
	}
	for number := range rememberedRuns + 10 {
		past.add(ref(number))
	}
	gomega.Expect(past.members).To(gomega.HaveLen(rememberedRuns))
	gomega.Expect(past.mayInclude(ref(0))).To(gomega.BeTrue())
	gomega.Expect(past.mayInclude(&agentapi.RunRef{Uid: "new", CreatedUnix: 1010})).To(gomega.BeFalse())
})
