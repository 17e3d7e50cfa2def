package cli_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

var _ = Describe("cp", func() {
	remote := func(name string) string { return filepath.Join(stage.Directory, name) }

	JustBeforeEach(func() { stage.SetReadiness(stage.NewWorkspace("dev"), v1alpha1.ReasonReady) })

	Describe("puts things where cp -r would", func() {
		entries := []TableEntry{
			Entry("a file under a new name", "project/a:b", "new/name", "new/name"),
			Entry("a file into a directory", "project/a:b", "existing", "existing/a:b"),
			Entry("a file into a new directory", "project/a:b", "new/", "new/a:b"),
			Entry("a directory under a new name", "project", "new", "new/a:b"),
			Entry("a directory into a directory", "project/", "existing", "existing/project/a:b"),
			Entry("a directory's contents", "project/.", "existing", "existing/a:b"),
			Entry("a directory into the current one", "existing/../project", "existing/.", "existing/project/a:b"),
		}
		DescribeTable("in the workspace", func(source, target, result string) {
			writeFile("project/a:b", "\x00\xff")
			writeFile("existing/other", "")
			writeFile(remote("existing/other"), "")
			Expect(plugin().run("cp", source, "dev:"+target)).To(Equal(outcome{}))
			Expect(os.ReadFile(remote(result))).To(Equal([]byte("\x00\xff")))
		}, entries)
		// The stage's workspaces have one directory.
		DescribeTable("in another workspace", func(source, target, result string) {
			stage.SetReadiness(stage.NewWorkspace("review"), v1alpha1.ReasonReady)
			writeFile(remote("project/a:b"), "\x00\xff")
			writeFile(remote("existing/other"), "")
			Expect(plugin().run("cp", "dev:"+source, "review:"+target)).To(Equal(outcome{}))
			Expect(os.ReadFile(remote(result))).To(Equal([]byte("\x00\xff")))
		}, entries)
		DescribeTable("on this machine", func(source, target, result string) {
			writeFile(remote("project/a:b"), "\x00\xff")
			writeFile(remote("existing/other"), "")
			writeFile("existing/other", "")
			Expect(plugin().run("cp", "dev:"+source, target)).To(Equal(outcome{}))
			Expect(os.ReadFile(result)).To(Equal([]byte("\x00\xff")))
		}, entries)
	})

	It("keeps a program executable both ways", func() {
		Expect(os.WriteFile("tool", nil, 0o700)).To(Succeed())
		Expect(plugin().run("cp", "tool", "dev:")).To(Equal(outcome{}))
		Expect(plugin().run("cp", "dev:tool", "back")).To(Equal(outcome{}))
		Expect(os.Stat("back")).To(HaveField("Mode()", fs.FileMode(0o700)))
	})

	It("keeps a private directory private both ways, and leaves an existing one its mode", func() {
		then := time.Unix(1577836800, 5)
		writeFile("keys/id", "")
		Expect(os.Chmod("keys", 0o700)).To(Succeed())
		Expect(os.Symlink("id", "keys/link")).To(Succeed())
		link, err := os.Lstat("keys/link")
		Expect(err).NotTo(HaveOccurred())
		Expect(os.Chtimes("keys", then, then)).To(Succeed())
		Expect(plugin().run("cp", "keys", "dev:new/keys")).To(Equal(outcome{}))
		Expect(plugin().run("cp", "dev:new/keys", "back/keys")).To(Equal(outcome{}))
		Expect(os.Stat("back/keys")).To(And(HaveField("Mode()", fs.ModeDir|0o700), HaveField("ModTime()", BeTemporally("==", then))))
		Expect(os.Lstat("back/keys/link")).To(HaveField("ModTime()", BeTemporally("==", link.ModTime())))
		Expect(plugin().run("cp", "keys/.", "dev:new")).To(Equal(outcome{}))
		Expect(plugin().run("cp", "dev:new/keys/.", "back")).To(Equal(outcome{}))
		for _, shared := range []string{remote("new"), "back"} {
			Expect(os.Stat(shared)).To(HaveField("Mode()", fs.ModeDir|0o755))
		}
	})

	It("refuses two sources of one name, but merges the contents of two directories", func() {
		writeFile("a/f", "a")
		writeFile("b/f", "b")
		Expect(plugin().run("cp", "a/f", "b/f", "dev:new")).To(failWith("would both become"))
		Expect(remote("new")).NotTo(BeAnExistingFile())
		Expect(plugin().run("cp", "a/.", "b/.", "dev:new")).To(Equal(outcome{}))
		Expect(os.ReadFile(remote("new/f"))).To(BeEquivalentTo("b"))
	})

	It("takes several sources into a directory, keeps their times, and goes on after one that fails", func() {
		then := time.Unix(1577836800, 5)
		writeFile("a", "a")
		writeFile("d/b", "b")
		Expect(os.Chtimes("a", then, then)).To(Succeed())
		Expect(plugin().run("cp", "a", "absent", "d", "dev:new")).To(failWith("absent"))
		Expect(plugin().run("cp", "dev:new/a", "dev:new/d", "back")).To(Equal(outcome{}))
		Expect(os.Stat("back/a")).To(HaveField("ModTime()", BeTemporally("==", then)))
		Expect(os.ReadFile("back/d/b")).To(BeEquivalentTo("b"))
	})

	It("refuses ~ and another user where the agent would ignore them", func() {
		writeFile("~", "")
		Expect(plugin().run("cp", "~", "dev:~/a")).To(failWith("earlier release"))
		Expect(plugin().run("cp", "--run-as", "root", "~", "dev:a")).To(failWith("earlier release"))
		Expect(plugin().run("cp", "~", "dev:")).To(Equal(outcome{}))
		Expect(remote("~")).To(BeARegularFile())
	})

	It("reads and writes the standard streams", func() {
		Expect(plugin().reading(strings.NewReader("\xff")).run("cp", "-", "dev:piped")).To(Equal(outcome{}))
		Expect(plugin().run("cp", "dev:piped", "-")).To(Equal(outcome{Stdout: "\xff"}))
	})

	It("says what it left out", func() {
		Expect(syscall.Mkfifo(remote("pipe"), 0o600)).To(Succeed())
		Expect(plugin().run("cp", "dev:", "copy")).To(And(HaveField("Code", 0), HaveField("Stderr", ContainSubstring(`left out "pipe"`))))
	})

	It("does not follow a link that an earlier download brought", func() {
		victim := filepath.Join(GinkgoT().TempDir(), "victim")
		writeFile(victim, "untouched")
		Expect(os.Symlink(victim, remote("report"))).To(Succeed())
		Expect(plugin().run("cp", "dev:.", ".")).To(Equal(outcome{}))
		Expect(os.Remove(remote("report"))).To(Succeed())
		writeFile(remote("report"), "planted")
		Expect(plugin().run("cp", "dev:report", ".")).To(failWith("is a link"))
		Expect(os.ReadFile(victim)).To(Equal([]byte("untouched")))
	})

	DescribeTable("names the cause of a failure, and makes nothing",
		func(source, target, cause string) {
			Expect(plugin().run("cp", source, target)).To(failWith(cause))
			Expect(os.ReadDir(".")).To(BeEmpty())
		},
		Entry(nil, "a", "b", "WORKSPACE:PATH"),
		Entry(nil, "dev:a", "dev:b", "run cp there"),
		Entry(nil, "nothing", "dev:", "no such file"),
		Entry(nil, "dev:nothing", "new/file", "no such file"),
		Entry(nil, "other:a", ".", `"other" not found`),
	)
})
