//go:build e2e

package runs_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/images"
	"github.com/commandrun/commandrun/test/kit"
)

const (
	allowRoot = v1alpha1.AllowRootLabel + "=true"
	baseline  = "pod-security.kubernetes.io/enforce=baseline"
)

// taskImage is built as root, with a repository in dir, tools in root's home, and the user agent.
func taskImage(name, dir, user string) string {
	GinkgoHelper()
	tag := "localhost/task-" + name + ":1"
	Expect(images.Derive(tag, kit.Busybox, v1.Config{WorkingDir: dir, User: user, Env: []string{"PATH=/root/tools:/bin"}},
		images.Entry{Path: "/etc/passwd", Mode: 0o644, Content: "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\n"},
		images.Entry{Path: "/home/agent/", Mode: 0o700, UID: 1000},
		images.Entry{Path: "/root/", Mode: 0o700},
		images.Entry{Path: "/root/tools/tool", Mode: 0o755, Content: "#!/bin/sh\necho " + name},
		images.Entry{Path: dir + "/", Mode: 0o755},
		images.Entry{Path: dir + "/code", Mode: 0o444, Content: "broken\n"},
		images.Entry{Path: dir + "/private", Mode: 0o600, Content: "answer\n"},
		images.Entry{Path: "/tmp/", Mode: 0o1777},
		images.Entry{Path: "/tmp/cache", Mode: 0o644, Content: "cached\n"},
	)).To(Succeed())
	return tag
}

func as(user v1alpha1.RunAs, spec kit.Spec) kit.Spec {
	spec.RunAs = user
	return spec
}

func haveNotice(parts ...string) OmegaMatcher {
	var all []OmegaMatcher
	for _, part := range parts {
		all = append(all, ContainSubstring(part))
	}
	return HaveField("Status.Notices", ContainElement(And(all...)))
}

