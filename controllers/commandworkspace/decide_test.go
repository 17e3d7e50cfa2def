package commandworkspace

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestCommandWorkspace(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "commandWorkspace")
}

// summary is what a step does.
type summary struct {
	Reason                   string
	Provide, Release, Delete bool
	Order                    string
}

var _ = Describe("a workspace", func() {
	now := time.Unix(1_000_000, 0)
	type change func(*workspaceFacts)
	was := func(reason string) change {
		return func(f *workspaceFacts) { f.workspace.Status.Conditions = conditions.Readiness(reason, "") }
	}
	var (
		stored     change = func(f *workspaceFacts) { f.workspace.Spec.Storage = &v1alpha1.Storage{} }
		suspends   change = func(f *workspaceFacts) { f.workspace.Spec.SuspendAfterIdleSeconds = 60 }
		expires    change = func(f *workspaceFacts) { f.workspace.Spec.DeleteAfterIdleSeconds = 60 }
		idle       change = func(f *workspaceFacts) { f.view.Status.IdleMillis = 61_000 }
		retired    change = func(f *workspaceFacts) { f.view.Status.Retired = true }
		evicted    change = func(f *workspaceFacts) { f.view.Status.Retired, f.view.Status.Disruption = true, "Evicted" }
		restarted  change = func(f *workspaceFacts) { f.view.Status.Owner = nil }
		cutOff     change = func(f *workspaceFacts) { f.view.Connected, f.view.Silence = false, time.Hour }
		podGone    change = func(f *workspaceFacts) { f.pod, f.view = nil, sessions.View{} }
		unrecorded change = func(f *workspaceFacts) { f.workspace.Status.PodUID = "" }
		wanted     change = func(f *workspaceFacts) { f.hasRuns = true }
		unreadable change = func(f *workspaceFacts) { f.workspace.Unreadable = obstacle.Refused("out of range") }
	)
	const ready, pending, suspended, lost = v1alpha1.ReasonReady, v1alpha1.ReasonPending, v1alpha1.ReasonSuspended, v1alpha1.ReasonPodLost

	DescribeTable("that was ready decides to",
		func(want summary, changes ...change) {
			facts := workspaceFacts{now: now, workspace: &objects.Workspace{}, pod: &corev1.Pod{}, view: sessions.View{
				Connected: true, Heard: now, Status: &agentapi.Status{Owner: &agentapi.Owner{Uid: "workspace"}},
			}}
			facts.workspace.UID, facts.workspace.Status.PodUID, facts.pod.UID = "workspace", "pod", "pod"
			for _, apply := range append([]change{was(ready)}, changes...) {
				apply(&facts)
			}
			step := facts.decide()
			got := summary{Reason: step.reason, Provide: step.provide, Release: step.releasePod, Delete: step.deleteWorkspace}
			if step.order.GetAssign() != nil {
				got.Order = "assign"
			} else if step.order != nil {
				got.Order = step.order.GetRetire().GetCondition().String()
			}
			Expect(got).To(Equal(want))
		},
		Entry("stay so", summary{Reason: ready}, idle),
		Entry("assign a new agent", summary{Reason: ready, Order: "assign"}, restarted),
		Entry("keep its pod through any silence", summary{Reason: pending}, cutOff, stored),
		Entry("ask its agent before it suspends", summary{Reason: ready, Order: "IF_IDLE"}, stored, suspends, idle),
		Entry("stay for a run that waits", summary{Reason: ready}, stored, suspends, idle, wanted),
		Entry("record the suspension before the pod goes", summary{Reason: suspended}, stored, suspends, idle, retired),
		Entry("then release the pod", summary{Reason: suspended, Release: true}, stored, retired, unrecorded, was(suspended)),
		Entry("resume for a run", summary{Reason: pending, Provide: true}, stored, podGone, unrecorded, was(suspended), wanted),
		Entry("be deleted once its agent agrees", summary{Reason: lost, Delete: true}, expires, idle, retired),
		Entry("not take an eviction for idleness", summary{Reason: pending}, expires, idle, evicted),
		Entry("say that its files are lost", summary{Reason: lost}, podGone),
		Entry("never get another pod then", summary{Reason: lost}, podGone, was(lost), wanted),
		Entry("replace a pod when its files are stored", summary{Reason: pending}, stored, podGone),
		Entry("touch nothing while its spec cannot be read", summary{Reason: v1alpha1.ReasonRefused}, unreadable, expires, idle, retired),
	)
})
