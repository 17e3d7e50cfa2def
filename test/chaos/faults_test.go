//go:build chaos

package chaos_test

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

type fault struct {
	name string
	// lasts is about how long it takes to get over, and so how long its round's runs flow.
	lasts  time.Duration
	inject func(*world, victim)
}

var faults = []fault{
	{"kill the leader", 15 * time.Second, killLeader},
	{"kill both replicas", 15 * time.Second, killReplicas},
	{"pause the leader past its lease", 18 * time.Second, pauseLeader},
	{"crash the API server", 8 * time.Second, crash("kube-apiserver")},
	{"crash etcd", 4 * time.Second, crash("etcd")},
	{"crash the kubelet", 4 * time.Second, crashKubelet},
	{"delete a pod", 3 * time.Second, removePod(deletePod)},
	{"evict a pod", 3 * time.Second, removePod(evictPod)},
	{"kill an agent", 3 * time.Second, killAgent},
	{"kill the leader and a workspace's agent", 15 * time.Second, killLeaderAndAgent},
	{"delete objects while the manager is down", 8 * time.Second, deleteWhileDown},
	{"re-create a workspace", 3 * time.Second, recreateWorkspace},
	{"cut the network to the agents", 10 * time.Second, partition},
	{"let agents lie", 10 * time.Second, lyingAgents},
}

// signalLeader tries again when the lease names a process that has just ended.
func (w *world) signalLeader(signal string) (leader corev1.Pod) {
	w.manager.AwaitReady()
	Eventually(func() (err error) {
		if leader, err = w.manager.Leader(); err != nil {
			return err
		}
		return w.node.Signal(signal, leader)
	}).WithPolling(kit.Unhurried).Should(Succeed())
	return leader
}

func killLeader(w *world, _ victim) {
	w.signalLeader("KILL")
}

// killReplicas also shows that a deadline needs no manager: the lease outlasts it.
func killReplicas(w *world, v victim) {
	w.awaitSingleLeader()
	replicas := w.manager.AwaitReady()
	run := w.running(overdue, v.place)
	Expect(w.node.Signal("KILL", replicas...)).To(Succeed())
	w.awaitNoProcessOf(run.Name)
	const leaseMilliseconds = 15_000
	Expect(w.Await(run).Status.DurationMilliseconds).To(HaveValue(BeNumerically("<", leaseMilliseconds-3000)), "the command outlived its deadline until a manager was back")
}

// pauseLeader leaves two leaders at work, until the old one finds that it has lost the lease.
func pauseLeader(w *world, _ victim) {
	paused := w.signalLeader("STOP")
	w.deposed = &paused
	defer func() { Expect(w.node.Signal("CONT", paused)).To(Succeed()) }()
	Eventually(w.manager.Leader).WithPolling(kit.Unhurried).ShouldNot(HaveField("Name", paused.Name))
}

// awaitSingleLeader waits until a leader that was paused has given up.
func (w *world) awaitSingleLeader() {
	if w.deposed == nil {
		return
	}
	Eventually(func() ([]corev1.Pod, error) {
		w.replaceRestartedManagers()
		return w.manager.Replicas()
	}).WithPolling(kit.Unhurried).ShouldNot(ContainElement(HaveField("Name", w.deposed.Name)))
}

func crash(component string) func(*world, victim) {
	return func(w *world, _ victim) {
		pidOf := func() (string, error) { return w.node.Shell(`pidof "$1"`, component) }
		var before string
		Eventually(func() (err error) { before, err = pidOf(); return err }).Should(Succeed())
		Expect(kit.Program(kit.InRepository("hack/cluster.sh"), "crash", component)).Error().NotTo(HaveOccurred())
		// The answer passes through the API server, etcd and the kubelet.
		Eventually(pidOf).WithPolling(4 * kit.Unhurried).ShouldNot(Equal(before))
	}
}

// crashKubelet may cost a run whose container is starting at that instant, and no other: containerd
// kills a container whose start the kubelet did not see through, although its agent may have answered.
func crashKubelet(w *world, v victim) {
	defer w.journal.harm(func(e *entry) bool { return strings.Contains(e.result.Verdict().Message, "StartError") })()
	crash("kubelet")(w, v)
}

