package commandpool

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestCommandPool(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "commandPool")
}

// summary is what a step does, with the pods by name.
type summary struct {
	Create, Warm int
	Release      string
	Failed       bool
	Reason       string
}

var _ = Describe("a pool", func() {
	now := time.Unix(1_000_000, 0)
	build := func(image string) *corev1.Pod {
		pod, _ := runnerpod.Builder{}.Build(runnerpod.Request{Runner: v1alpha1.Runner{Image: image}})
		return pod
	}
	// Each word of pods is the state of one pod, and its name. The oldest comes first.
	decide := func(replicas, maxPods int32, waiting int, pods string) summary {
		pool := &objects.Pool{Spec: v1alpha1.CommandPoolSpec{Replicas: &replicas, MaxPods: maxPods}}
		facts := poolFacts{now: now, pool: pool, planned: build("new"), waiting: waiting, state: &poolState{}}
		for index, state := range strings.Fields(pods) {
			one := member{pod: build("new"), view: sessions.View{Connected: true, Since: now, Status: &agentapi.Status{Fresh: true}}}
			switch state {
			case "starting":
				one.view = sessions.View{}
			case "outdated":
				one.pod = build("old")
			case "restarted", "released":
				one.view.Status.Fresh, one.released = false, state == "released"
			}
			one.used, one.spent, one.tainted = state == "busy" || state == "spent", state == "spent", state == "tainted"
			one.pod.Name, one.pod.CreationTimestamp = state, metav1.NewTime(now.Add(time.Duration(index)*time.Second))
			facts.members = append(facts.members, one)
		}
		step := facts.decide()
		var released []string
		for _, pod := range step.release {
			released = append(released, pod.Name)
		}
		reason, _ := facts.readiness(step)
		return summary{step.create, step.warm, strings.Join(released, " "), step.failure != "", reason}
	}
	const ready, starting, pending = v1alpha1.ReasonReady, v1alpha1.ReasonPodsStarting, v1alpha1.ReasonPending

	DescribeTable("decides to",
		func(replicas, maxPods, waiting int, pods string, want summary) {
			Expect(decide(int32(replicas), int32(maxPods), waiting, pods)).To(Equal(want))
		},
		Entry("leave a full pool alone", 1, 9, 0, "warm busy", summary{Warm: 1, Reason: ready}),
		Entry("refill ten at a time", 50, 99, 0, "warm starting", summary{Create: 9, Warm: 1, Reason: starting}),
		Entry("start a pod for each that waits", 0, 99, 30, "", summary{Create: 30, Reason: starting}),
		Entry("keep within maxPods", 2, 3, 5, "busy busy", summary{Create: 1, Reason: pending}),
		Entry("give up a starting pod before a warm one", 1, 9, 0, "starting warm", summary{Warm: 1, Release: "starting", Reason: ready}),
		Entry("replace an outdated pod", 1, 9, 0, "outdated", summary{Create: 1, Release: "outdated", Reason: starting}),
		Entry("replace a pod that may have been used", 1, 9, 0, "tainted", summary{Create: 1, Release: "tainted", Reason: starting}),
		Entry("back off after a broken pod", 1, 9, 0, "restarted", summary{Release: "restarted", Failed: true, Reason: starting}),
		Entry("count that failure once", 1, 9, 0, "released", summary{Create: 1, Release: "released", Reason: starting}),
		Entry("keep a finished run's pod while there is room", 0, 2, 1, "spent", summary{Create: 1, Reason: starting}),
		Entry("give it up for a run that waits", 0, 2, 1, "spent busy", summary{Release: "spent", Reason: pending}),
	)
})