var _ = Describe("an image", Ordered, ContinueOnFailure, func() {
	var inWorkspace, inTestbed, ofAgent string
	BeforeAll(func() {
		inWorkspace, inTestbed, ofAgent = taskImage("a", "/workspace", ""), taskImage("b", "/testbed", ""), taskImage("c", "/app/src", "1000")
	})
	alone := func(image, script string) kit.Spec { return kit.Spec{Runner: kit.Image(image), Script: script} }
	replaceContainer := func(ns *kit.Namespace, workspace *v1alpha1.CommandWorkspace) {
		GinkgoHelper()
		pod := ns.Pod(workspace.Status.PodName)
		Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.ContainerStatuses", HaveEach(HaveField("Ready", true))))
		Expect(cluster.NewNamespace().EnterNode().Signal("KILL", *pod)).To(Succeed())
		Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.ContainerStatuses", ContainElement(And(HaveField("RestartCount", int32(1)), HaveField("Ready", true)))))
	}

	It("has all that the default user can read, writable, and a notice of the rest", func() {
		ns := cluster.NewNamespace(kit.Restricted)
		run := ns.Run(alone(inWorkspace, "set -e; stat -c %Y code; echo more | tee -a code /tmp/cache >/dev/null; cat code /tmp/cache; id -u agent; find . ~ -maxdepth 0 -perm -2"))
		Expect(run).To(And(kit.Print(fmt.Sprintln(images.Built.Unix())+"broken\nmore\ncached\nmore\n1000\n"), haveNotice("/workspace/private", "runAs")))
	})

	It("names runAs where the default user is in the way", func() {
		ns := cluster.NewNamespace(kit.Restricted)
		Expect(ns.Run(kit.Spec{Runner: kit.Image(inTestbed), Command: []string{"tool"}})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "/root/tools", "runAs"))
		Expect(ns.Run(alone(inTestbed, "pwd"))).To(And(kit.Print("/testbed\n"), haveNotice("cannot write", "runAs")))
	})

	It("runs as its own user, and as root only while the namespace allows it", func(ctx SpecContext) {
		ns := cluster.NewNamespace(baseline)
		label := func(value string) {
			Expect(kit.Program("kubectl", "label", "--overwrite", "namespace", ns.Name, v1alpha1.AllowRootLabel+"="+value)).Error().NotTo(HaveOccurred())
		}
		beRefused := kit.HaveVerdict(v1alpha1.ReasonStartFailed, allowRoot)
		Expect(ns.Run(as("image", alone(ofAgent, "echo $(whoami) $HOME $PWD")))).To(kit.Print("agent /home/agent /app/src\n"))
		asBuilt := v1alpha1.Runner{Image: inTestbed, RunAs: "image"}
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: v1alpha1.CommandWorkspaceSpec{Runner: asBuilt}})
		pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: asBuilt}})
		const script = "echo $(tool) $(whoami) $HOME $PWD"
		everywhere := []kit.Spec{{Runner: asBuilt, Script: script}, kit.In(workspace, script), kit.On(pool, script)}
		for _, spec := range everywhere {
			Expect(ns.Run(spec)).To(beRefused)
		}
		label("true")
		for _, spec := range everywhere {
			Expect(ns.Run(spec)).To(kit.Print("b root /root /testbed\n"))
		}
		Eventually(kit.Latest(ns, pool)).Should(kit.BeReady())
		label("false")
		for _, spec := range everywhere {
			Expect(ns.Run(spec)).To(beRefused)
		}
		files := newClient(ns).Files(workspace.Name)
		Expect(files.Write(ctx, "new", strings.NewReader(""), 0)).To(MatchError(ContainSubstring(allowRoot)))
		Expect(files.Stat(ctx, "code")).To(HaveField("Size", int64(7)))
	})

	It("keeps users apart in one workspace, for commands and files alike", func(ctx SpecContext) {
		ns := cluster.NewNamespace(baseline, allowRoot)
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: inTestbed, RunAs: "agent", WorkingDir: "/testbed"})
		Expect(ns.Run(kit.In(workspace, "echo $(id -G) $USER $HOME $(cut -d' ' -f19 /proc/$$/stat); echo fixed >code; ! cat private"))).To(kit.Print("1000 agent /home/agent 19\n"))
		verifier := ns.Start(as("root", kit.In(workspace, "echo $0 >started; until [ -e tried ]; do sleep 0.1; done; cat private")))
		Expect(ns.Run(kit.In(workspace, "until [ -s started ]; do sleep 0.1; done; s=$(cat started); cat $s || rm -f $s || mv $s $s.old || touch tried"))).To(kit.Print(""))
		Expect(ns.Await(verifier)).To(kit.Print("answer\n"))
		stuck := kit.In(workspace, "sleep 300 | cat")
		stuck.TimeoutSeconds = 1
		Expect(ns.Run(stuck)).To(And(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded), HaveField("Status.Processes", ContainElement(HaveField("WaitingOn", "reading a pipe")))))

		files := newClient(ns).Files(workspace.Name)
		Expect(files.Write(ctx, "private", strings.NewReader("forged"), 0)).To(MatchError(ContainSubstring("permission denied")))
		Expect(files.Open(ctx, "private")).Error().To(MatchError(ContainSubstring("permission denied")))
		Expect(files.Write(ctx, "~/mine", strings.NewReader(""), 0)).To(Succeed())
		Expect(files.As("root").Write(ctx, "code", strings.NewReader("reset"), 0)).To(Succeed())
		Expect(ns.Run(kit.In(workspace, "stat -c %U ~/mine code private"))).To(kit.Print("agent\nagent\nroot\n"))

		local := filepath.Join(GinkgoT().TempDir(), "copy")
		Expect(files.Download(ctx, ".", local)).Error().To(MatchError(ContainSubstring(`cannot read "private"`)))
		Expect(os.ReadDir(local)).To(HaveLen(3))

		forced := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(inTestbed)})
		Expect(ns.Run(as("root", kit.In(forced, "id")))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "agent is root"))
	})

	It("gives its user nothing of a kept directory that they could not enter, and a run's own user a home", func() {
		ns := cluster.NewNamespace(baseline, allowRoot)
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: inTestbed, RunAs: "agent", KeepPaths: []string{"/root"}})
		Expect(ns.Run(as("root", kit.In(workspace, "stat -c '%U %a' /root /root/tools/tool /tmp")))).To(kit.Print("root 700\nroot 755\nroot 1777\n"))
		Expect(ns.Run(as("1234", kit.In(workspace, "touch ~/mine; stat -c '%u %a' ~")))).To(kit.Print("1234 700\n"))
	})

	It("is refused at once where a kept path is a file", func() {
		ns := cluster.NewNamespace(kit.Restricted)
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(inTestbed), WorkingDir: "/testbed/code"}})
		Expect(ns.Run(kit.In(workspace, "true"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "/testbed/code", "not a directory", "keepPaths"))
	})

	It("never passes its original off as the edited directory", func() {
		ns := cluster.NewNamespace(allowRoot)
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: inTestbed, RunAs: "image"})
		Expect(ns.Run(kit.In(workspace, "echo fixed >code"))).To(And(kit.Print(""), haveNotice("/testbed", "workingDir", "keepPaths")))
		replaceContainer(ns, workspace)
		Expect(ns.Run(kit.In(workspace, "cat code"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "was replaced", "/testbed"))
		elsewhere := kit.In(workspace, "true")
		elsewhere.WorkingDir = "/workspace"
		Expect(ns.Run(elsewhere)).To(And(kit.Print(""), haveNotice("was replaced")))
	})

	It("keeps edits and deletions in kept paths through a new container and a new pod", func() {
		ns := cluster.NewNamespace(allowRoot)
		workspace := ns.Workspace(kit.Parse[v1alpha1.CommandWorkspaceSpec](
			`{image: "` + inTestbed + `", runAs: image, workingDir: /testbed, keepPaths: [/root, "/a $(HOME)"], storage: {size: 10Mi}}`))
		Expect(ns.Run(kit.In(workspace, "echo fixed >code; rm private; tool | tee ~/note >'/a $(HOME)/f'"))).To(And(kit.Print(""), HaveField("Status.Notices", BeEmpty())))
		look := kit.In(workspace, "ls; cat code ~/note /a*/f")
		replaceContainer(ns, workspace)
		Expect(ns.Run(look)).To(And(kit.Print("code\nfixed\nb\nb\n"), haveNotice("was replaced")))
		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonSuspended))
		Expect(ns.Run(look)).To(And(kit.Print("code\nfixed\nb\nb\n"), haveNotice("was replaced")))
	})

	It("takes the place of a template's, without its privileges", func() {
		ns := cluster.NewNamespace()
		spec := kit.Spec{Runner: ns.Template(`containers: [{name: a, image: "debian:12", env: [{name: A, value: a}]}]`), Script: "echo $A $(id -u) $(cat code)"}
		spec.Image = inWorkspace
		Expect(ns.Run(spec)).To(kit.Print("a 65532 broken\n"))
	})

	DescribeTable("starts within a quota that has room for its container alone",
		func(limitRange string, initContainers int) {
			ns := cluster.NewNamespace(kit.Restricted)
			kit.Add(ns, &corev1.LimitRange{Spec: kit.Parse[corev1.LimitRangeSpec]("limits: [" + limitRange + "]")})
			quota := kit.Add(ns, &corev1.ResourceQuota{Spec: kit.Parse[corev1.ResourceQuotaSpec](
				"hard: {requests.cpu: 10m, requests.memory: 128Mi, limits.cpu: 2, limits.memory: 1Gi, limits.ephemeral-storage: 10Gi}")})
			Eventually(kit.Latest(ns, quota)).Should(HaveField("Status.Hard", Not(BeEmpty())))
			spec := alone(inWorkspace, "cat code; seq 100000 >&2")
			Expect(ns.Run(spec)).To(kit.Print("broken\n"))
			Expect(ns.Pods()).To(ConsistOf(HaveField("Spec.InitContainers", HaveLen(initContainers))))
		},
		Entry("with no init container", "", 0),
		Entry("with init containers where each container must request something", "{type: Container, min: {cpu: 10m}}", 2),
	)

	It("serves thirty tasks at once, from several images and with no template", func(ctx SpecContext) {
		runs := newClient(cluster.NewNamespace(baseline, allowRoot))
		var tasks errgroup.Group
		for number := range 30 {
			tasks.Go(func() error {
				defer GinkgoRecover()
				image := [][2]string{{inWorkspace, "/workspace"}, {inTestbed, "/testbed"}, {ofAgent, "/app/src"}}[number%3]
				Expect(doTask(ctx, runs, fmt.Sprint("task-", number), image[0], image[1])).To(Equal(fmt.Sprintf("%c task-%d agent\n", 'a'+number%3, number)))
				return nil
			})
		}
		Expect(tasks.Wait()).To(Succeed())
	})
})

