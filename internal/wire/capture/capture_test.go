package capture_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/internal/wire/capture"
)

func TestCapture(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "capture")
}

func keep(limit capture.Limit, secrets *capture.Secrets, chunks ...[]byte) capture.Excerpt {
	buffer := capture.NewBuffer(limit)
	masker := capture.Masker{Emit: buffer.Append}
	for _, chunk := range chunks {
		masker.Append(secrets, chunk)
	}
	masker.Flush(secrets)
	return buffer.Excerpt()
}

var _ = DescribeTable("rendering",
	func(input string, limit capture.Limit, want capture.Rendering) {
		Expect(keep(limit, nil, []byte(input)).Render()).To(Equal(want))
	},
	Entry("nothing", "", capture.Limit{Head: 2, Tail: 2}, capture.Rendering{}),
	Entry("exactly the cap", "abcd", capture.Limit{Head: 2, Tail: 2}, capture.Rendering{Text: "abcd"}),
	Entry("a character across head and tail", "a€", capture.Limit{Head: 2, Tail: 2}, capture.Rendering{Text: "a€"}),
	Entry("one byte more", "abcde", capture.Limit{Head: 2, Tail: 2},
		capture.Rendering{Text: "ab\n[... 1 bytes omitted ...]\nde", Omitted: 1, OmittedAt: 2}),
	Entry("a head that ends a line", "a\nbc", capture.Limit{Head: 2},
		capture.Rendering{Text: "a\n[... 2 bytes omitted ...]\n", Omitted: 2, OmittedAt: 2}),
	Entry("no cap at all", "abc", capture.Limit{}, capture.Rendering{Text: "[... 3 bytes omitted ...]\n", Omitted: 3}),
	Entry("cuts inside characters", "€€€€", capture.Limit{Head: 5, Tail: 5},
		capture.Rendering{Text: "€\n[... 6 bytes omitted ...]\n€", Omitted: 6, OmittedAt: 3}),
	Entry("invalid UTF-8", "a\xffb", capture.Limit{Head: 9}, capture.Rendering{Text: "a\uFFFDb", Raw: []byte("a\xffb")}),
	Entry("what YAML refuses", "\x00\x7f\u0085\uFFFE", capture.Limit{Head: 9},
		capture.Rendering{Text: "\uFFFD\uFFFD\uFFFD\uFFFD", Raw: []byte("\x00\x7f\u0085\uFFFE")}),
	Entry("a real U+FFFD", "\uFFFD", capture.Limit{Head: 9}, capture.Rendering{Text: "\uFFFD"}),
)

var _ = DescribeTable("masking",
	func(values []string, input, want string) {
		Expect(capture.NewSecrets(values).Mask(input)).To(Equal(want))
	},
	Entry("six bytes", []string{"secret"}, "a secret.", "a ***."),
	Entry("not five", []string{"short"}, "short", "short"),
	Entry("twice in a row", []string{"secret"}, "secretsecret", "******"),
	Entry("overlapping secrets", []string{"abcdef", "defghi"}, "abcdefghi!", "***!"),
	Entry("a value saved with a newline", []string{"secret\n"}, "[secret]", "[***]"),
	Entry("several lines whole", []string{"line one\nline two"}, "line one\nline two\n", "***\n"),
	Entry("several lines rejoined", []string{"line one\r\nline two"}, "line one line two", "*** ***"),
)

var _ = It("holds back nothing that cannot start a secret", func() {
	var seen []byte
	masker := capture.Masker{Emit: func(chunk []byte) { seen = append(seen, chunk...) }}
	masker.Append(capture.NewSecrets([]string{"secret"}), []byte("progress: sec"))
	Expect(string(seen)).To(Equal("progress: "))
})

var _ = It("clips on a character boundary", func() {
	Expect(capture.Clip("€€€€", 10)).To(Equal("€€..."))
	Expect(capture.Clip("€€€€", 12)).To(Equal("€€€€"))
})

// naiveMask marks every occurrence of every pattern in the whole stream at once.
func naiveMask(stream []byte, values []string) []byte {
	var patterns []string
	for _, value := range values {
		patterns = append(patterns, value, strings.TrimSpace(value))
		for line := range strings.SplitSeq(value, "\n") {
			patterns = append(patterns, strings.TrimSpace(line))
		}
	}
	masked := []byte{}
	coveredUntil := 0
	for offset := range stream {
		inMask := offset < coveredUntil
		for _, pattern := range patterns {
			if len(pattern) >= capture.MinSecretBytes && bytes.HasPrefix(stream[offset:], []byte(pattern)) {
				coveredUntil = max(coveredUntil, offset+len(pattern))
			}
		}
		switch {
		case offset >= coveredUntil:
			masked = append(masked, stream[offset])
		case !inMask:
			masked = append(masked, "***"...)
		}
	}
	return masked
}

