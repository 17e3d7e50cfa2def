package spool_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/spool"
)

var _ = Describe("a shelf", func() {
	const kibibyte = 1 << 10
	var dir string
	open := func() *spool.Shelf {
		shelf, err := spool.OpenShelf(dir, 700*kibibyte)
		Expect(err).NotTo(HaveOccurred())
		return shelf
	}
	put := func(shelf *spool.Shelf, key string, size int) bool {
		log := spool.NewStore(GinkgoT().TempDir(), spool.Bounds{Layout: spool.Layout{Memory: 10, Head: 400 * kibibyte, Window: 1}, DiskBytes: 4 << 20}).NewLog()
		defer log.Close()
		log.Stdout.Append(bytes.Repeat([]byte(key), size))
		log.Stderr.Append(bytes.Repeat([]byte(key), size/2))
		return shelf.Put(key, log)
	}
	// held returns the length of a log's stdout, or -1.
	held := func(shelf *spool.Shelf, key string) int {
		log, found := shelf.Open(key)
		defer log.Close()
		if !found {
			return -1
		}
		head, _ := log.Stdout.Head()
		content, err := io.ReadAll(head)
		Expect(bytes.Count(content, []byte(key)), err).To(Equal(len(content)))
		return len(content)
	}
	BeforeEach(func() { dir = filepath.Join(GinkgoT().TempDir(), "logs") })

	It("drops the oldest for room, also after it was opened again, and none for what can never fit", func() {
		first := open()
		Expect(put(first, "a", 200*kibibyte) && put(first, "b", 200*kibibyte)).To(BeTrue())
		second := open()
		Expect(put(second, "c", 200*kibibyte)).To(BeTrue())
		Expect(put(second, "d", 800*kibibyte)).To(BeFalse())
		Expect([]int{held(second, "b"), held(second, "c"), held(second, "d")}).To(Equal([]int{200 * kibibyte, 200 * kibibyte, -1}))
		Expect(held(second, "a")).To(BeNumerically("<=", 0))
		second.Remove("b")
		Expect(held(open(), "b")).To(Equal(-1))
	})

	It("keeps the start of a longer stream, and says that it is not whole", func() {
		shelf := open()
		Expect(put(shelf, "a", 401*kibibyte)).To(BeFalse())
		Expect(held(shelf, "a")).To(Equal(400 * kibibyte))
	})

	It("serves nothing that a command has put in a log's place", func() {
		shelf := open()
		Expect(syscall.Mkfifo(dir+"/a.stdout", 0o600)).To(Succeed())
		Expect(os.Symlink("/etc/passwd", dir+"/b.stdout")).To(Succeed())
		Expect([]int{held(shelf, "a"), held(shelf, "b")}).To(HaveEach(-1))
	})
})
