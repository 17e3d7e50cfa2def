package execution_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

var _ = DescribeTable("a command's own end",
	func(text string, exitCode int, signal string) {
		Expect(run(script(text))).To(And(endWith(agentapi.Ending_EXITED, int32(exitCode)), HaveField("Ending.Signal", signal)))
	},
	Entry("exit 124 is no timeout", `exit 124`, 124, ""),
	Entry("exit 137 is no signal", `exit 137`, 137, ""),
	Entry("a signal", `kill -USR1 $$`, 138, "SIGUSR1"),
	Entry("a real-time signal", `kill -40 $$`, 168, "SIG40"),
	Entry("a signal to its group", `kill 0; sleep 300`, 143, "SIGTERM"),
	Entry("not an orphan's", `(exit 9) & (sh -c 'exit 8' &); sleep 0.1; exit 7`, 7, ""),
	Entry("after it killed its parent", `kill -9 $PPID; sleep 0.1; exit 5`, 5, ""),
	Entry("after it stopped its parent", `kill -STOP $PPID; exit 6`, 6, ""),
	Entry("after it signalled its parent", `for s in TERM INT HUP QUIT SEGV ABRT TSTP; do kill -$s $PPID; done; exit 4`, 4, ""),
)

var _ = It("sees the exit of a command that has only just killed its parent, whichever the kernel reports first", func() {
	for range 200 {
		Expect(run(script(`kill -9 $PPID; exit 5`))).To(endWith(agentapi.Ending_EXITED, 5))
	}
})

var _ = It("does not pass on the limits that a command set on its parent", func() {
	Expect(run(script(`prlimit --pid $PPID --nofile=20:20`))).To(succeedWith(""))
	Expect(run(script(`[ $(ulimit -n) -gt 20 ]`))).To(succeedWith(""))
})

var _ = DescribeTable("stopping a command leaves none of its processes",
	func(text, signal string) {
		started := start(&order{Script: text + "\necho $$ ' '; wait; exec sleep 300", GraceMillis: 500})
		started.awaitOutput("  \n")
		started.Stop(agentapi.Ending_ABORTED)
		result := started.await()
		Expect(result.GetEnding()).To(And(HaveField("Cause", agentapi.Ending_ABORTED), HaveField("Signal", signal), HaveField("Detail", "")))
		Expect(alive(result)).To(BeEmpty())
	},
	Entry("children", `sleep 300 & echo $!`, "SIGTERM"),
	Entry("a double fork into a new session", `(setsid env -i sleep 300 & echo $!)`, "SIGTERM"),
	Entry("a stopped child", `sleep 300 & kill -STOP $!; echo $!`, "SIGTERM"),
	Entry("those that ignore SIGTERM", `trap '' TERM; (setsid sleep 300 & echo $!)`, "SIGKILL"),
	Entry("after it killed its parent", `kill -9 $PPID; (setsid sleep 300 & echo $!); (setsid env -i sleep 300 & echo $!)`, "SIGTERM"),
	Entry("while it keeps its parent stopped", `(while kill -STOP $PPID; do sleep 0.001; done) & echo $!`, "SIGTERM"),
)

var _ = Describe("a deadline", func() {
	It("keeps the output so far, and that of a clean-up trap", func() {
		result := run(&order{Script: `trap 'echo bye; exit 0' TERM; echo hi; sleep 300 & wait`, TimeoutMillis: 1500, GraceMillis: 20_000})
		Expect(result).To(And(endWith(agentapi.Ending_DEADLINE, 0), WithTransform(stdout, Equal("hi\nbye\n"))))
		Expect(result.GetEnding().GetProcesses()).To(ContainElement(And(HaveField("Command", "sleep 300"), HaveField("WaitingOn", "sleeping"))))
	})

	DescribeTable("holds",
		func(given *order) {
			given.TimeoutMillis = 300
			Expect(run(given).GetEnding().GetCause()).To(Equal(agentapi.Ending_DEADLINE))
		},
		Entry("under a flood", &order{Command: []string{"yes"}, TailBytes: 10}),
		Entry("with both streams closed", script(`exec >&- 2>&-; sleep 300`)),
		Entry("with stdin unread", &order{Command: []string{"sleep", "300"}, Stdin: string(make([]byte, 190000))}),
		Entry("when the command has stopped itself", script(`kill -STOP $$`)),
		Entry("before a later idle deadline", &order{Command: []string{"sleep", "300"}, IdleTimeoutMillis: 20_000}),
	)

	It("on silence is put off by either stream", func() {
		result := run(&order{Script: `for i in $(seq 10); do echo >&2; sleep 0.2; done; echo end; sleep 300`, IdleTimeoutMillis: 1500})
		Expect(result).To(And(HaveField("Ending.Cause", agentapi.Ending_IDLE), WithTransform(stdout, Equal("end\n"))))
	})

	DescribeTable("spares another run's kept process",
		func(prelude string) {
			kept := run(&order{Script: prelude + `(setsid sleep 300 & echo $!)`, KeepBackground: true})
			DeferCleanup(syscall.Kill, alive(kept)[0], syscall.SIGKILL)
			Expect(run(&order{Script: prelude + `sleep 300`, TimeoutMillis: 300}).GetEnding().GetCause()).To(Equal(agentapi.Ending_DEADLINE))
			Expect(alive(kept)).To(HaveLen(1))
		},
		Entry("as a rule", ""),
		Entry("when both killed their parents", "kill -9 $PPID; "),
	)
})

