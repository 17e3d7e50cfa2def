package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

type workspaceSpec = v1alpha1.CommandWorkspaceSpec

var _ = Describe("a workspace", func() {
	var stopManager func()
	storage := &v1alpha1.Storage{Size: resource.MustParse("1Gi")}
	BeforeEach(func() {
		newNamespace()
		stopManager = startManager()
	})

	It("gives its runs its variables and its directory, and tells the first run in a new container", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("s"), StringData: map[string]string{"key": "very-secret"}})
		workspace := ns.Workspace(kit.Parse[workspaceSpec](
			`{image: "local:1", workingDir: src/app, env: [{name: A, value: a}, {name: B, value: b}, {name: S, valueFrom: {secretKeyRef: {name: s, key: key}}}]}`))
		spec := kit.In(workspace, "echo $A $B $S ${PWD#*/workspace}")
		spec.Env = []v1alpha1.EnvVar{{Name: "B", Value: "own"}}
		Expect(ns.Run(spec)).To(And(kit.Print("a own *** /src/app\n"), HaveField("Status.Notices", ConsistOf(ContainSubstring("masked")))))
		before := ns.Run(spec).Status.AgentID
		kubelet.Kill(workspace.Status.PodUID, "Error")
		var run *v1alpha1.CommandRun
		Eventually(func() string {
			run = ns.Run(spec)
			return run.Status.AgentID
		}).ShouldNot(Equal(before))
		Expect(run).To(And(kit.Print("a own *** /src/app\n"), HaveField("Status.Notices", ConsistOf(ContainSubstring("masked"), ContainSubstring("was replaced")))))
		Expect(ns.Run(spec).Status.Notices).To(ConsistOf(ContainSubstring("masked")))
	})

	It("may come after its run, and keeps files and background processes between runs", func() {
		first := ns.Start(kit.Spec{WorkspaceName: "late", Script: "sleep 300 & echo $! >pid"})
		Eventually(kit.Latest(ns, first)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "does not exist"))
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{Name: "late", Spec: workspaceSpec{Runner: local}})
		Expect(ns.Await(first)).To(And(kit.Print(""), HaveField("Status.BackgroundProcessCount", int32(1))))
		Expect(ns.Run(kit.In(workspace, "kill $(cat pid) && echo alive"))).To(kit.Print("alive\n"))
	})

	It("masks earlier runs' Secrets in a new container and in a new pod, and stores only their names", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("api"), StringData: map[string]string{"token": "hunter2-token"}})
		kit.Add(ns, &corev1.Secret{Name: "private", StringData: map[string]string{"token": "not-for-runs"}})
		workspace := ns.Workspace(workspaceSpec{Runner: local, Storage: storage})
		save := kit.In(workspace, "echo $T not-for-runs >saved")
		save.Env = fromSecret("api", false)
		last := ns.Run(save)
		Expect(kit.Latest(ns, workspace)()).To(HaveField("Annotations", map[string]string{v1alpha1.MaskedSecretsAnnotation: "api/token"}))
		Expect(ns.Change(workspace, `{"metadata": {"annotations": {"`+v1alpha1.MaskedSecretsAnnotation+`": "api/token,private/token,../x,gone/key"}}}`)).To(Succeed())
		for _, replace := range []func(){func() { kubelet.Kill(last.Status.PodUID, "Error") }, func() { ns.Remove(ns.Pod(last.Status.PodName)) }} {
			replace()
			before := last.Status.AgentID
			Eventually(func() *v1alpha1.CommandRun {
				last = ns.Run(kit.In(workspace, "cat saved; env | grep -c '[*]\\|hunter'; true"))
				return last
			}).Should(And(HaveField("Status.AgentID", Not(Equal(before))), kit.HaveVerdict(v1alpha1.ReasonCompleted)))
			Expect(last).To(kit.Print("*** not-for-runs\n0\n"))
		}
	})

	It("runs a stated number at once, and the next in its turn", func() {
		workspace, log := ns.Workspace(workspaceSpec{Runner: local}), newJournal()
		blocked := kit.In(workspace, log.append("in")+"exec sleep 300")
		blocked.TimeoutSeconds = 300
		var busy *v1alpha1.CommandRun
		for range v1alpha1.MaxConcurrentRuns {
			busy = ns.Start(blocked)
		}
		Eventually(log.entries).Should(HaveLen(v1alpha1.MaxConcurrentRuns))
		next := ns.Start(kit.In(workspace, "echo next"))
		Eventually(kit.Latest(ns, next)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "64 runs at once"))
		ns.Remove(busy)
		Expect(ns.Await(next)).To(kit.Print("next\n"))
	})

	It("takes a pod from a pool, which it then outlives", func() {
		pool := ns.Pool(poolOf(1))
		warm, err := ns.Pods()
		Expect(err).NotTo(HaveOccurred())
		workspace := ns.Workspace(workspaceSpec{PoolName: v1alpha1.ObjectName(pool.Name)})
		Expect(workspace.Status.PodUID).To(Equal(warm[0].UID))
		Eventually(ns.Pods).Should(HaveLen(2))
		ns.Remove(pool)
		Eventually(ns.Pods).Should(ConsistOf(HaveField("OwnerReferences", ConsistOf(HaveField("UID", workspace.UID)))))
		Expect(ns.Run(kit.In(workspace, "echo ok"))).To(kit.Print("ok\n"))
	})

	It("keeps its files through a restart, which ends the runs in flight", func() {
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		ns.Run(kit.In(workspace, "echo kept >file"))
		busy, log := startBusy(kit.In(workspace, ""))
		kubelet.Kill(workspace.Status.PodUID, "Error")
		Expect(ns.Await(busy)).To(And(kit.HaveVerdict(v1alpha1.ReasonLost), HaveField("Status.Stdout.Text", "begun\n")))
		Expect(ns.Run(kit.In(workspace, "cat file"))).To(kit.Print("kept\n"))
		Expect(log.entries()).To(HaveLen(1))
	})

	It("without storage refuses runs once its pod is gone", func() {
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		ns.Remove(ns.Pod(workspace.Status.PodName))
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionStalled, v1alpha1.ReasonPodLost))
		Expect(ns.Run(kit.In(workspace, "true"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "files went with it"))
		Eventually(ns.Pods).Should(BeEmpty())
	})

	It("with storage outlives its pod, but not its claim", func() {
		workspace := ns.Workspace(workspaceSpec{Runner: local, Storage: storage})
		replacePod := func() {
			old := workspace.Status.PodUID
			ns.Remove(ns.Pod(workspace.Status.PodName))
			Eventually(kit.Latest(ns, workspace)).Should(HaveField("Status.PodUID", Not(Equal(old))))
		}
		ns.Run(kit.In(workspace, "echo kept >file; echo home >~/file"))
		replacePod()
		Expect(ns.Run(kit.In(workspace, "cat file ~/file"))).To(kit.Print("kept\nhome\n"))

		Expect(kit.Latest(ns, workspace)()).To(kit.BeReady())
		ns.Remove(&corev1.PersistentVolumeClaim{Namespace: ns.Name, Name: workspace.Status.ClaimName})
		replacePod()
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionStalled, v1alpha1.ReasonStorageLost))
	})

	It("takes the first run after a refusal's fix", func() {
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: workspaceSpec{Runner: v1alpha1.Runner{Image: local.Image, Network: v1alpha1.NetworkCluster}}})
		Expect(ns.Run(kit.In(workspace, "true"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, v1alpha1.AllowClusterNetworkLabel))
		Expect(ns.Change(&corev1.Namespace{Name: ns.Name}, `{"metadata": {"labels": {"`+v1alpha1.AllowClusterNetworkLabel+`": "true"}}}`)).To(Succeed())
		Expect(ns.Run(kit.In(workspace, "true"))).To(kit.Print(""))
	})

	It("does not start empty after a restore from a backup", func() {
		restored := metav1.ObjectMeta{Labels: map[string]string{"velero.io/restore-name": "r"}}
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{ObjectMeta: restored, Spec: workspaceSpec{Runner: local, Storage: storage}})
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionStalled, v1alpha1.ReasonRefused, "restored"))
	})

	It("is suspended only when idle, and resumed by a run or on request", func() {
		workspace := ns.Workspace(workspaceSpec{Runner: local, Storage: storage})
		suspended := kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonSuspended)
		ns.Run(kit.In(workspace, "echo kept >file"))
		_, log := startBusy(kit.In(workspace, ""))
		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
		Consistently(kit.Latest(ns, workspace), 2*time.Second).Should(kit.BeReady())
		log.open()
		Eventually(kit.Latest(ns, workspace)).Should(suspended)
		Expect(ns.Run(kit.In(workspace, "cat file"))).To(kit.Print("kept\n"))
		Eventually(ns.Pods).Should(BeEmpty())

		Expect(ns.Change(workspace, `{"metadata": {"annotations": {"`+v1alpha1.ResumeAnnotation+`": "1"}}, "spec": {"suspendAfterIdleSeconds": null}}`)).To(Succeed())
		Eventually(kit.Latest(ns, workspace)).Should(kit.BeReady())
	})

	DescribeTable("is deleted when idle",
		func(spec workspaceSpec) {
			spec.Runner = local
			eventuallyGone(kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: spec}))
			Eventually(ns.Pods).Should(BeEmpty())
		},
		Entry("with its pod", workspaceSpec{DeleteAfterIdleSeconds: 1}),
		Entry("while suspended", workspaceSpec{Storage: storage, SuspendAfterIdleSeconds: 1, DeleteAfterIdleSeconds: 3}),
	)

	It("ends its runs when deleted, and passes none on to a namesake", func() {
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		busy, _ := startBusy(kit.In(workspace, ""))
		stuck := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: workspaceSpec{PoolName: "absent"}})
		waiting := ns.Start(kit.In(stuck, "true"))
		Eventually(kit.Latest(ns, waiting)).Should(HaveField("Status.WorkspaceUID", stuck.UID))

		stopManager()
		for _, old := range []*v1alpha1.CommandWorkspace{workspace, stuck} {
			ns.Remove(old)
			kit.Add(ns, &v1alpha1.CommandWorkspace{Name: old.Name, Spec: workspaceSpec{Runner: local}})
		}
		startManager()
		Expect(ns.Await(busy)).To(And(kit.HaveVerdict(v1alpha1.ReasonCanceled, "workspace", "deleted"), HaveField("Status.Stdout.Text", "begun\n")))
		Expect(ns.Await(waiting)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "deleted"))
		Expect(ns.Run(kit.In(workspace, "true")).Status.PodName).NotTo(Equal(busy.Status.PodName))
	})
})
