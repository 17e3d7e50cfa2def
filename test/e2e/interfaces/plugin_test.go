//go:build e2e

package interfaces_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("The plugin", func() {
	It("gives exactly the command's bytes, past the cap, and its exit code", func() {
		output := finish(plugin("run", "--image", kit.Busybox, "--", "sh", "-c", `seq 1000000; printf "\377\000"; exit 9`), 9)
		Expect(digest(output)).To(Equal(digest(lines(1, 1000000) + "\xff\x00")))
	})

	It("pipes stdin, and masks a Secret in output that the status does not hold", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("token"), StringData: map[string]string{"value": "hunter2-hunter2"}})
		command := script(`cat; echo "$TOKEN"`, "--secret-env", "TOKEN=token/value", "--max-output-bytes", "0")
		command.Stdin = strings.NewReader("é\r\n")
		piped := start(command)
		Eventually(piped).Should(gexec.Exit(0))
		Expect(string(piped.Out.Contents())).To(Equal("é\r\n***\n"))
		Expect(piped.Err).To(gbytes.Say("masked.*--no-mask"))
		Expect(finish(script("echo hunter2-hunter2", "--no-mask", "--name", "exact"), 0)).To(Equal("hunter2-hunter2\n"))
		logged := start(plugin("logs", "exact"))
		Eventually(logged).Should(gexec.Exit(0))
		Expect(string(logged.Out.Contents())).To(Equal("***\n"))
		Expect(logged.Err).To(gbytes.Say("masked.*--no-mask"))
	})

	It("shows live output and processes, and cancels on an interrupt", func() {
		running := start(script("echo started; sleep 300", "--name", "interrupted"))
		Eventually(running).Should(gbytes.Say("started"))
		Eventually(func() string { return finish(plugin("ps", "interrupted"), 0) }).Should(ContainSubstring("sleep 300"))
		// Twice, as GNU timeout sends it.
		running.Interrupt()
		time.Sleep(time.Millisecond)
		Eventually(running.Interrupt()).Should(gexec.Exit(130))
		Expect(running.Err).To(gbytes.Say("interrupted: Canceled"))
	})

	It("prints the stuck processes after a timeout", func() {
		running := start(script("sleep 300 | cat", "--timeout", "2"))
		Eventually(running).Should(gexec.Exit(124))
		Expect(running.Err).To(gbytes.Say(`reading a pipe +└─ cat`))
	})

	It("copies a directory there and back", func() {
		here := GinkgoT().TempDir()
		content := make([]byte, 64<<20)
		_, _ = rand.Read(content)
		Expect(os.Mkdir(filepath.Join(here, "tree"), 0o755)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(here, "tree", "data"), content, 0o644)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(here, "tree", "tool"), []byte("#!/bin/sh\nmv tree/data page.html\n"), 0o755)).To(Succeed())
		finish(plugin("cp", filepath.Join(here, "tree"), workspace+":"), 0)
		finish(script("tree/tool"), 0)
		finish(plugin("cp", workspace+":page.html", here), 0)
		finish(plugin("cp", workspace+":tree", filepath.Join(here, "back")), 0)
		Expect(os.ReadFile(filepath.Join(here, "page.html"))).To(WithTransform(
			func(returned []byte) string { return digest(string(returned)) }, Equal(digest(string(content)))))
		Expect(os.ReadDir(filepath.Join(here, "back"))).To(ConsistOf(HaveField("Name()", "tool")))
	})

	It("cannot copy the agent's own files through a link", func() {
		finish(script("ln -s /.commandrun/key to-key; ln -s /proc/self/environ to-environ"), 0)
		for _, link := range []string{"to-key", "to-environ"} {
			refused := start(plugin("cp", workspace+":"+link, "-"))
			Eventually(refused).Should(gexec.Exit(125))
			Expect(refused.Err).To(gbytes.Say("not served"))
		}
	})

	It("follows a log through a stop of every manager, with no gap and no repeat", func() {
		DeferCleanup(awaitStreams)
		const count = `for ((i = 1; ; i++)); do echo $i; [ -e enough ] && break; sleep 0.01; done; echo $i >&2`
		finish(script(count, "--detach", "--name", "followed", "--max-output-bytes", "100"), 0)
		following := start(plugin("logs", "--follow", "followed"))
		Eventually(following).Should(gbytes.Say("\n50\n"))
		cluster.Manager().WhileStopped(func() {})
		cluster.Manager().AwaitReady()
		finish(script("touch enough"), 0)
		Eventually(following).Should(gexec.Exit(0))
		last, err := strconv.Atoi(strings.TrimSpace(string(following.Err.Contents())))
		Expect(err).NotTo(HaveOccurred())
		Expect(digest(string(following.Out.Contents()))).To(Equal(digest(lines(1, last))))
	})
})