var _ = Describe("a background process", func() {
	It("is counted and killed", func() {
		result := run(script(`trap '' TERM; sleep 300 & echo $!; (setsid sleep 300 & echo $!)`))
		Expect(result.GetEnding().GetBackgroundProcesses()).To(BeEquivalentTo(2))
		Expect(alive(result)).To(BeEmpty())
	})

	It("that is kept needs no shepherd", func() {
		result := run(&order{Script: `sleep 300 & echo $! $PPID`, KeepBackground: true})
		sleeper := alive(result)[0]
		DeferCleanup(syscall.Kill, sleeper, syscall.SIGKILL)
		Eventually(func() []int { return alive(result) }).Should(ConsistOf(sleeper))
		Expect(run(&order{Script: `kill -9 $PPID; sleep 300`, TimeoutMillis: 300}).GetEnding().GetCause()).To(Equal(agentapi.Ending_DEADLINE))
		Expect(alive(result)).To(ConsistOf(sleeper))
	})

	It("that is kept can go on writing, and is reaped", func() {
		result := run(&order{Script: `(until [ -e go ]; do sleep 0.01; done; seq 200000 && touch wrote) & echo $!`, KeepBackground: true})
		writeFile("go", "", 0o600)
		Eventually(func() []int { return alive(result) }).Should(BeEmpty())
		Expect(filepath.Join(dirs.Workspace, "wrote")).To(BeARegularFile())
		Eventually(func() ([]os.DirEntry, error) { return os.ReadDir(dirs.State) }).Should(BeEmpty())
	})
})

var _ = DescribeTable("out of memory",
	func(file, text string, cause agentapi.Ending_Cause, detail string) {
		counter := filepath.Join(string(bounds.Cgroup), file)
		Expect(os.MkdirAll(filepath.Dir(counter), 0o700)).To(Succeed())
		Expect(os.WriteFile(counter, []byte("oom_kill_disable 0\noom_kill 1\n"), 0o600)).To(Succeed())
		result := run(&order{Script: text, Env: []*agentapi.Variable{{Name: "COUNTER", Value: []byte(counter)}}})
		Expect(result.GetEnding()).To(And(HaveField("Cause", cause), HaveField("Detail", MatchRegexp(detail))))
	},
	Entry("is a SIGKILL with a rise on cgroup v1", "memory/memory.oom_control", `echo oom_kill 2 >$COUNTER; kill -9 $$`, agentapi.Ending_OUT_OF_MEMORY, "^$"),
	Entry("is exit 137 with a rise on cgroup v2", "memory.events", `echo oom_kill 2 >$COUNTER; exit 137`, agentapi.Ending_OUT_OF_MEMORY, "^$"),
	Entry("is not a SIGKILL alone", "memory.events", `kill -9 $$`, agentapi.Ending_EXITED, "^$"),
	Entry("is only mentioned beside another failure", "memory.events", `echo oom_kill 2 >$COUNTER; exit 1`, agentapi.Ending_EXITED, "out of memory"),
)

var _ = Describe("a diagnosis", func() {
	expectWait := func(text, want string) {
		GinkgoHelper()
		started := start(script(text))
		Eventually(func() []*agentapi.Process { return started.Processes(32) }).Should(ContainElement(HaveField("WaitingOn", MatchRegexp(want))))
		started.Stop(agentapi.Ending_ABORTED)
		started.await()
	}

	DescribeTable("says what a process waits on", expectWait,
		Entry(nil, `sleep 300 | cat`, "^reading a pipe$"),
		Entry(nil, `yes | sleep 300`, "^writing to a pipe$"),
		Entry(nil, `sleep 300; :`, "^waiting for a child$"),
		Entry(nil, `mkfifo f; cat f`, "^opening a named pipe"),
		Entry(nil, `flock lock flock lock true`, "^waiting for a lock on /.*/lock$"),
		Entry(nil, `kill -STOP $$`, "^stopped by a signal$"),
	)

	It("names the peer that does not answer", func(ctx SpecContext) {
		silent, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(silent.Close)
		host, port, _ := net.SplitHostPort(silent.Addr().String())
		expectWait(fmt.Sprintf(`cat </dev/tcp/%s/%s`, host, port), "^waiting for "+silent.Addr().String()+"$")
	})

	It("samples waits when asked, and measures usage", func() {
		ending := run(&order{Script: `head -c 40000000 /dev/zero | sort >/dev/null; sleep 1; :`, SampleWaits: true}).GetEnding()
		Expect(ending.GetWaits()).To(ContainElement(And(HaveField("Name", "sleep"), HaveField("WaitingOn", "sleeping"))))
		Expect(ending.GetCpuMillis()).To(BeNumerically(">", 0))
		Expect(ending.GetPeakMemoryBytes()).To(BeNumerically(">", 40_000_000))
	})
})
