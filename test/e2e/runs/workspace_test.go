//go:build e2e

package runs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("a workspace", func() {
	var ns *kit.Namespace
	BeforeEach(func() { ns = cluster.NewNamespace(kit.Restricted) })

	It("serves a coding agent's day", func() {
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{
			Runner: kit.Image(kit.Debian), Storage: &v1alpha1.Storage{Size: resource.MustParse("1Gi")},
		})
		do := func(script string) *v1alpha1.CommandRun { return ns.Run(kit.In(workspace, "set -e\n"+script)) }
		const fetch = "curl -s --retry 20 --retry-delay 1 --retry-connrefused localhost:8000/sum.py"

		By("cloning, editing and testing")
		Expect(do(`git config --global user.name Agent; git config --global user.email agent@example.com
git init -q /tmp/origin; cd /tmp/origin
echo 'def add(a, b): return a - b' >sum.py
printf 'test:\n\t@python3 -c "import sum; assert sum.add(1, 2) == 3"\n' >Makefile
git add .; git commit -qm start`)).To(kit.Print(""))
		Expect(do("git clone -q /tmp/origin .; make test")).To(And(kit.HaveVerdict(v1alpha1.ReasonNonZeroExit), HaveField("Status.Stderr.Text", ContainSubstring("AssertionError"))))
		Expect(do("sed -i 's/ - / + /' sum.py; rm -rf __pycache__; make test; git commit -qam fix; git log --format=%s")).To(kit.Print("fix\nstart\n"))

		By("leaving a server running through another command's timeout")
		Expect(do("python3 -m http.server --bind 127.0.0.1 >/tmp/out &")).To(And(kit.Print(""), HaveField("Status.BackgroundProcessCount", int32(1))))
		Expect(do(fetch)).To(kit.Print("def add(a, b): return a + b\n"))
		hung := kit.In(workspace, "exec 3<>/dev/tcp/127.0.0.1/8000; cat <&3")
		hung.TimeoutSeconds = 2
		Expect(ns.Run(hung)).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded, "`cat` was waiting for 127.0.0.1:8000"))
		Expect(do(fetch)).To(kit.Print("def add(a, b): return a + b\n"))

		By("suspending and resuming")
		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonSuspended))
		Eventually(ns.Pods).Should(BeEmpty())
		Expect(do("git log --format=%s; git config user.name")).To(kit.Print("fix\nstart\nAgent\n"))

		By("deleting it with its claim")
		claim := &corev1.PersistentVolumeClaim{}
		claim.Namespace, claim.Name = ns.Name, workspace.Status.ClaimName
		ns.Remove(workspace)
		Eventually(func() error { _, err := kit.Latest(ns, claim)(); return err }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	})

	It("on a pool's pod keeps its files when its container is killed", func() {
		pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: kit.Image(kit.Busybox)})
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{PoolName: v1alpha1.ObjectName(pool.Name)})
		busy := ns.Start(kit.In(workspace, "echo begun; sleep 0.5; echo kept >file; sleep 25"))
		Expect(ns.Run(kit.In(workspace, "until [ -s file ]; do sleep 0.1; done"))).To(kit.Print(""))
		pod := ns.Pod(workspace.Status.PodName)
		Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.Phase", corev1.PodRunning))
		Expect(cluster.NewNamespace().EnterNode().Signal("KILL", *pod)).To(Succeed())
		Expect(ns.Await(busy)).To(And(kit.HaveVerdict(v1alpha1.ReasonLost), HaveField("Status.Stdout.Text", "begun\n")))
		Expect(ns.Run(kit.In(workspace, "cat file"))).To(kit.Print("kept\n"))
	})
})
