//go:build chaos

package chaos_test

import (
	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

const (
	// ledger is the node's file to which every execution appends its run's name.
	ledger   = kit.SharedDir + "/ledger"
	template = "with-ledger"
	warmPods = 2
)

var withLedger = v1alpha1.Runner{PodTemplateName: template}

// world is the namespace that the runs flow through. Its methods retry, since the API server comes and goes.
type world struct {
	*kit.Namespace
	manager kit.Manager
	node    kit.Node
	journal *journal
	// deposed is the leader that was paused last.
	deposed *corev1.Pod
	// partitions counts those that have been.
	partitions int
}

func newWorld(ctx context.Context, cluster *kit.Cluster) *world {
	namespace := cluster.NewNamespace()
	w := &world{Namespace: namespace, manager: cluster.Manager(), node: namespace.EnterNode(), journal: watchRuns(ctx, namespace)}
	Expect(w.node.Shell(`touch "$1" && chmod 666 "$1"`, ledger)).To(BeEmpty())
	w.installLiar()
	pod := w.ShareNodeDir()
	pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	// Without a request, a pod gets almost no CPU while the control plane is busy, even to start or end a command.
	pod.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	w.create(&corev1.PodTemplate{ObjectMeta: kit.Usable(template), Template: corev1.PodTemplateSpec{Spec: pod}})
	for _, host := range hosts() {
		w.create(w.host(host))
	}
	for _, workspace := range workspaces {
		w.awaitWorkspace(workspace)
	}
	w.manager.AwaitReady()
	return w
}

func hosts() []place { return append(slices.Clone(workspaces), thePool) }

func (w *world) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Name, Name: name}
}

func (w *world) host(p place) client.Object {
	if p == thePool {
		return &v1alpha1.CommandPool{ObjectMeta: w.named(string(p)), Spec: v1alpha1.CommandPoolSpec{Runner: withLedger, Replicas: new(int32(warmPods))}}
	}
	return w.workspace(p)
}

// workspace has one of them take its pod from the pool.
func (w *world) workspace(p place) *v1alpha1.CommandWorkspace {
	spec := v1alpha1.CommandWorkspaceSpec{Runner: withLedger}
	if p == workspaces[0] {
		spec = v1alpha1.CommandWorkspaceSpec{PoolName: v1alpha1.ObjectName(thePool)}
	}
	return &v1alpha1.CommandWorkspace{ObjectMeta: w.named(string(p)), Spec: spec}
}

func (w *world) awaitWorkspace(p place) {
	GinkgoHelper()
	Eventually(kit.Latest(w.Namespace, w.workspace(p))).WithPolling(kit.Unhurried).Should(kit.BeReady())
}

func (w *world) create(object client.Object) {
	GinkgoHelper()
	object.SetNamespace(w.Name)
	Eventually(func() error {
		return client.IgnoreAlreadyExists(w.Create(context.Background(), object))
	}).WithPolling(4 * kit.Unhurried).Should(Succeed())
}

func (w *world) delete(object client.Object) {
	GinkgoHelper()
	Eventually(func() error {
		return client.IgnoreNotFound(w.Delete(context.Background(), object))
	}).WithPolling(kit.Unhurried).Should(Succeed())
}

func (w *world) start(planned plannedRun) *v1alpha1.CommandRun {
	GinkgoHelper()
	name := w.journal.add(planned)
	run := &v1alpha1.CommandRun{ObjectMeta: w.named(name), Spec: kit.Spec{
		Command:        []string{"sh", "-c", `echo "$0" >>` + ledger + `; echo "$0"; ` + planned.script, name},
		TimeoutSeconds: planned.timeout, StartTimeoutSeconds: planned.startTimeout,
	}}
	switch planned.place {
	case newPod:
		run.Spec.Runner = withLedger
	case thePool:
		run.Spec.PoolName = v1alpha1.ObjectName(planned.place)
	default:
		run.Spec.WorkspaceName = v1alpha1.ObjectName(planned.place)
	}
	w.create(run)
	return run
}

// running returns a new run once the node shows its process.
func (w *world) running(what behaviour, where place) *v1alpha1.CommandRun {
	GinkgoHelper()
	run := w.start(plannedRun{behaviour: what, place: where})
	w.awaitProcessOf(run)
	return run
}

func (w *world) awaitProcessOf(run *v1alpha1.CommandRun) {
	GinkgoHelper()
	Eventually(kit.Latest(w.Namespace, run)).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
	Eventually(w.processesOf).WithArguments(run.Name).WithPolling(kit.Unhurried).ShouldNot(BeEmpty())
}

// expectUndisturbed lets a patient run end, and checks that it has its own result.
func (w *world) expectUndisturbed(run *v1alpha1.CommandRun) {
	GinkgoHelper()
	Expect(w.node.Shell(`touch "$1"`, kit.SharedDir+"/"+run.Name)).To(BeEmpty())
	Expect(w.Await(run)).To(kit.Print(run.Name + "\n"))
}

func (w *world) awaitNoProcessOf(name string) {
	GinkgoHelper()
	Eventually(w.processesOf).WithArguments(name).WithPolling(4*kit.Unhurried).Should(BeEmpty(), "processes are left")
}

func (w *world) processesOf(name string) ([]string, error) {
	processes, err := w.node.Processes()
	return slices.DeleteFunc(processes, func(process string) bool { return !strings.Contains(process, name) }), err
}

// awaitService returns when a run gets through again.
func (w *world) awaitService() {
	GinkgoHelper()
	run := w.start(plannedRun{behaviour: quick, place: workspaces[1]})
	Eventually(func() (*v1alpha1.CommandRun, error) {
		w.replaceRestartedManagers()
		return kit.Latest(w.Namespace, run)()
	}).WithPolling(kit.Unhurried).Should(HaveField("Finished()", BeTrue()))
}

// replaceRestartedManagers spares the test the kubelet's back-off, which would grow to minutes.
func (w *world) replaceRestartedManagers() {
	// After an error there are none, and the caller comes again.
	replicas, _ := w.manager.Replicas()
	for _, pod := range replicas {
		if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].RestartCount > 0 && pod.DeletionTimestamp == nil {
			w.delete(&pod)
		}
	}
}

func (w *world) podNames() (names []string, err error) {
	pods, err := w.Pods()
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names, err
}

func (w *world) expectOnlyIdlePods() {
	GinkgoHelper()
	Eventually(w.podNames).WithPolling(kit.Unhurried).Should(HaveLen(len(workspaces)+warmPods), "only the workspaces' pods and the warm ones may stay")
}

func (w *world) removeHosts() {
	GinkgoHelper()
	for _, host := range hosts() {
		w.delete(w.host(host))
	}
	Eventually(w.podNames).WithPolling(kit.Unhurried).Should(BeEmpty(), "pods are left")
	w.awaitNoProcessOf(podlayout.AgentBinary)
}

// finalEntries completes the journal from the API server itself and from the ledger.
func (w *world) finalEntries(ctx context.Context) []entry {
	GinkgoHelper()
	var stored v1alpha1.CommandRunList
	Expect(w.List(ctx, &stored, client.InNamespace(w.Name))).To(Succeed())
	for index := range stored.Items {
		kit.ExpectWellFormed(&stored.Items[index])
		w.journal.observe(&stored.Items[index])
	}
	signed, err := w.node.Shell(`cat "$1"`, ledger)
	Expect(err).NotTo(HaveOccurred())
	return w.journal.close(strings.Fields(signed))
}
