package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/archive"
)

func rootAt(directory string) *os.Root {
	Expect(os.MkdirAll(directory, 0o755)).To(Succeed())
	root, err := os.OpenRoot(directory)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(root.Close)
	return root
}

func tarOf(headers ...tar.Header) *bytes.Buffer {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, header := range headers {
		Expect(writer.WriteHeader(&header)).To(Succeed())
	}
	Expect(writer.Close()).To(Succeed())
	return &packed
}

func ignore(string) {}

func unpack(root *os.Root, from io.Reader) ([]string, error) {
	return archive.Unpack(root, from, ignore)
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644} }

func symlink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

var _ = Describe("A directory", func() {
	var base string
	var target *os.Root

	BeforeEach(func() {
		DeferCleanup(func(previous int) { syscall.Umask(previous) }, syscall.Umask(0o022))
		base = GinkgoT().TempDir()
		target = rootAt(filepath.Join(base, "target"))
		Expect(os.WriteFile(filepath.Join(base, "victim"), []byte("untouched"), 0o644)).To(Succeed())
	})

	It("arrives with its contents, modes and links, and without its FIFOs", func() {
		source := rootAt(filepath.Join(base, "source"))
		odd := "a/b/" + strings.Repeat("long ", 40) + "\n\xff"
		Expect(errors.Join(
			source.MkdirAll("a/b", 0o755), source.Mkdir("empty", 0o555), source.WriteFile(odd, []byte("\x00\r\n"), 0o600),
			source.WriteFile("run.sh", []byte("#!/bin/sh"), 0o755), source.Symlink("/usr/bin/python3", "python"),
			syscall.Mkfifo(filepath.Join(source.Name(), "pipe"), 0o644),
		)).To(Succeed())
		var packed bytes.Buffer
		Expect(archive.Pack(source, &packed, ignore)).To(Succeed())

		Expect(unpack(target, &packed)).To(ConsistOf("pipe"))

		Expect(target.ReadFile(odd)).To(Equal([]byte("\x00\r\n")))
		Expect(target.Stat(odd)).To(HaveField("Mode()", fs.FileMode(0o600)))
		Expect(target.Stat("run.sh")).To(HaveField("Mode()", fs.FileMode(0o755)))
		Expect(target.Stat("empty")).To(HaveField("Mode()", fs.ModeDir|0o555))
		Expect(target.Readlink("python")).To(Equal("/usr/bin/python3"))
		Expect(os.ReadDir(target.Name())).To(HaveLen(4))
	})

	DescribeTable("is never unpacked outside its target",
		func(entries func() []tar.Header) {
			Expect(unpack(target, tarOf(entries()...))).Error().To(HaveOccurred())
			Expect(os.ReadFile(filepath.Join(base, "victim"))).To(Equal([]byte("untouched")))
			Expect(os.ReadDir(base)).To(HaveLen(2))
		},
		Entry("by ..", func() []tar.Header { return []tar.Header{file("a/../../victim")} }),
		Entry("by an absolute name", func() []tar.Header { return []tar.Header{file(base + "/victim")} }),
		Entry("by a relative link", func() []tar.Header { return []tar.Header{symlink("up", ".."), file("up/victim")} }),
		Entry("by an absolute link", func() []tar.Header { return []tar.Header{symlink("up", base), file("up/new/file")} }),
		Entry("by a chain of links", func() []tar.Header {
			return []tar.Header{symlink("here", "."), symlink("up", "here/.."), file("up/victim")}
		}),
		Entry("by a hard link", func() []tar.Header {
			return []tar.Header{{Typeflag: tar.TypeLink, Name: "twin", Linkname: "../victim"}}
		}),
	)

	It("replaces a link instead of writing through it", func() {
		Expect(unpack(target, tarOf(symlink("name", "../victim"), file("name")))).To(BeEmpty())
		Expect(os.ReadFile(filepath.Join(base, "victim"))).To(Equal([]byte("untouched")))
		Expect(target.Lstat("name")).To(HaveField("Mode()", fs.FileMode(0o644)))
	})

	It("loses setuid bits, and what the umask forbids", func() {
		Expect(unpack(target, tarOf(tar.Header{Typeflag: tar.TypeReg, Name: "su", Mode: 0o4777}))).To(BeEmpty())
		Expect(target.Stat("su")).To(HaveField("Mode()", fs.FileMode(0o755)))
	})

	It("is refused when it is cut between two entries", func() {
		Expect(unpack(target, io.LimitReader(tarOf(file("a"), file("b")), 512))).Error().To(MatchError(io.ErrUnexpectedEOF))
	})

	It("tells the receiver why it could not be packed", func() {
		closed, err := os.OpenRoot(base)
		Expect(errors.Join(err, closed.Close())).To(Succeed())
		var packed bytes.Buffer
		Expect(archive.Pack(closed, &packed, ignore)).To(MatchError(fs.ErrClosed))
		Expect(unpack(target, &packed)).Error().To(MatchError(ContainSubstring(fs.ErrClosed.Error())))
	})

	It("keeps the old file, and no other, when the new one breaks off", func() {
		Expect(target.WriteFile("kept", []byte("old"), 0o644)).To(Succeed())
		broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrClosedPipe))
		Expect(archive.Replace(target, "kept", archive.Attributes{Mode: 0o644}, broken)).To(MatchError(io.ErrClosedPipe))
		Expect(target.ReadFile("kept")).To(Equal([]byte("old")))
		Expect(os.ReadDir(target.Name())).To(HaveLen(1))
	})
})
