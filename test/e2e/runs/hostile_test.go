//go:build e2e

package runs_test

import (
	"runtime"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// These commands signal broadly and fork without end, so they run in a pod only.
var _ = Describe("an agent", Ordered, ContinueOnFailure, func() {
	var ns *kit.Namespace
	var workspace *v1alpha1.CommandWorkspace
	var agentID string
	BeforeAll(func() {
		ns = cluster.NewNamespace(kit.Restricted)
		workspace = ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: withMemory(kit.Debian, "3Gi")})
		agentID = ns.Run(kit.In(workspace, "true")).Status.AgentID
	})

	// Every process but the agent and its shepherds. The check must list itself.
	expectClean := func() {
		GinkgoHelper()
		check := ns.Run(kit.In(workspace, `exec ps -N -C exe,agent -o comm=`))
		Expect(check).To(And(kit.Print("ps\n"), HaveField("Status.AgentID", agentID)))
	}

	DescribeTable("reports a command that",
		func(script string) {
			spec := kit.In(workspace, script+"\nsleep 0.2; echo alive")
			spec.BackgroundProcessPolicy = v1alpha1.BackgroundKill
			// A tool that is missing or misused would complain.
			Expect(ns.Run(spec)).To(And(kit.Print("alive\n"), HaveField("Status.Stderr.Text", "")))
			expectClean()
		},
		Entry("sends it every signal", `for s in $(seq 64); do kill -$s 1; done`),
		Entry("sends every thread of it a queued signal", `for t in $(ls /proc/1/task); do for s in SEGV BUS ABRT QUIT TERM; do /bin/kill -q 1 -s $s $t; done; done`),
		Entry("kills everything", `sleep 300 & disown; kill -9 -1`),
		Entry("stops everything", `sleep 300 & kill -STOP -1`),
		Entry("kills it by name", `pkill -9 agent; pkill -9 -f '^/.commandrun'`),
		Entry("limits its descriptors", `for t in $(ls /proc/1/task); do prlimit --pid $t --nofile=0:0 2>&1 | grep -q 'not permitted' || echo limited; done`),
		Entry("looks into it", `{ cat /proc/1/environ /proc/1/mem; ls /proc/1/fd; } 2>&1 | grep -c 'Permission denied' | grep -vx 3`),
		Entry("removes all it can", `touch a; rm -rf /.commandrun /tmp /workspace ~ /dev/shm 2>/dev/null; ls`),
		Entry("asks to be traced", `exec python3 -c 'import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.kill(os.getpid(), 28); print("alive")'`),
		Entry("logs through a process substitution", `exec > >(cat)`),
	)

	It("tells a 32-bit program's calls apart", func() {
		architecture := map[string]string{"amd64": "386", "arm64": "arm"}[runtime.GOARCH]
		program, err := gexec.BuildWithEnvironment("./testdata/limits32", []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + architecture})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(gexec.CleanupBuildArtifacts)
		Expect(kit.Program("kubectl", "cmdrun", "cp", "--namespace", ns.Name, program, workspace.Name+":limits32")).Error().NotTo(HaveOccurred())
		Expect(ns.Run(kit.In(workspace, "./limits32"))).To(kit.Print("limit the agent: operation not permitted\nlimit itself: <nil>\nrename: <nil>\n"))
	})

	DescribeTable("ends at the deadline a command that",
		func(script string) {
			spec := kit.In(workspace, script)
			spec.TimeoutSeconds, spec.TerminationGracePeriodSeconds = 2, new(int32(1))
			run := ns.Run(spec)
			Expect(run).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded))
			Expect(run.Verdict().Message).NotTo(ContainSubstring("outlasted"))
			expectClean()
		},
		Entry("forks without end", `trap '' TERM; f() { f | f & }; f 2>/dev/null; while :; do :; done`),
		Entry("spins in a thousand sessions", `#!/usr/bin/python3
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(10):
    try:
        os.fork() or os.setsid()
    except OSError:
        pass
while True:
    pass`),
		Entry("keeps changing its PID and session", `#!/usr/bin/python3
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork():
    time.sleep(300)
while True:
    os.fork() and os._exit(0)
    os.setsid()`),
		Entry("keeps stopping everything", `while :; do kill -STOP -1; done`),
	)
})
