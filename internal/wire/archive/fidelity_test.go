package archive_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

// meddler changes the source once the archive has begun to flow.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(data []byte) (int, error) {
	if m.Len() == 0 {
		m.meddle()
	}
	return m.Buffer.Write(data)
}

var _ = Describe("A copy", func() {
	var source, target *os.Root
	var packed *bytes.Buffer
	BeforeEach(func() {
		base := GinkgoT().TempDir()
		source, target, packed = rootAt(filepath.Join(base, "source")), rootAt(filepath.Join(base, "target")), &bytes.Buffer{}
		DeferCleanup(exec.Command("chmod", "-R", "u+w", base).Run)
	})
	copyAll := func() {
		GinkgoHelper()
		Expect(archive.Pack(source, packed, func(notice string) { Fail(notice) })).To(Succeed())
		Expect(unpack(target, bytes.NewReader(packed.Bytes()))).To(BeEmpty())
	}

	It("keeps the times of files and directories, to the nanosecond", func() {
		then := time.Unix(1577836800, 123456789)
		Expect(errors.Join(source.MkdirAll("a/b", 0o755), source.WriteFile("a/b/f", nil, 0o644), source.WriteFile("a/g", nil, 0o644))).To(Succeed())
		names := []string{"a", "a/b", "a/b/f", "a/g"}
		for _, name := range names {
			Expect(source.Chtimes(name, then, then)).To(Succeed())
		}
		copyAll()
		for _, name := range names {
			Expect(target.Stat(name)).To(HaveField("ModTime()", BeTemporally("==", then)), name)
		}
	})

	It("keeps hard links", func() {
		Expect(errors.Join(source.Mkdir("d", 0o755), source.WriteFile("a", []byte("one"), 0o644), source.Link("a", "b"), source.Link("a", "d/c"))).To(Succeed())
		copyAll()
		Expect(target.WriteFile("b", []byte("two"), 0o644)).To(Succeed())
		Expect(target.ReadFile("a")).To(BeEquivalentTo("two"))
		Expect(target.ReadFile("d/c")).To(BeEquivalentTo("two"))
	})

	It("neither sends nor stores holes, in a form that tar reads too", func() {
		name := strings.Repeat("long ", 30)
		sparse, err := source.Create(name)
		Expect(err).NotTo(HaveOccurred())
		_, err = sparse.WriteAt([]byte("middle"), 5<<20-3)
		Expect(errors.Join(err, sparse.Truncate(20<<20+1), sparse.Close())).To(Succeed())
		want, _ := source.ReadFile(name)
		copyAll()
		Expect(packed.Len()).To(BeNumerically("<", 1<<20))
		Expect(target.Stat(name)).To(Satisfy(archive.IsSparse))
		got, _ := target.ReadFile(name)
		Expect(bytes.Equal(got, want)).To(BeTrue())

		extract := exec.Command("tar", "-xOf", "-", name)
		extract.Stdin = packed
		got, err = extract.Output()
		Expect(bytes.Equal(got, want), err).To(BeTrue())
	})

	It("goes into a read-only directory twice", func() {
		Expect(errors.Join(source.Mkdir("v1", 0o755), source.WriteFile("v1/f", nil, 0o444), source.Chmod("v1", 0o555))).To(Succeed())
		copyAll()
		packed.Reset()
		copyAll()
		Expect(target.Stat("v1")).To(HaveField("Mode()", fs.ModeDir|0o555))
	})

	It("names what vanishes or shrinks meanwhile, invents no bytes, and brings the rest", func() {
		names := []string{"a", "b", "c"}
		for _, name := range names {
			Expect(source.WriteFile(name, bytes.Repeat([]byte("x"), 1<<20), 0o644)).To(Succeed())
		}
		directory, err := source.Open(".")
		Expect(err).NotTo(HaveOccurred())
		defer directory.Close()
		names, _ = directory.Readdirnames(0)
		flowing := &meddler{meddle: func() {
			Expect(errors.Join(os.Truncate(filepath.Join(source.Name(), names[0]), 600_000), source.Remove(names[1]))).To(Succeed())
		}}
		var sent, received []string
		Expect(archive.Pack(source, flowing, func(notice string) { sent = append(sent, notice) })).To(Succeed())
		Expect(archive.Unpack(target, flowing, func(notice string) { received = append(received, notice) })).To(BeEmpty())
		Expect(received).To(And(Equal(sent), HaveExactElements(archive.Changed(names[0]), ContainSubstring(`"`+names[1]+`" vanished`))))
		Expect(target.Stat(names[0])).To(HaveField("Size()", int64(600_000)))
		Expect(target.Stat(names[2])).To(HaveField("Size()", int64(1<<20)))
	})
})
