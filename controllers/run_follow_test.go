package controllers

import (
	"errors"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// These are the decisions that take too long to reach in envtest. The run began at epoch, with a
// deadline of 100 s.
var _ = ginkgo.Describe("a bound run", func() {
	epoch, errDial := time.Unix(1_000_000, 0), errors.New("timeout")
	agent := func(id string, heard time.Duration) dispatch.View {
		return dispatch.View{Connected: true, Status: &agentapi.Status{AgentId: id}, Since: epoch, Heard: epoch.Add(heard)}
	}
	killed := func(at time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(epoch.Add(at))}}
	}
	fine := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}

	ginkgo.It("is Lost once its pod is gone, even if the agent still answers", func() {
		step := boundRun{run: &v1alpha1.CommandRun{Status: v1alpha1.CommandRunStatus{AgentID: "ours"}}, view: agent("ours", 0), handedOver: true}.decide()
		gomega.Expect(step.outcome).To(gomega.HaveField("Message", gomega.ContainSubstring("was deleted")))
	})

	ginkgo.DescribeTable("whose container was killed without a reason",
		func(agent *agentapi.Status, status corev1.PodStatus, want ...string) {
			status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 137}}}}
			step := boundRun{run: &v1alpha1.CommandRun{}, pod: &corev1.Pod{Status: status}, view: dispatch.View{Status: agent, Problem: errDial}}.decide()
			if len(want) == 0 {
				gomega.Expect(step).To(gomega.Equal(runStep{recheck: time.Second}))
				return
			}
			gomega.Expect(step.outcome).To(gomega.And(gomega.HaveField("Reason", want[0]), gomega.HaveField("Message", gomega.ContainSubstring(want[1]))))
		},
		ginkgo.Entry("waits for the kubelet's reason", &agentapi.Status{OomKillsContainer: true}, corev1.PodStatus{Phase: corev1.PodRunning}),
		ginkgo.Entry("is out of memory on cgroup v2", &agentapi.Status{OomKillsContainer: true}, corev1.PodStatus{Phase: corev1.PodFailed}, v1alpha1.ReasonOOMKilled, "limits.memory"),
		ginkgo.Entry("is Lost on cgroup v1", &agentapi.Status{}, corev1.PodStatus{Phase: corev1.PodFailed}, v1alpha1.ReasonLost, "exit code 137"),
		ginkgo.Entry("is Lost after a SIGTERM", &agentapi.Status{OomKillsContainer: true, Terminations: 1}, corev1.PodStatus{Phase: corev1.PodFailed}, v1alpha1.ReasonLost, "exit code 137"),
		ginkgo.Entry("is Lost to a shutdown", &agentapi.Status{OomKillsContainer: true},
			corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated", Message: "node shutdown"}, v1alpha1.ReasonLost, "node shutdown"),
	)

	ginkgo.DescribeTable("ends as",
		func(elapsed time.Duration, view dispatch.View, container corev1.ContainerStatus, want string) {
			installed := corev1.ContainerStatus{Name: runnerpod.InstallerName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: strings.Repeat("A", 43) + "="}}}
			step := boundRun{
				run: &v1alpha1.CommandRun{
					ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(epoch)},
					Spec:       v1alpha1.CommandRunSpec{TimeoutSeconds: 100}, Status: v1alpha1.CommandRunStatus{AgentID: "ours"},
				},
				pod: &corev1.Pod{Status: corev1.PodStatus{
					PodIP: "127.0.0.1", InitContainerStatuses: []corev1.ContainerStatus{installed}, ContainerStatuses: []corev1.ContainerStatus{container},
				}},
				now: epoch.Add(elapsed), view: view, report: &agentapi.Report{StartedUnixNanos: epoch.UnixNano()}, handedOver: true,
			}.decide()
			got := ""
			if step.outcome != nil {
				got = step.outcome.Reason
			}
			gomega.Expect(got).To(gomega.Equal(want))
		},
		ginkgo.Entry("nothing for a manager that has not dialled yet", time.Hour, dispatch.View{}, fine, ""),
		ginkgo.Entry("nothing in a brief silence", 50*time.Second, dispatch.View{Silence: briefSilence, Problem: errDial}, fine, ""),
		ginkgo.Entry("Lost in a brief silence past its deadline", 110*time.Second, dispatch.View{Silence: briefSilence, Problem: errDial}, fine, v1alpha1.ReasonLost),
		ginkgo.Entry("Lost in a long silence", 70*time.Second, dispatch.View{Silence: longSilence, Problem: errDial}, fine, v1alpha1.ReasonLost),
		ginkgo.Entry("Lost with the key", 50*time.Second, dispatch.View{Silence: briefSilence, Problem: keyring.ErrKeyLost}, fine, v1alpha1.ReasonLost),
		ginkgo.Entry("Lost when its agent answers but never reports", time.Hour, agent("ours", time.Hour), fine, v1alpha1.ReasonLost),
		ginkgo.Entry("nothing for a manager that was paused", time.Hour, agent("ours", 0), fine, ""),
		ginkgo.Entry("nothing while its agent answers, whatever the kubelet last said", time.Second, agent("ours", 0), corev1.ContainerStatus{State: killed(0)}, ""),
		ginkgo.Entry("nothing until the kubelet says why it restarted", time.Second, agent("next", 0), fine, ""),
		ginkgo.Entry("OOMKilled once it does", 2*time.Second, agent("next", 0), corev1.ContainerStatus{LastTerminationState: killed(time.Second)}, v1alpha1.ReasonOOMKilled),
		ginkgo.Entry("Lost rather than by an earlier kill", time.Minute, agent("next", 0), corev1.ContainerStatus{LastTerminationState: killed(-time.Minute)}, v1alpha1.ReasonLost),
	)
})
