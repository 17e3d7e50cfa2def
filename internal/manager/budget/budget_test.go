package budget_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/manager/budget"
)

func TestBudget(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "budget")
}

var _ = It("bounds each namespace and all together, and leaves every one something", func() {
	shared := budget.New("test", budget.Limits{Guaranteed: 2, PerNamespace: 10, Total: 15})
	fill := func(namespace string) (taken int) {
		for shared.Take(namespace, 1) {
			taken++
		}
		return taken
	}
	Expect([]int{fill("a"), fill("b"), fill("c")}).To(Equal([]int{10, 5, 2}))
	shared.Add("a", -10)
	Expect(fill("b")).To(Equal(5))
})

var _ = It("lets a namespace spend its own rate, and small amounts whatever others have spent", func() {
	requests := budget.NewRate("test", 0.001, 100)
	for _, namespace := range []string{"a", "b", "c", "d"} {
		Expect([]bool{requests.Spend(namespace, 100), requests.Spend(namespace, 1)}).To(Equal([]bool{true, false}))
	}
	Expect([]bool{requests.Spend("e", 100), requests.Spend("e", 1)}).To(Equal([]bool{false, true}))
})

var _ = Describe("stored output", func() {
	const mebibyte = 1 << 20
	var output *budget.Output
	BeforeEach(func() { output = budget.NewOutput(512 * mebibyte) })

	DescribeTable("is denied to those that hold the most",
		func(held map[string]int64, want string) {
			denied := ""
			for namespace, size := range held {
				output.Stored(namespace, size*mebibyte)
			}
			for _, namespace := range []string{"a", "b", "c"} {
				if output.Denial(namespace) != "" {
					denied += namespace
				}
			}
			Expect(denied).To(Equal(want))
		},
		Entry("not below the limit", map[string]int64{"a": 511}, ""),
		Entry("from the limit on", map[string]int64{"a": 512}, "a"),
		Entry("and not to one that holds less", map[string]int64{"a": 500, "b": 100}, "a"),
		Entry("unless that would go on without end", map[string]int64{"a": 600, "b": 200}, "ab"),
	)

	It("is allowed again once results are deleted, but not to one that churns them", func() {
		churn := func() {
			output.Stored("a", 300*mebibyte)
			output.Deleted("a", 300*mebibyte)
		}
		output.Stored("a", 300*mebibyte)
		churn()
		Expect(output.Denial("a")).To(BeEmpty())
		churn()
		Expect(output.Denial("a")).To(ContainSubstring("etcd still holds"))
	})
})
