package execution_test

import (
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// The cgroup's files are the test's own, so nothing is really exhausted.
var _ = Describe("a pod at its limit", func() {
	set := func(name, content string) {
		GinkgoHelper()
		path := filepath.Join(string(bounds.Cgroup), name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	}
	// hold keeps that many bytes in the memory of a shell.
	hold := func(bytes string) string { return "held=$(yes | head -c " + bytes + "); echo holding; sleep 300; :" }
	startHolding := func(bytes string) running {
		started := start(script(hold(bytes)))
		DeferCleanup(started.Stop, agentapi.Ending_ABORTED)
		started.awaitOutput("holding")
		return started
	}

	DescribeTable("ends the command that grew, and not a larger one",
		func(limitFile, statFile, calm, full string) {
			set(limitFile, "1000000000")
			set(statFile, calm)
			server := startHolding("30000000")
			By("leaving a full page cache alone")
			Consistently(server.result).WithTimeout(3 * time.Second).ShouldNot(Receive())
			hog := startHolding("10000000")
			set(statFile, full)
			Expect(hog.await()).To(And(endWith(agentapi.Ending_OUT_OF_MEMORY, 137), WithTransform(stdout, Equal("holding\n"))))
			Consistently(server.result).ShouldNot(Receive())
		},
		Entry("on cgroup v2", "memory.max", "memory.stat", "anon 1000\nfile 999000000\n", "anon 900000000\nslab_unreclaimable 90000000\n"),
		Entry("on cgroup v1", "memory/memory.limit_in_bytes", "memory/memory.stat", "rss 1000\ncache 999000000\n", "rss 990000000\n"),
	)

	It("ends the command that filled files in memory, and not one that grew before it", func() {
		set("memory.max", "1000000000")
		server := startHolding("30000000")
		Consistently(server.result).WithTimeout(3 * time.Second).ShouldNot(Receive())
		writer := start(script("head -c 60000000 /dev/zero >/dev/null; echo written; sleep 300"))
		writer.awaitOutput("written")
		set("memory.stat", "anon 930000000\nshmem 60000000\n")
		Expect(writer.await()).To(endWith(agentapi.Ending_OUT_OF_MEMORY, 137))
		Consistently(server.result).ShouldNot(Receive())
	})

	It("ends what an earlier command left, and tells the next", func() {
		set("memory.max", "1000000000")
		kept := run(&order{Script: "(" + hold("40000000") + ") >held & echo $!; until [ -s held ]; do sleep 0.01; done", KeepBackground: true})
		set("memory.stat", "anon 990000000\n")
		Eventually(func() []int { return alive(kept) }).Should(BeEmpty())
		Expect(run(script("echo next"))).To(And(succeedWith("next\n"), HaveField("Ending.Detail", ContainSubstring("ran out of memory"))))
	})

	It("ends the command with the most new processes", func() {
		bounds.MaxTasks = 100
		host = execution.NewHost(supervisor, dirs, bounds, nil)
		bystander := startHolding("1")
		forker := start(script("for i in $(seq 100); do sleep 300 & done; echo forked; wait"))
		forker.awaitOutput("forked")
		set("pids.current", "101")
		Expect(forker.await()).To(endWith(agentapi.Ending_PROCESS_LIMIT, 137))
		set("pids.current", "1")
		Expect(bystander.result).NotTo(Receive())
	})

	DescribeTable("of disk blames a command that",
		func(text string) {
			bounds.DiskBytes, bounds.DiskPaths = 64<<20, []string{dirs.Workspace}
			host = execution.NewHost(supervisor, dirs, bounds, nil)
			bystander := startHolding("1")
			Expect(run(script("head -c 30000000 /dev/zero >fits; ln fits linked; truncate -s 1G sparse"))).To(succeedWith(""))
			Expect(run(script("echo before; " + text))).To(And(HaveField("Ending.Cause", agentapi.Ending_DISK_LIMIT), WithTransform(stdout, Equal("before\n"))))
			Expect(run(script("rm big; sleep 0.2; ls fits"))).To(succeedWith("fits\n"))
			Expect(bystander.result).NotTo(Receive())
		},
		Entry("keeps writing", "for i in $(seq 200); do head -c 1000000 /dev/zero >>big; sleep 0.005; done"),
		Entry("takes it all at once and ends", "fallocate -l 100M big"),
		Entry("takes it all at once and stays", "fallocate -l 100M big; sleep 300"),
	)

	DescribeTable("of disk takes back what was reserved past it, and keeps what was written",
		func(flags, size string) {
			bounds.DiskBytes, bounds.DiskPaths = 64<<20, []string{dirs.Workspace}
			host = execution.NewHost(supervisor, dirs, bounds, nil)
			reserving := script("echo first >big; echo last | dd of=big bs=1M seek=50 conv=notrunc 2>/dev/null; fallocate " + flags + " -l 100M big")
			Expect(run(reserving)).To(HaveField("Ending.Cause", agentapi.Ending_DISK_LIMIT))
			Expect(run(script(`tr -d '\0' <big; stat -c %s big; [ $(du -k big | cut -f1) -lt 10000 ]`))).To(succeedWith("first\nlast\n" + size + "\n"))
		},
		Entry("within the file", "", "104857600"), Entry("past its end", "--keep-size", "52428805"),
	)
})

var _ = It("gives a command no blocked signal", func() {
	Expect(run(command("grep", "SigBlk", "/proc/self/status"))).To(succeedWith("SigBlk:\t0000000000000000\n"))
})
