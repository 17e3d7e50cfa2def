package seed_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/pod/seed"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

func TestSeed(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "seed")
}

var _ = Describe("seeding", func() {
	var root install.Root
	plan := podlayout.Plan{Storage: true, UserDatabase: true, Seeds: []podlayout.Seed{{Path: "/app", Volume: podlayout.FilesVolume, SubPath: "kept"}}}
	image := func(name string) string { return root.Path("/app/" + name) }
	volume := func(name string) string { return root.Path(podlayout.FilesVolume + "/" + name) }
	write := func(path, content string) {
		GinkgoHelper()
		Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))).To(Succeed())
	}
	inNewPod := func() seed.Result {
		GinkgoHelper()
		Expect(os.RemoveAll(root.Path(podlayout.AgentDir + "/seeded"))).To(Succeed())
		Expect(seed.Run(root, plan)).To(Succeed())
		result, err := seed.ReadResult(root)
		Expect(err).NotTo(HaveOccurred())
		return result
	}
	BeforeEach(func() {
		root = install.Root(GinkgoT().TempDir())
		DeferCleanup(exec.Command("chmod", "-R", "u+w", string(root)).Run)
		DeferCleanup(func(previous int) { syscall.Umask(previous) }, syscall.Umask(0o022))
		Expect(os.MkdirAll(volume(""), 0o777)).To(Succeed())
		write(image("src/f"), "built")
	})

	It("keeps times, modes, links and holes", func() {
		then := time.Unix(1577836800, 7)
		write(image("sparse"), "start")
		Expect(errors.Join(os.Truncate(image("sparse"), 1<<30), os.Link(image("src/f"), image("twin")), os.Symlink("/absent", image("link")),
			os.Chtimes(image("src/f"), then, then), os.Chtimes(image("src"), then, then), os.Chmod(image("src"), 0o555))).To(Succeed())
		Expect(inNewPod()).To(Equal(seed.Result{HasFiles: true}))
		Expect(os.Stat(volume("kept/src"))).To(And(HaveField("Mode()", fs.ModeDir|0o555), HaveField("ModTime()", BeTemporally("==", then))))
		Expect(os.Stat(volume("kept/twin"))).To(HaveField("ModTime()", BeTemporally("==", then)))
		Expect(os.Stat(volume("kept/sparse"))).To(And(Satisfy(archive.IsSparse), HaveField("Size()", int64(1<<30))))
		Expect(os.Readlink(volume("kept/link"))).To(Equal("/absent"))
		write(volume("kept/twin"), "edited")
		Expect(os.ReadFile(volume("kept/src/f"))).To(BeEquivalentTo("edited"))
	})

	It("happens once, even if all was deleted", func() {
		inNewPod()
		write(volume("kept/src/f"), "edited")
		Expect(inNewPod()).To(Equal(seed.Result{Resumed: true}))
		Expect(os.ReadFile(volume("kept/src/f"))).To(BeEquivalentTo("edited"))
		Expect(os.RemoveAll(volume("kept/src"))).To(Succeed())
		inNewPod()
		Expect(os.ReadDir(volume("kept"))).To(BeEmpty())
	})

	It("is made again after an interruption, before which no agent can start", func() {
		write(volume(".commandrun/kept.copying"), "")
		write(volume("kept/src/f"), "bu")
		Expect(seed.ReadResult(root)).Error().To(HaveOccurred())
		Expect(inNewPod().Resumed).To(BeFalse())
		Expect(os.ReadFile(volume("kept/src/f"))).To(BeEquivalentTo("built"))
	})

	It("leaves the files of a volume without marks as they are", func() {
		write(volume("kept/mine"), "stored")
		Expect(os.Chmod(volume("kept"), 0o777)).To(Succeed())
		Expect(inNewPod().Resumed).To(BeTrue())
		Expect(os.ReadDir(volume("kept"))).To(ConsistOf(HaveField("Name()", "mine")))
		Expect(os.Stat(volume("kept"))).To(HaveField("Mode()", fs.ModeDir|0o775))
	})

	It("replaces the empty directories that the kubelet has made, and keeps the image's users", func() {
		passwd := root.Path(podlayout.AgentDir + "/passwd")
		Expect(errors.Join(os.Mkdir(volume("kept"), 0o777), os.Mkdir(passwd, 0o777))).To(Succeed())
		write(root.Path("/etc/passwd"), "root:x:0:0::/root:/bin/bash\napp:x:1000:1000::/app:/bin/sh\n")
		inNewPod()
		Expect(volume("kept/src/f")).To(BeARegularFile())
		Expect(os.ReadFile(passwd)).To(MatchRegexp(`^root:.*bash\ncommandrun:.*\napp:.*\n$`))
	})

	It("fails for a path that is a file", func() {
		Expect(os.RemoveAll(image(""))).To(Succeed())
		write(image(""), "")
		Expect(seed.Run(root, plan)).To(MatchError(ContainSubstring("only directories")))
	})
})