// matchesModel draws secrets, a stream full of near misses, its chunking and a cap.
func matchesModel(t *rapid.T) {
	text := rapid.OneOf(
		rapid.StringOfN(rapid.RuneFrom([]rune("ab\n €😀")), 0, 14, -1),
		rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 14), func(raw []byte) string { return string(raw) }))
	values := rapid.SliceOfN(text, 1, 4).Draw(t, "secrets")
	nearMiss := rapid.Custom(func(t *rapid.T) string {
		value := rapid.SampledFrom(values).Draw(t, "value")
		return value[:rapid.IntRange(0, len(value)).Draw(t, "length")]
	})
	stream := []byte(strings.Join(rapid.SliceOfN(rapid.OneOf(text, nearMiss, rapid.SampledFrom(values)), 0, 20).Draw(t, "stream"), ""))
	var chunks [][]byte
	for rest := stream; len(rest) > 0; {
		size := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
		chunks, rest = append(chunks, slices.Clone(rest[:size])), rest[size:]
	}
	limit := capture.Limit{Head: rapid.IntRange(0, 80).Draw(t, "head"), Tail: rapid.IntRange(0, 80).Draw(t, "tail")}
	smaller := capture.Limit{Head: rapid.IntRange(0, limit.Head).Draw(t, "less head"), Tail: rapid.IntRange(0, limit.Tail).Draw(t, "less tail")}

	masked := naiveMask(stream, values)
	excerpt := keep(limit, capture.NewSecrets(values), chunks...)
	expectExcerpt(NewWithT(t), excerpt, masked, limit)
	expectExcerpt(NewWithT(t), excerpt.Shrink(smaller), masked, smaller)
}

func expectExcerpt(g Gomega, excerpt capture.Excerpt, stream []byte, limit capture.Limit) {
	headEnd := min(limit.Head, len(stream))
	g.Expect(string(excerpt.Head)).To(Equal(string(stream[:headEnd])))
	g.Expect(string(excerpt.Tail)).To(Equal(string(stream[max(headEnd, len(stream)-limit.Tail):])))
	g.Expect(excerpt.Total).To(BeEquivalentTo(len(stream)))

	rendering := excerpt.Render()
	head, tail := stream[:rendering.OmittedAt], stream[rendering.OmittedAt+rendering.Omitted:]
	g.Expect(rendering.Omitted - excerpt.Omitted()).To(And(BeNumerically(">=", 0), BeNumerically("<=", 6)))
	if utf8.Valid(stream) {
		g.Expect(utf8.Valid(head) && utf8.Valid(tail)).To(BeTrue(), "a cut split a character")
	}
	marker := ""
	if rendering.Omitted > 0 {
		marker = fmt.Sprintf("[... %d bytes omitted ...]\n", rendering.Omitted)
	}
	if rendering.Raw == nil {
		g.Expect(rendering.Text).To(BeElementOf(string(head)+marker+string(tail), string(head)+"\n"+marker+string(tail)))
	} else {
		g.Expect(string(rendering.Raw)).To(Equal(string(head) + string(tail)))
		g.Expect(rendering.Text).To(And(ContainSubstring(marker), ContainSubstring("\uFFFD")))
	}
	encoded, err := json.Marshal(rendering.Text)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.JSONToYAML(encoded)).Error().NotTo(HaveOccurred())
}

var _ = It("matches a naive model over any bytes, chunking and cap", func() {
	for range 20 {
		rapid.Check(GinkgoT(), matchesModel)
	}
})

func FuzzCapture(f *testing.F) {
	f.Add(bytes.Repeat([]byte("a seed long enough to draw from "), 64))
	f.Fuzz(rapid.MakeFuzz(matchesModel))
}

func BenchmarkDrain(b *testing.B) {
	var chunk []byte
	for line := 0; len(chunk) < 64<<10; line++ {
		chunk = fmt.Appendf(chunk, "ok  \tcompiled package number %d in the usual way\n", line)
	}
	for _, count := range []int{0, 1, 100} {
		var values []string
		for index := range count {
			values = append(values, fmt.Sprintf("%X-token-value", index*7919+0xABCDE))
		}
		b.Run(fmt.Sprintf("secrets=%d", count), func(b *testing.B) {
			secrets := capture.NewSecrets(values)
			masker := capture.Masker{Emit: capture.NewBuffer(capture.Limit{Head: 50000, Tail: 50000}).Append}
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				masker.Append(secrets, chunk)
			}
		})
	}
}
