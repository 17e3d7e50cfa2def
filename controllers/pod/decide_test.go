package pod

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestPod(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "pod")
}

var _ = Describe("a runner pod", func() {
	now := time.Unix(1_000_000, 0)
	type change func(*podFacts)
	finished := func(ago time.Duration) change {
		return func(f *podFacts) {
			f.run = &objects.Run{}
			f.run.Status.Conditions = conditions.Stamp(nil, 0, now.Add(-ago), conditions.New(v1alpha1.ConditionFinished, true, "", ""))
		}
	}
	released := func(ago time.Duration) change { return func(f *podFacts) { f.released = now.Add(-ago) } }
	taken := func(ago time.Duration, byWorkspace bool) change {
		return func(f *podFacts) {
			f.view.Owner, f.view.OwnedSince = &agentapi.Owner{Workspace: byWorkspace}, now.Add(-ago)
		}
	}
	var (
		running   change = func(f *podFacts) { f.running = true }
		awaited   change = func(f *podFacts) { f.awaited = true }
		retired   change = func(f *podFacts) { f.view.Status.Retired = true }
		beingRead change = func(f *podFacts) { f.view.Status.BeingRead = true }
		notAsked  change = func(f *podFacts) { f.view = sessions.View{} }
		retains   change = func(f *podFacts) { f.retention = time.Hour }
		workspace change = func(f *podFacts) { f.workspace = &objects.Workspace{} }
		another   change = func(f *podFacts) { f.workspace.Status.PodUID = "another" }
	)

	DescribeTable("is",
		func(role runnerpod.Role, want string, changes ...change) {
			pod, err := runnerpod.Builder{}.Build(runnerpod.Request{Owner: runnerpod.Owner{Role: role}, Runner: v1alpha1.Runner{Image: "a"}})
			Expect(err).NotTo(HaveOccurred())
			pod.Status.PodIP, pod.Status.InitContainerStatuses = "127.0.0.1", []corev1.ContainerStatus{
				{Name: runnerpod.InstallerName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: strings.Repeat("A", 43) + "="}}},
			}
			facts := podFacts{pod: pod, now: now, view: sessions.View{Connected: true, Status: &agentapi.Status{Fresh: true}}}
			for _, apply := range changes {
				apply(&facts)
			}
			step, got := facts.decide(), "kept"
			switch {
			case step.deleteBecause != "":
				got = "deleted"
			case step.retire != nil:
				got = "retired"
			case step.change != nil:
				got = "protected"
			}
			Expect(got).To(Equal(want))
			if got != "deleted" {
				Expect(step.recheck).To(BeNumerically(">", 0))
			}
		},
		Entry("kept while a deleted run's command is stopping", runnerpod.RoleRun, "kept", running),
		Entry("deleted when its run is gone", runnerpod.RoleRun, "deleted"),
		Entry("deleted when its run has finished", runnerpod.RoleRun, "deleted", finished(0)),
		Entry("kept for its run's full output", runnerpod.RoleRun, "kept", finished(time.Minute), retains),
		Entry("kept for a reader", runnerpod.RoleRun, "kept", finished(time.Minute), beingRead),
		Entry("kept until its agent has been asked about readers", runnerpod.RoleRun, "kept", finished(time.Minute), notAsked),
		Entry("deleted after an hour of reading", runnerpod.RoleRun, "deleted", finished(61*time.Minute), beingRead),
		Entry("kept by its pool", runnerpod.RolePool, "kept"),
		Entry("retired before its pool's release deletes it", runnerpod.RolePool, "retired", released(0)),
		Entry("kept a moment longer, to refuse a late run", runnerpod.RolePool, "kept", released(0), retired),
		Entry("deleted once its agent agrees", runnerpod.RolePool, "deleted", released(2*time.Second), retired),
		Entry("deleted if its agent never does", runnerpod.RolePool, "deleted", released(time.Minute)),
		Entry("kept for a run that is bound to it", runnerpod.RolePool, "kept", released(time.Minute), awaited),
		Entry("kept for a run that took it first", runnerpod.RolePool, "kept", released(time.Minute), taken(0, false), running),
		Entry("kept for a workspace that took it first", runnerpod.RolePool, "kept", released(time.Minute), taken(0, true), workspace),
		Entry("protected once its command has run for a moment", runnerpod.RolePool, "protected", taken(time.Second, false), running),
		Entry("deleted early to make room", runnerpod.RolePool, "deleted", released(0), taken(0, false), finished(0), retains),
		Entry("kept by its workspace", runnerpod.RoleWorkspace, "kept", workspace),
		Entry("deleted when its workspace is gone", runnerpod.RoleWorkspace, "deleted"),
		Entry("deleted when its workspace releases it", runnerpod.RoleWorkspace, "deleted", workspace, released(0)),
		Entry("deleted when its workspace has another", runnerpod.RoleWorkspace, "deleted", workspace, another),
	)
})