// beside picks the runs that share a hostage's pod or workspace.
func beside(hostage *v1alpha1.CommandRun) func(*entry) bool {
	pod, workspace := hostage.Status.PodName, place(hostage.Spec.WorkspaceName)
	return func(e *entry) bool { return e.result.Status.PodName == pod || e.place == workspace }
}

func deletePod(w *world, pod *corev1.Pod) {
	w.delete(pod)
}

func evictPod(w *world, pod *corev1.Pod) {
	Eventually(func() error {
		return client.IgnoreNotFound(w.SubResource("eviction").Create(context.Background(), pod, &policyv1.Eviction{}))
	}).Should(Succeed())
}

func removePod(remove func(*world, *corev1.Pod)) func(*world, victim) {
	return func(w *world, v victim) {
		run := w.running(hostage, v.place)
		defer w.journal.harm(beside(run))()
		remove(w, w.Pod(run.Status.PodName))
		Expect(w.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonLost, run.Status.PodName))
		if v.place.isWorkspace() {
			Eventually(kit.Latest(w.Namespace, w.workspace(v.place))).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPodLost))
			w.replaceWorkspace(v.place)
		}
	}
}

func killAgent(w *world, v victim) {
	w.killAgentOf(w.running(hostage, v.place))
}

// killLeaderAndAgent leaves nobody who knows which runs have started under the standing binding.
func killLeaderAndAgent(w *world, v victim) {
	run := w.running(hostage, v.workspace)
	defer w.journal.harm(beside(run))()
	w.signalLeader("KILL")
	w.killAgentOf(run)
}

func (w *world) killAgentOf(run *v1alpha1.CommandRun) {
	defer w.journal.harm(beside(run))()
	Eventually(func() error {
		pod, err := kit.Latest(w.Namespace, w.Pod(run.Status.PodName))()
		if err != nil {
			return err
		}
		return w.node.Signal("KILL", *pod)
	}).WithPolling(kit.Unhurried).Should(Succeed())
	Expect(w.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonLost, run.Status.PodName))
}

func (w *world) replaceWorkspace(p place) {
	w.delete(w.workspace(p))
	w.create(w.workspace(p))
	w.awaitWorkspace(p)
}

func recreateWorkspace(w *world, v victim) {
	run := w.running(hostage, v.workspace)
	defer w.journal.harm(beside(run))()
	w.replaceWorkspace(v.workspace)
	w.expectStoppedWithWorkspace(run)
}

func (w *world) expectStoppedWithWorkspace(run *v1alpha1.CommandRun) {
	Expect(w.Await(run)).To(Or(kit.HaveVerdict(v1alpha1.ReasonCanceled, "was deleted"), kit.HaveVerdict(v1alpha1.ReasonLost, "was deleted")))
}

// deleteWhileDown deletes a running run in each kind of place, the pool, and a busy workspace.
func deleteWhileDown(w *world, v victim) {
	survivor := workspaces[0]
	if survivor == v.workspace {
		survivor = workspaces[1]
	}
	var doomed []*v1alpha1.CommandRun
	for _, where := range []place{newPod, thePool, survivor} {
		doomed = append(doomed, w.start(plannedRun{behaviour: hostage, place: where}))
	}
	bystander := w.running(hostage, v.workspace)
	for _, run := range doomed {
		w.awaitProcessOf(run)
	}
	defer w.journal.harm(beside(bystander))()
	w.manager.WhileStopped(func() {
		for _, run := range doomed {
			w.journal.noteDeleted(run.Name)
			w.delete(run)
		}
		for _, host := range []place{thePool, v.workspace} {
			w.delete(w.host(host))
			w.create(w.host(host))
		}
	})
	w.awaitWorkspace(v.workspace)
	w.expectStoppedWithWorkspace(bystander)
	for _, run := range doomed {
		w.awaitNoProcessOf(run.Name)
	}
}
