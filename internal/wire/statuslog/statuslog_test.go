package statuslog_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// picture draws a log with a ? for each missing byte.
type picture struct{ strings.Builder }

func (p *picture) Data(_ streamapi.Stream, _ int64, data []byte) error {
	_, err := p.Write(data)
	return err
}

func (*picture) Masked(streamapi.Stream, int64) error { return nil }

func (p *picture) Gap(_ streamapi.Stream, _, length int64) error {
	_, err := p.WriteString(strings.Repeat("?", int(length)))
	return err
}

func finishedWith(output *v1alpha1.Output) *v1alpha1.CommandRun {
	return &v1alpha1.CommandRun{Status: v1alpha1.CommandRunStatus{
		Stdout: output, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionFinished, Status: metav1.ConditionTrue}},
	}}
}

var _ = DescribeTable("A status is a log, over every range",
	func(output *v1alpha1.Output, whole string) {
		run := finishedWith(output)
		for from := range len(whole) + 1 {
			request := streamapi.LogRequest{StdoutOffset: int64(from)}
			Expect(statuslog.Covers(run, request)).To(Equal(!strings.Contains(whole[from:], "?")), "from %d", from)
			for to := from; to <= len(whole); to++ {
				var drawn picture
				Expect(statuslog.ReplayUpTo(run, &streamapi.Cursor{LogRequest: request, Sink: &drawn}, streamapi.Stdout, int64(to))).To(Succeed())
				Expect(drawn.String()).To(Equal(whole[from:to]), "from %d to %d", from, to)
			}
		}
	},
	Entry("no output", nil, ""),
	Entry("whole", &v1alpha1.Output{Text: "hello\n", TotalBytes: 6}, "hello\n"),
	Entry("a marker that the command printed", &v1alpha1.Output{Text: "[... 3 bytes omitted ...]\n", TotalBytes: 26}, "[... 3 bytes omitted ...]\n"),
	Entry("head and tail", &v1alpha1.Output{Text: "ab\n[... 3 bytes omitted ...]\ncd", TotalBytes: 7, OmittedAt: 2, OmittedBytes: 3}, "ab???cd"),
	Entry("a head that ends its line", &v1alpha1.Output{Text: "a\n[... 3 bytes omitted ...]\n", TotalBytes: 5, OmittedAt: 2, OmittedBytes: 3}, "a\n???"),
	Entry("a tail", &v1alpha1.Output{Text: "[... 3 bytes omitted ...]\ncd", TotalBytes: 5, OmittedBytes: 3}, "???cd"),
	Entry("nothing kept", &v1alpha1.Output{TotalBytes: 3, OmittedBytes: 3}, "???"),
	Entry("raw bytes", &v1alpha1.Output{Text: "\uFFFD", Raw: []byte("\xff\x00"), TotalBytes: 4, OmittedAt: 1, OmittedBytes: 2}, "\xff??\x00"),
)

var _ = It("refuses a status whose counts exceed its text", func() {
	run := finishedWith(&v1alpha1.Output{TotalBytes: 6})
	Expect(statuslog.Replay(run, &streamapi.Cursor{Sink: &picture{}})).To(MatchError(ContainSubstring("do not fit")))
})
