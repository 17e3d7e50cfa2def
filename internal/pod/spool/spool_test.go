package spool_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/commandrun/commandrun/internal/pod/spool"
)

func TestSpool(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "spool")
}

const mebibyte = 1 << 20

// readAll returns the stream with '?' for each missing byte.
func readAll(g Gomega, stream *spool.Spool, bufferBytes int) []byte {
	all := []byte{}
	buffer := make([]byte, bufferBytes)
	for int64(len(all)) < stream.Len() {
		data, missing, err := stream.ReadAt(buffer, int64(len(all)))
		g.Expect(err).NotTo(HaveOccurred())
		all = append(append(all, data...), bytes.Repeat([]byte("?"), int(missing))...)
	}
	return all
}

var _ = Describe("a store", func() {
	var dir string
	BeforeEach(func() { dir = GinkgoT().TempDir() })

	It("keeps the head, and the window from when a follower came", func() {
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			layout := spool.Layout{Memory: 4, Head: 20, Window: 16}
			log := spool.NewStore(dir, spool.Bounds{Layout: layout, DiskBytes: mebibyte}).NewLog()
			defer log.Close()
			var want []byte
			followedFrom := 1 << 30
			for _, chunk := range rapid.SliceOf(rapid.SliceOfN(rapid.ByteRange('a', 'z'), 1, 40)).Draw(t, "chunks") {
				if rapid.IntRange(0, 4).Draw(t, "follow") == 0 {
					log.Stdout.Follow()
					followedFrom = min(followedFrom, len(want))
				}
				log.Stdout.Append(chunk)
				want = append(want, chunk...)
			}
			for offset := int(layout.Head); offset < len(want); offset++ {
				if offset < max(followedFrom, len(want)-int(layout.Window)) {
					want[offset] = '?'
				}
			}
			g := NewWithT(t)
			g.Expect(string(readAll(g, log.Stdout, rapid.IntRange(1, 30).Draw(t, "buffer")))).To(Equal(string(want)))
		})
		Expect(os.ReadDir(dir)).To(BeEmpty())
	})

	It("drops retained logs for room, and then leaves a gap", func() {
		store := spool.NewStore(dir, spool.Bounds{Layout: spool.Layout{Head: 8 * mebibyte, Window: mebibyte}, DiskBytes: 2 * mebibyte, Retained: 4})
		chunk := bytes.Repeat([]byte("x"), mebibyte)
		old, live := store.NewLog(), store.NewLog()
		defer live.Close()
		old.Stdout.Append(chunk)
		store.Retain("old", old, time.Hour)
		for range 3 {
			live.Stdout.Append(chunk)
		}
		_, _, err := old.Stdout.ReadAt(chunk, 0)
		Expect(err).To(MatchError(spool.ErrClosed))
		Expect(bytes.IndexByte(readAll(Default, live.Stdout, mebibyte), '?')).To(Equal(2 * mebibyte))
	})

	It("retains a bounded number of logs for a bounded time", func() {
		store := spool.NewStore(dir, spool.Bounds{Retained: 2})
		retained := func(key string) bool { _, found := store.Retained(key); return found }
		store.Retain("first", store.NewLog(), time.Hour)
		store.Retain("second", store.NewLog(), time.Hour)
		store.Retain("brief", store.NewLog(), time.Millisecond)
		Expect(retained("first")).To(BeFalse())
		Eventually(retained).WithArguments("brief").Should(BeFalse())
		Expect(retained("second")).To(BeTrue())
	})
})