func newClient(ns *kit.Namespace) *commandrun.Client {
	runs, err := commandrun.New(cluster.Config, ns.Name)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(runs.Close)
	return runs
}

// doTask takes the steps of docs/images.md, and returns the task's file.
func doTask(ctx context.Context, runs *commandrun.Client, name, image, dir string) string {
	spec := kit.Parse[v1alpha1.CommandWorkspaceSpec]("{runAs: agent, resources: {requests: {memory: 16Mi}}}")
	spec.Image, spec.WorkingDir, spec.Env = image, dir, []v1alpha1.EnvVar{{Name: "TASK", Value: name}}
	workspace, err := runs.CreateWorkspace(ctx, name, spec)
	Expect(err).NotTo(HaveOccurred())
	files := runs.Files(name)
	Expect(runs.Run(ctx, as("root", kit.In(workspace, "tool >/etc/installed")))).To(kit.Print(""))
	Expect(runs.Run(ctx, kit.In(workspace, "echo $(cat /etc/installed) $TASK $(whoami) >code"))).To(kit.Print(""))
	Expect(files.As("root").Write(ctx, "/root/verify", strings.NewReader("#!/bin/sh\n! grep broken code && cat private"), 0o700)).To(Succeed())
	Expect(runs.Run(ctx, as("root", kit.In(workspace, "/root/verify")))).To(kit.Print("answer\n"))
	file, err := files.Open(ctx, "code")
	Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	content, err := io.ReadAll(file)
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

var _ = It("gives shared memory half the memory limit, and tools the CPU limit", func() {
	limits := kit.Parse[v1alpha1.Resources]("limits: {cpu: 500m, memory: 600Mi}")
	spec := kit.Spec{Image: kit.Debian, Resources: &limits, Script: "echo $(df --output=size -m /dev/shm | tail -n 1) $(nproc); oops"}
	Expect(cluster.NewNamespace(kit.Restricted).Run(spec)).To(And(
		HaveField("Status.Stdout.Text", "300 1\n"), HaveField("Status.Stderr.Text", "/.run/script: line 1: oops: command not found\n")))
})
