package enforcement

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestEnforcement(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "enforcement")
}

var _ = Describe("a pod", func() {
	const runs, waits, refused = "runs", "waits", "is refused"
	able := &agentapi.Status{Capabilities: []agentapi.Capability{agentapi.Capability_PROVE_ISOLATION}}
	open, isolated, old := sessions.View{Status: able}, sessions.View{Status: able, Isolated: true}, sessions.View{}
	none := func(state State) Rule { return Rule{State: state, Network: v1alpha1.NetworkNone} }
	public := func(state State) Rule { return Rule{State: state, Network: v1alpha1.NetworkPublic} }
	cluster := func(state State) Rule { return Rule{State: state, Network: v1alpha1.NetworkCluster} }
	started := time.Unix(1_000_000, 0)
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}}},
	}}}

	DescribeTable("with",
		func(rule Rule, view sessions.View, age time.Duration, want string) {
			err, got := rule.Check(pod, view, started.Add(age)), runs
			if obstacle.IsWaiting(err) {
				got = waits
			} else if err != nil {
				got = refused
			}
			Expect(got).To(Equal(want))
		},
		Entry("None and its proof", none(Enforced), isolated, time.Second, runs),
		Entry("None and no proof, however long", none(Enforced), open, time.Hour, waits),
		Entry("None where nothing is enforced", none(NotEnforced), isolated, time.Second, refused),
		Entry("None and a proof against a port that may be down", none(Untested), isolated, time.Hour, waits),
		Entry("None and its proof, where the test was inconclusive", none(Inconclusive), isolated, time.Second, runs),
		Entry("None and no proof, where the test was inconclusive", none(Inconclusive), open, time.Hour, waits),
		Entry("None and an old agent, where policies are enforced", none(Enforced), old, time.Hour, runs),
		Entry("None and an old agent otherwise", none(Inconclusive), old, time.Hour, refused),
		Entry("Public and its proof", public(Enforced), isolated, time.Second, runs),
		Entry("Public and no proof, however long", public(Enforced), open, time.Hour, waits),
		Entry("Public where nothing is enforced", public(NotEnforced), open, time.Second, runs),
		Entry("Public and no proof yet, on an untested cluster", public(Untested), open, time.Second, waits),
		Entry("Public and no proof for long, on an untested cluster", public(Untested), open, time.Minute, runs),
		Entry("Public and an old agent", public(Enforced), old, time.Second, runs),
		Entry("Public, opened by its namespace", Rule{State: Enforced, Network: v1alpha1.NetworkPublic, Opened: true}, open, time.Second, runs),
		Entry("Cluster, before its address is published", cluster(Enforced), open, time.Second, waits),
		Entry("Cluster, just after that", cluster(Enforced), sessions.View{Addressed: started}, time.Second/2, waits),
		Entry("Cluster, a second after that", cluster(Enforced), sessions.View{Addressed: started}, time.Second, runs),
		Entry("Cluster, long running before a new manager", cluster(Enforced), open, time.Minute, runs),
		Entry("Cluster where nothing is enforced", cluster(NotEnforced), open, time.Second, runs),
	)
})
