//go:build e2e

package lifecycle_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("The release", Ordered, ContinueOnFailure, func() {
	var (
		installed kit.Release
		ns        *kit.Namespace
	)
	BeforeAll(func() { installed = manager.BorrowRelease() })
	BeforeEach(func() { ns = cluster.NewNamespace() })

	It("is upgraded without losing a run, a file or a background process", func() {
		workspace := ns.Workspace(busybox)
		Expect(ns.Run(kit.In(workspace, "sleep 600 & echo $! >server"))).To(kit.Print(""))
		inWorkspace, release := gated(ns, workspace)
		inOwnPod := ns.Start(kit.Spec{Runner: kit.Image(kit.Busybox), TimeoutSeconds: 600, Script: "until [ -e gate ]; do sleep 0.2; done; echo done"})
		Eventually(kit.Latest(ns, inOwnPod)).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
		before := manager.AwaitReady()

		var flowed []*v1alpha1.CommandRun
		upgrade := func() { installed.Install("--set-string", "podAnnotations.upgraded="+ns.Name) }
		kit.RepeatDuring(upgrade, kit.Unhurried, func() { flowed = append(flowed, ns.Start(kit.In(workspace, "echo >>executions"))) })

		for _, replica := range manager.AwaitReady() {
			Expect(before).NotTo(ContainElement(HaveField("UID", replica.UID)))
		}
		release()
		openGate(ns, inOwnPod.Status.PodName)
		Expect(ns.Await(inWorkspace)).To(kit.Print("done\n"))
		Expect(ns.Await(inOwnPod)).To(kit.Print("done\n"))
		for _, run := range flowed {
			Expect(ns.Await(run)).To(kit.Print(""))
		}
		Expect(ns.Run(kit.In(workspace, "kill -0 $(cat server) && cat starts && wc -l <executions"))).To(kit.Print(fmt.Sprintf("started\n%d\n", len(flowed))))
	})

	It("leaves users' resources at an uninstall, blocks no deletion, and carries on when installed again", func() {
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox.Runner, Storage: &v1alpha1.Storage{Size: resource.MustParse("10Mi")}})
		run, release := gated(ns, workspace)
		leaving := cluster.NewNamespace()
		gated(leaving, leaving.Workspace(busybox))

		installed.Uninstall()

		Eventually(kit.Program).WithArguments("kubectl", "get", "apiservices", "-o", "name").ShouldNot(ContainSubstring("streams.commandrun.dev"))
		findings, err := kit.Program("kubectl-cmdrun", "doctor", "--namespace", ns.Name)
		Expect(err).To(HaveOccurred())
		Expect(findings).To(And(ContainSubstring("has been uninstalled"), Not(ContainSubstring("switched off"))))
		release()
		late := ns.Start(kit.In(workspace, "cat starts"))
		leaving.DeleteAndAwait(time.Minute)
		claim := &corev1.PersistentVolumeClaim{Namespace: ns.Name, Name: workspace.Status.ClaimName}
		Expect(kit.Latest(ns, claim)()).To(And(HaveField("UID", workspace.Status.ClaimUID), HaveField("DeletionTimestamp", BeNil())))
		Expect(kit.Latest(ns, run)()).To(kit.HaveVerdict(v1alpha1.ReasonRunning))

		installed.Install()

		Expect(ns.Await(run)).To(kit.Print("done\n"))
		Expect(ns.Await(late)).To(kit.Print("started\n"))
	})

	It("gives every runner pod the administrator's settings", func() {
		runtime := kit.Add(ns, &nodev1.RuntimeClass{Handler: "runc"})
		priority := kit.Add(ns, &schedulingv1.PriorityClass{Value: -5})
		DeferCleanup(func() { ns.Remove(runtime); ns.Remove(priority) })
		DeferCleanup(func() { installed.Install() })

		installed.Install("--set-json", fmt.Sprintf(`runner.pod={"runtimeClassName": %q, "priorityClassName": %q, "hostUsers": false,
			"nodeSelector": {"kubernetes.io/arch": %q}, "tolerations": [{"key": "sandbox", "operator": "Exists"}],
			"labels": {"team": "sandbox"}, "annotations": {"note": "$(POD_NAME) costs $$5"}}`, runtime.Name, priority.Name, goruntime.GOARCH))

		pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: busybox.Runner})
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: ns.Template(`containers: [{name: a, image: "busybox:1.35"}]`)})
		const mappedUsers = "awk '{print $3}' /proc/self/uid_map"
		for _, spec := range []kit.Spec{{Runner: busybox.Runner, Script: mappedUsers}, kit.On(pool, mappedUsers), kit.In(workspace, mappedUsers)} {
			Expect(ns.Run(spec)).To(kit.Print("65536\n"))
		}
		Expect(ns.Pods()).To(HaveEach(And(
			HaveField("Labels", HaveKeyWithValue("team", "sandbox")), HaveField("Annotations", HaveKeyWithValue("note", "$(POD_NAME) costs $$5")),
			HaveField("Spec.RuntimeClassName", HaveValue(Equal(runtime.Name))), HaveField("Spec.Priority", HaveValue(BeEquivalentTo(-5))),
			HaveField("Spec.NodeSelector", HaveKey(corev1.LabelArchStable)), HaveField("Spec.Tolerations", ContainElement(HaveField("Key", "sandbox"))))))
	})

	It("serves only the namespaces that it is limited to, and has no rights in others", func() {
		other := cluster.NewNamespace()
		Expect(managerMay("get", "secrets", other.Name)).To(BeTrue())
		// Helm needs the namespace, which holds a Role of the release, until that is changed back.
		DeferCleanup(func() { installed.Install() })

		installed.Install("--set", "watchNamespaces={"+ns.Name+"}")

		spec := kit.Spec{Runner: kit.Image(kit.Busybox), Command: []string{"echo", "served"}}
		ignored := other.Start(spec)
		served := ns.Run(spec)
		Expect(served).To(kit.Print("served\n"))
		Expect(kit.Program("kubectl", "cmdrun", "logs", "--namespace", ns.Name, served.Name)).To(Equal("served\n"))
		Expect(kit.Latest(other, ignored)()).To(HaveField("Status.Conditions", BeEmpty()))
		Expect(other.Pods()).To(BeEmpty())
		Expect(managerMay("get", "secrets", other.Name)).To(BeFalse())
		Expect(managerMay("create", "pods", other.Name)).To(BeFalse())
	})
})

func managerMay(verb, resource, namespace string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + manager.Name + ":" + kit.ReleaseName,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
	}}
	err := cluster.Create(context.Background(), review)
	return review.Status.Allowed, err
}
