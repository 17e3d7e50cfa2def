package objects

import (
	"bufio"
	"io"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/watch"
)

func TestObjects(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "objects")
}

func decoderOf(stream string) eventDecoder {
	return eventDecoder{lines: bufio.NewReader(strings.NewReader(stream)), kind: reflect.TypeFor[Run]()}
}

var _ = DescribeTable("a watch decodes",
	func(line string, action watch.EventType, object gomegatypes.GomegaMatcher) {
		gotAction, got, err := decoderOf(line + "\n").Decode()
		Expect(gotAction, err).To(Equal(action))
		Expect(got).To(object)
	},
	Entry("a change that is longer than its buffer", `{"type":"MODIFIED","object":{"spec":{"script":"`+strings.Repeat(`}\n`, 50_000)+`"}}}`,
		watch.Modified, HaveField("Spec.Script", strings.Repeat("}\n", 50_000))),
	Entry("fields in another order", `{"object": {"metadata": {"name": "a"}}, "type": "DELETED"}`, watch.Deleted, HaveField("Name", "a")),
	Entry("a bookmark", `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}`, watch.Bookmark, HaveField("ResourceVersion", "7")),
	Entry("an error", `{"type":"ERROR","object":{"kind":"Status","code":410}}`, watch.Error, HaveField("Code", BeEquivalentTo(410))),
)

var _ = It("takes a line that was cut off for the end of the watch", func() {
	_, _, err := decoderOf(`{"type":"ADDED","object":{"metadata":{"name":"a"}}`).Decode()
	Expect(err).To(MatchError(io.EOF))
})
