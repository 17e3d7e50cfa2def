package window_test

import (
	"bytes"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/commandrun/commandrun/internal/wire/window"
)

func TestWindow(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "window")
}

var _ = It("holds exactly the bytes that have not been dropped", func() {
	rapid.Check(GinkgoT(), func(t *rapid.T) {
		var w window.Window
		var whole []byte
		start := 0
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				chunk := bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 0, 7).Draw(t, "bytes"), rapid.IntRange(1, 200).Draw(t, "repeats"))
				w.Append(chunk)
				whole = append(whole, chunk...)
			},
			"drop or skip": func(t *rapid.T) {
				offset := rapid.IntRange(0, len(whole)+9).Draw(t, "offset")
				w.DropBefore(int64(offset))
				start, whole = max(start, offset), append(whole, make([]byte, max(0, offset-len(whole)))...)
			},
			"move": func(t *rapid.T) { w.MoveTo(make([]byte, w.Len()+rapid.IntRange(1, 99).Draw(t, "room"))) },
			"": func(t *rapid.T) {
				var held []byte
				for piece := w.Peek(w.Start(), 100); piece != nil; piece = w.Peek(w.Start()+int64(len(held)), 100) {
					held = append(held, piece...)
				}
				if w.Start() != int64(start) || !bytes.Equal(held, whole[start:]) {
					t.Fatalf("it holds %d bytes from %d on", len(held), w.Start())
				}
			},
		})
	})
})
