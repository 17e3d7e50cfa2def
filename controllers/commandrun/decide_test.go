package commandrun

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestCommandRun(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "commandRun")
}

// These are the decisions that take too long to reach in envtest. The run was created and began at epoch,
// with a deadline of 1,000 s.
var _ = Describe("a bound run", func() {
	epoch, errDial := time.Unix(1_000_000, 0), errors.New("timeout")
	agent := func(id string, heard time.Duration) sessions.View {
		return sessions.View{Connected: true, Status: &agentapi.Status{AgentId: id}, Since: epoch, Heard: epoch.Add(heard)}
	}
	silent := func(silence time.Duration) sessions.View { return sessions.View{Silence: silence, Problem: errDial} }
	ended := func(reason string, at time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: 137, FinishedAt: metav1.NewTime(epoch.Add(at))}}
	}
	fine := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	facts := func(elapsed time.Duration, view sessions.View, container corev1.ContainerStatus) boundRun {
		installed := corev1.ContainerStatus{Name: runnerpod.InstallerName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: strings.Repeat("A", 43) + "="}}}
		return boundRun{
			run: &objects.Run{
				CreationTimestamp: metav1.NewTime(epoch),
				Spec:              v1alpha1.CommandRunSpec{TimeoutSeconds: 1000, StartTimeoutSeconds: 300}, Status: v1alpha1.CommandRunStatus{AgentID: "ours"}},
			pod: &corev1.Pod{Status: corev1.PodStatus{
				PodIP: "127.0.0.1", InitContainerStatuses: []corev1.ContainerStatus{installed}, ContainerStatuses: []corev1.ContainerStatus{container},
			}},
			now: epoch.Add(elapsed), View: view, Report: &agentapi.Report{StartedUnixNanos: epoch.UnixNano()}, HandedOver: true,
		}
	}
	// A step that does nothing and is never repeated would leave the run stuck.
	wait := WithTransform(func(step runStep) bool { return step == runStep{recheck: step.recheck} && step.recheck > 0 }, BeTrue())
	end := func(reason, cause string) OmegaMatcher {
		return WithTransform(func(step runStep) *verdict.Verdict { return step.outcome }, And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(cause))))
	}
	lost := func(cause string) OmegaMatcher { return end(v1alpha1.ReasonLost, cause) }

	It("is Lost once its pod is gone, even if the agent still answers", func() {
		run := facts(0, agent("ours", 0), fine)
		run.pod = nil
		Expect(run.decide()).To(lost("was deleted"))
	})

	It("is Lost when its pod is being deleted on a node that does not answer", func() {
		run := facts(time.Minute, silent(time.Minute), fine)
		run.pod.DeletionTimestamp = &metav1.Time{}
		Expect(run.decide()).To(lost("does not answer"))
	})

	It("waits for the rest of a result while its agent may still send it", func() {
		run := facts(time.Second, agent("ours", 0), fine)
		run.Report.Ending, run.Partial = &agentapi.Ending{Cause: agentapi.Ending_EXITED, ExitCode: new(int32(0))}, true
		Expect(run.decide()).To(wait)
		run.View = silent(time.Hour)
		Expect(run.decide()).To(end(v1alpha1.ReasonCompleted, ""))
	})

	DescribeTable("whose container was killed without a reason",
		func(view sessions.View, phase corev1.PodPhase, reason string, want OmegaMatcher) {
			view.Problem = errDial
			run := facts(time.Second, view, corev1.ContainerStatus{State: ended("Error", 0)})
			run.pod.Status.Phase, run.pod.Status.Reason = phase, reason
			Expect(run.decide()).To(want)
		},
		Entry("waits for the kubelet's reason", sessions.View{Status: &agentapi.Status{OomKillsContainer: true}}, corev1.PodRunning, "", wait),
		Entry("is out of memory on cgroup v2", sessions.View{Status: &agentapi.Status{OomKillsContainer: true}}, corev1.PodFailed, "", end(v1alpha1.ReasonOOMKilled, "limits.memory")),
		Entry("is Lost on cgroup v1", sessions.View{}, corev1.PodFailed, "", lost("exit code 137")),
		Entry("is Lost after a SIGTERM", sessions.View{Status: &agentapi.Status{OomKillsContainer: true, Terminations: 1}}, corev1.PodFailed, "", lost("exit code 137")),
		Entry("is Lost after a hang", sessions.View{Status: &agentapi.Status{OomKillsContainer: true}, Silence: time.Minute}, corev1.PodFailed, "", lost("exit code 137")),
		Entry("is Lost to a shutdown", sessions.View{Status: &agentapi.Status{OomKillsContainer: true}}, corev1.PodFailed, "NodeShutdown", lost("NodeShutdown")),
	)

	DescribeTable("decides",
		func(elapsed time.Duration, view sessions.View, container corev1.ContainerStatus, want OmegaMatcher) {
			Expect(facts(elapsed, view, container).decide()).To(want)
		},
		Entry("to wait for a manager that has not dialled yet", time.Hour, sessions.View{}, fine, wait),
		Entry("to wait through any silence within its deadline", 999*time.Second, silent(990*time.Second), fine, wait),
		Entry("to wait a while past its deadline", 1030*time.Second, silent(990*time.Second), fine, wait),
		Entry("Lost in a silence well past its deadline", 1070*time.Second, silent(sessions.BriefSilence), fine, lost("does not answer")),
		Entry("Lost with the key", 50*time.Second, sessions.View{Silence: sessions.BriefSilence, Problem: keyring.ErrKeyLost}, fine, lost(keyring.SecretName)),
		Entry("Lost when its agent answers but never reports", time.Hour, agent("ours", time.Hour), fine, lost("long after its deadline")),
		Entry("to wait, for a manager that was paused", time.Hour, agent("ours", 0), fine, wait),
		Entry("to wait while its agent answers, whatever the kubelet last said", time.Second, agent("ours", 0), corev1.ContainerStatus{State: ended("OOMKilled", 0)}, wait),
		Entry("to wait until the kubelet says why it restarted", time.Second, agent("next", 0), fine, wait),
		Entry("OOMKilled once it does", 2*time.Second, agent("next", 0), corev1.ContainerStatus{LastTerminationState: ended("OOMKilled", time.Second)}, end(v1alpha1.ReasonOOMKilled, "")),
		Entry("Lost rather than by an earlier kill", time.Minute, agent("next", 0), corev1.ContainerStatus{LastTerminationState: ended("OOMKilled", -time.Minute)}, lost("restarted")),
	)
})
