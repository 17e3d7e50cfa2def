//go:build e2e

package runs_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// These commands exhaust what a pod has, so they run in a pod only.
var _ = Describe("a workspace's other work survives a command that", func() {
	var (
		ns        *kit.Namespace
		workspace *v1alpha1.CommandWorkspace
		agentID   string
	)
	do := func(script string) *v1alpha1.CommandRun {
		spec := kit.In(workspace, script)
		spec.TimeoutSeconds = 80
		return ns.Run(spec)
	}
	// The server is larger than what any of these commands gets to hold.
	const server = `python3 -c 'import time; held = b"x" * 280_000_000; print(flush=True); time.sleep(900)' >up & until [ -s up ]; do sleep 0.1; done; echo $! >server`
	BeforeEach(func() {
		ns = cluster.NewNamespace(kit.Restricted)
		limits := kit.Parse[v1alpha1.Resources]("{limits: {memory: 512Mi, ephemeral-storage: 400Mi}, requests: {memory: 64Mi}}")
		workspace = ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: kit.Debian, Resources: &limits})
		agentID = do(server).Status.AgentID
	})
	AfterEach(func() {
		Expect(do("kill -0 $(cat server) && grep -h '^oom_kill ' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null; true")).
			To(And(kit.Print("oom_kill 0\n"), HaveField("Status.AgentID", agentID)))
	})
	endAs := func(reason string) OmegaMatcher {
		return And(kit.HaveVerdict(reason), HaveField("Status.Stdout.Text", "before\n"))
	}

	It("takes memory at 500 MB/s", func() {
		Expect(do(`sleep 1; echo before; python3 -c 'import time
held = []
while True: held.append(b"x" * 5_000_000); time.sleep(0.008)'`)).To(endAs(v1alpha1.ReasonOOMKilled))
	})

	It("fills files in memory", func() {
		Expect(do(`sleep 1; python3 -c 'import time; held = b"x" * 165_000_000; print(flush=True); time.sleep(900)' >second & until [ -s second ]; do sleep 0.1; done; sleep 3`)).To(kit.Print(""))
		Expect(do("echo before; for i in $(seq 60); do head -c 1048576 /dev/zero >>/dev/shm/big; done; sleep 5")).To(endAs(v1alpha1.ReasonOOMKilled))
		Expect(do("rm /dev/shm/big")).To(kit.Print(""))
	})

	It("fills the page cache, which is no fault", func() {
		Expect(do("for i in 1 2 3; do head -c 300000000 /dev/zero >big; cat big >/dev/null; done; rm big")).To(kit.Print(""))
	})

	DescribeTable("fills the disk",
		func(file string) {
			Expect(do("echo before; while :; do head -c 5000000 /dev/zero >>" + file + "; sleep 0.005; done")).To(endAs(v1alpha1.ReasonDiskLimitExceeded))
			Expect(do("sleep 0.3; size=$(stat -c %s " + file + "); rm " + file + "; echo $((size > 300 << 20 && size < 400 << 20))")).To(kit.Print("1\n"))
		},
		Entry("in the workspace", "big"), Entry("in the image's own directories", "/var/tmp/big"),
	)

	It("reserves more than the disk limit at once", func() {
		Expect(do("echo before; echo kept >big; fallocate -l 1G big; sleep 5")).To(endAs(v1alpha1.ReasonDiskLimitExceeded))
		Expect(do("head -n 1 big; echo $(stat -c %s big) $(($(du -k big | cut -f1) < 100))")).To(kit.Print("kept\n1073741824 1\n"))
	})

	It("is an upload that would fill the disk", func() {
		_, err := kit.Program("sh", "-c", `head -c 900000000 /dev/zero | kubectl cmdrun cp --namespace "$0" - "$1":big`, ns.Name, workspace.Name)
		Expect(err).To(MatchError(ContainSubstring("near its disk limit")))
		Expect(do("ls -A")).To(kit.Print("server\nup\n"))
	})

	It("keeps stopping everything while others start", func() {
		stopper := kit.In(workspace, "while :; do kill -STOP -1; done")
		stopper.TimeoutSeconds = 5
		runs := []*v1alpha1.CommandRun{ns.Start(stopper)}
		for range 40 {
			runs = append(runs, ns.Start(kit.Spec{WorkspaceName: stopper.WorkspaceName, Command: []string{"echo"}, TimeoutSeconds: 3}))
		}
		for _, run := range runs {
			ns.Await(run)
		}
		Expect(runs[0]).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded))
	})

	It("leaves many processes behind, which cost no more than themselves", func() {
		for range 100 {
			Expect(do("sleep 900 &")).To(kit.Print(""))
		}
		Eventually(do).WithArguments("echo $(pgrep -cx sleep) $(($(ps -eL | wc -l) < 170))").Should(kit.Print("100 1\n"))
	})
})

var _ = It("starts a command although earlier ones have left processes up to the node's limit", func() {
	ns := cluster.NewNamespace(kit.Restricted)
	workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: withMemory(kit.Debian, "3Gi")})
	Expect(ns.Run(kit.In(workspace, "sleep 900 & echo $! >server"))).To(kit.Print(""))
	Expect(ns.Run(kit.In(workspace, `#!/usr/bin/python3
import os, threading, time
def fill():
    while True:
        try:
            threading.Thread(target=time.sleep, args=[900]).start()
        except RuntimeError:
            return
threading.stack_size(65536)
if not os.fork():
    time.sleep(1)
    fill()
    print(flush=True, file=open("full", "w"))
    time.sleep(900)`))).To(kit.Print(""))
	Eventually(ns.Run).WithArguments(kit.In(workspace, "[ -s full ] && kill -0 $(cat server)")).WithPolling(3 * time.Second).
		Should(kit.HaveVerdict(v1alpha1.ReasonCompleted, "ran out of process IDs"))
})

var _ = It("gives a workspace whose agent hangs a new one, with its files", func() {
	ns := cluster.NewNamespace(kit.Restricted)
	workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(kit.Busybox)})
	spec := kit.In(workspace, "echo kept >file; sleep 900")
	spec.TimeoutSeconds = 900
	busy := ns.Start(spec)
	Expect(ns.Run(kit.In(workspace, "until [ -s file ]; do sleep 0.1; done"))).To(kit.Print(""))
	pod := ns.Pod(workspace.Status.PodName)
	Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.Phase", corev1.PodRunning))
	Expect(cluster.NewNamespace().EnterNode().Signal("STOP", *pod)).To(Succeed())
	Eventually(kit.Latest(ns, busy)).WithTimeout(3 * time.Minute).Should(kit.HaveVerdict(v1alpha1.ReasonLost, "lost its agent"))
	Expect(ns.Run(kit.In(workspace, "cat file"))).To(kit.Print("kept\n"))
})
