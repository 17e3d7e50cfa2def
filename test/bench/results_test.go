package main

import (
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

func TestBench(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Benchmark arithmetic")
}

func measured(values ...float64) series { return series{unit: seconds, values: values} }

var _ = Describe("a series", func() {
	It("has a median and a p99 in any order", func() {
		var falling []float64
		for value := 200.0; value > 0; value-- {
			falling = append(falling, value)
		}
		Expect(measured(falling...).median()).To(Equal(100.5))
		Expect(measured(falling...).p99()).To(Equal(198.0))
		Expect(measured(9, 1, 2).median()).To(Equal(2.0))
		Expect(measured(9, 1, 2).p99()).To(Equal(9.0))
	})
})

var _ = DescribeTable("a target, against a baseline of one second",
	func(goal target, meets, misses series) {
		Expect(missedTargets([]comparison{{"work", goal, []series{meets, measured(1)}}})).To(Succeed())
		Expect(missedTargets([]comparison{{"work", goal, []series{misses, measured(1)}}})).To(MatchError(ContainSubstring(goal.text)))
	},
	Entry("faster by a factor", fasterBy(2.5), measured(0.39), measured(0.41)),
	Entry("within a factor", within(1.5), measured(1.49), measured(1.51)),
	Entry("adding a time", addsUnder(50*time.Millisecond), measured(1.049), measured(1.051)),
	Entry("under a limit, at the p99", under(2, seconds), measured(1, 1, 1.9), measured(1, 1, 2.1)),
)

var _ = Describe("a repeated stream", func() {
	DescribeTable("accepts only its own bytes",
		func(written string, right bool) {
			stream := &repeated{text: "abc", times: 3}
			_, err := io.CopyBuffer(stream, io.LimitReader(strings.NewReader(written), 100), make([]byte, 4))
			Expect(err == nil && stream.expectAllWritten() == nil).To(Equal(right))
		},
		Entry("whole", "abcabcabc", true),
		Entry("short", "abcabc", false),
		Entry("long", "abcabcabcabc", false),
		Entry("changed", "abcabcaXc", false),
	)

	It("accepts only its own head, tail and count", func() {
		stream := &repeated{text: "abc", times: 3}
		Expect(stream.expectKept(&v1alpha1.Output{Text: "ab…bc", TotalBytes: 9, OmittedBytes: 5, OmittedAt: 2})).To(Succeed())
		Expect(stream.expectKept(&v1alpha1.Output{Text: "ab…ab", TotalBytes: 9, OmittedBytes: 5, OmittedAt: 2})).NotTo(Succeed())
		Expect(stream.expectKept(&v1alpha1.Output{Text: "ab…bc", TotalBytes: 8, OmittedBytes: 4, OmittedAt: 2})).NotTo(Succeed())
		Expect(stream.expectKept(&v1alpha1.Output{TotalBytes: 9, OmittedBytes: 9})).NotTo(Succeed())
	})
})
