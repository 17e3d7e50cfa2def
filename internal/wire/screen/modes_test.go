package screen_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/screen"
)

func TestScreen(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "screen")
}

var _ = DescribeTable("the modes of output, however it is cut",
	func(output, enter, leave string) {
		for size := 1; size <= len(output); size++ {
			var modes screen.Modes
			for piece := range slices.Chunk([]byte(output), size) {
				Expect(modes.Write(piece)).To(Equal(len(piece)))
			}
			Expect([]string{modes.Enter(), modes.Leave()}).To(Equal([]string{enter, leave}))
		}
	},
	Entry("a pager", "\x1b[?1049h\x1b[?1h\x1b=text", "\x1b[?1049h\x1b[?1h\x1b=", "\x1b[?1049l\x1b[?1l\x1b>"),
	Entry("one that has quit", "\x1b[?1049h\x1b=text\x1b>\x1b[?1049l$ ", "", ""),
	Entry("several at once", "\x1b[?1006;1000;9999h\x1b[?25l", "\x1b[?25l\x1b[?1000h\x1b[?1006h", "\x1b[?25h\x1b[?1000l\x1b[?1006l"),
	Entry("colours and plain text", "\x1b[1;31m[?1049h", "", ""),
)
