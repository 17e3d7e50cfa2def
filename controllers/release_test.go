package controllers_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

func versionOf(image, version string) string {
	return fmt.Sprintf(`{"containers": [{"name": "app", "image": %q, "env": [{"name": "V", "value": %q}]}]}`, image, version)
}

func annotated(key, value string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Annotations: map[string]string{key: value}}
}

var _ = Describe("a template that is applied after what names it", func() {
	var (
		runner   v1alpha1.Runner
		template *corev1.PodTemplate
	)
	upgrade := func(version string) {
		GinkgoHelper()
		Expect(ns.Change(template, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "template": {"spec": %s}}`,
			v1alpha1.ReleaseAnnotation, version, versionOf(local.Image, version)))).To(Succeed())
	}
	BeforeEach(func() {
		newNamespace()
		startManager()
		runner = ns.Template(versionOf(local.Image, "old"))
		template = &corev1.PodTemplate{Namespace: ns.Name, Name: string(runner.PodTemplateName)}
	})

	It("is awaited by all that Helm has applied", func() {
		pool, byHelm := ns.Pool(v1alpha1.CommandPoolSpec{Runner: runner}), annotated("meta.helm.sh/release-name", "shop")
		workspace := kit.Add(ns, &v1alpha1.CommandWorkspace{ObjectMeta: *byHelm.DeepCopy(), Spec: workspaceSpec{Runner: runner}})
		var started []*v1alpha1.CommandRun
		for _, spec := range []kit.Spec{{Runner: runner, Script: "echo $V"}, kit.On(pool, "echo $V"), kit.In(workspace, "echo $V")} {
			started = append(started, kit.Add(ns, &v1alpha1.CommandRun{ObjectMeta: *byHelm.DeepCopy(), Spec: spec}))
		}
		Eventually(kit.Latest(ns, started[0])).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "the rest of its release"))
		upgrade("new")
		for _, run := range started {
			Expect(ns.Await(run)).To(kit.Print("new\n"))
		}
	})

	It("is awaited for any time by what asks for its release", func() {
		release := annotated(v1alpha1.ReleaseAnnotation, "new")
		pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: runner})
		own := kit.Add(ns, &v1alpha1.CommandRun{ObjectMeta: *release.DeepCopy(), Spec: kit.Spec{Runner: runner, Script: "echo $V"}})
		pooled := kit.Add(ns, &v1alpha1.CommandRun{ObjectMeta: *release.DeepCopy(), Spec: kit.On(pool, "echo $V")})
		Eventually(kit.Latest(ns, own)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "PodTemplate", `commandrun.dev/release="new"`))
		Eventually(kit.Latest(ns, pooled)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "CommandPool", `commandrun.dev/release="new"`))
		Expect(ns.Run(kit.On(pool, "echo $V"))).To(kit.Print("old\n"))
		Expect(ns.Change(pool, fmt.Sprintf(`{"metadata": {"annotations": {%q: "new"}}}`, v1alpha1.ReleaseAnnotation))).To(Succeed())
		Consistently(kit.Latest(ns, pooled), time.Second).Should(kit.HaveVerdict(v1alpha1.ReasonPending))
		upgrade("new")
		Expect(ns.Await(own)).To(kit.Print("new\n"))
		Expect(ns.Await(pooled)).To(kit.Print("new\n"))
	})

	It("replaces a pod that has had no command yet", func() {
		Expect(ns.Change(template, `{"template": {"spec": `+versionOf(standin.AbsentImage, "old")+`}}`)).To(Succeed())
		run, workspace := ns.Start(kit.Spec{Runner: runner, Script: "echo $V"}), kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: workspaceSpec{Runner: runner}})
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "ErrImagePull"))
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPending, "ErrImagePull"))
		upgrade("new")
		Expect(ns.Await(run)).To(kit.Print("new\n"))
		Expect(ns.Run(kit.In(workspace, "echo $V >file"))).To(kit.Print(""))
		upgrade("newer")
		Expect(ns.Run(kit.In(workspace, "echo $V; cat file"))).To(kit.Print("new\nnew\n"))
	})
})

var _ = Describe("a workload", func() {
	const selected = `selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}, spec: %s}`
	add := func(apiVersion string, kind v1alpha1.WorkloadKind, spec string) (*unstructured.Unstructured, *v1alpha1.Workload) {
		GinkgoHelper()
		object := kit.Parse[unstructured.Unstructured](fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: shop}, spec: {%s}}", apiVersion, kind, spec))
		return kit.Add(ns, &object), &v1alpha1.Workload{Kind: kind, Name: "shop"}
	}
	open := func(object client.Object) {
		GinkgoHelper()
		Expect(ns.Change(object, fmt.Sprintf(`{"metadata": {"labels": {%q: "true"}}}`, v1alpha1.UsableLabel))).To(Succeed())
	}
	BeforeEach(func() {
		newNamespace()
		startManager(func(s *setup) { s.options.DefaultTTLSeconds = new(int32(2)) })
	})

	job := `template: {spec: {restartPolicy: Never, containers: [{name: app, image: "local:1", env: [{name: V, value: own}]}]}}`
	DescribeTable("lends its settings once it is labelled",
		func(apiVersion string, kind v1alpha1.WorkloadKind, spec string) {
			object, workload := add(apiVersion, kind, spec)
			Expect(ns.Run(kit.Spec{Workload: workload, Script: "true"})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, v1alpha1.UsableLabel, string(kind)))
			open(object)
			Expect(ns.Run(kit.Spec{Workload: workload, Script: "echo $V $PWD"})).To(kit.Print("own /\n"))
		},
		Entry(nil, "apps/v1", v1alpha1.KindDeployment, fmt.Sprintf(selected, versionOf("local:1", "own"))),
		Entry(nil, "apps/v1", v1alpha1.KindStatefulSet, fmt.Sprintf(selected, versionOf("local:1", "own"))),
		Entry(nil, "apps/v1", v1alpha1.KindDaemonSet, fmt.Sprintf(selected, versionOf("local:1", "own"))),
		Entry(nil, "batch/v1", v1alpha1.KindJob, job),
		Entry(nil, "batch/v1", v1alpha1.KindCronJob, `schedule: "@daily", jobTemplate: {spec: {`+job+`}}`),
	)

	It("serves a workspace, opens the cluster's network, lends its labels only until the end, and keeps its runs past the installation's TTL", func() {
		object, workload := add("apps/v1", v1alpha1.KindDeployment, fmt.Sprintf(selected, versionOf("local:1", "own")))
		open(object)
		kept := ns.Run(kit.Spec{Workload: workload, Network: v1alpha1.NetworkCluster, Script: "true"})
		Expect(kept).To(kit.Print(""))
		truncated := ns.Run(kit.Spec{Workload: workload, Script: "seq 100000"})
		Eventually(kit.Latest(ns, ns.Pod(truncated.Status.PodName))).Should(And(HaveField("DeletionTimestamp", BeNil()),
			HaveField("Labels", And(Not(HaveKey("app")), HaveKeyWithValue("commandrun.dev/egress", "closed")))))
		expiring := ns.Run(kit.In(ns.Workspace(workspaceSpec{Workload: workload}), "echo $V"))
		Expect(expiring).To(kit.Print("own\n"))
		Eventually(func() error { _, err := kit.Latest(ns, expiring)(); return err }).Should(MatchError(ContainSubstring("not found")))
		Consistently(kit.Latest(ns, kept), time.Second).Should(kit.Print(""))
	})
})
