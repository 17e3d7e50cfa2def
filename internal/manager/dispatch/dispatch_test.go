package dispatch_test

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/test/standin"
)

func TestDispatch(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "dispatch")
}

type deaf struct{}

func (deaf) AgentChanged(types.NamespacedName)        {}
func (deaf) RunReported(types.NamespacedName, string) {}

// pairing says which keys the pod's agent and status have, if not the right ones.
type pairing struct {
	agentTrusts, podReports, podTrusts identity.PublicKey
}

func link(simulated standin.SimulatedAgent, wrong pairing) *dispatch.Link {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	api := fake.NewFakeClient()
	keys := keyring.New(api, api, "system")
	Expect(keys.Load(ctx)).To(Succeed())

	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	agentKey, err := simulated.Serve(ctx, listener, cmp.Or(wrong.agentTrusts, keys.Current()))
	Expect(err).NotTo(HaveOccurred())
	pod, err := runnerpod.Builder{}.Build(runnerpod.Request{Runner: v1alpha1.Runner{Image: "a"}, ManagerKey: cmp.Or(wrong.podTrusts, keys.Current())})
	Expect(err).NotTo(HaveOccurred())
	pod.UID, pod.Status.PodIP = "pod", "127.0.0.1"
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: runnerpod.InstallerName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(cmp.Or(wrong.podReports, agentKey))}},
	}}

	fleet := dispatch.NewFleet(dispatch.Dialer{Keys: keys, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, listener.Addr().String())
	}}, deaf{})
	fleet.Connect(ctx, pod)
	return fleet.Link(types.NamespacedName{})
}

func start(uid string) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Start{Start: &agentapi.Start{Run: &agentapi.RunRef{Uid: uid, Name: uid}, Script: strings.Repeat("x", 100_000)}}}
}

// sends is an agent that says the given things and then nothing, and reads nothing.
func sends(updates func(send func(*agentapi.Update))) standin.SimulatedAgent {
	return func(ctx context.Context, stream *standin.Stream) error {
		updates(func(update *agentapi.Update) { _ = stream.Send(update) })
		<-ctx.Done()
		return nil
	}
}

var hello = standin.StatusUpdate(&agentapi.Status{AgentId: "one"})

func report(uid string, outputBytes int) *agentapi.Update {
	return standin.ReportUpdate(&agentapi.Report{Run: &agentapi.RunRef{Uid: uid, Name: uid}, Stdout: &agentapi.Excerpt{Head: make([]byte, outputBytes)}})
}

var _ = Describe("a link", func() {
	It("sends an order only to the agent process that it is for", func() {
		connected := link(standin.Obedient("one"), pairing{})
		Eventually(connected.View).Should(HaveField("Connected", true))
		connected.Send("earlier", start("a"))
		connected.Send("one", start("b"))
		Eventually(connected.Held).Should(ConsistOf(HaveField("Report.Run.Uid", "b")))
	})

	DescribeTable("has no session",
		func(wrong pairing, problem string) {
			var sessions atomic.Int32
			refused := link(sends(func(func(*agentapi.Update)) { sessions.Add(1) }), wrong)
			Eventually(refused.View).Should(HaveField("Problem", MatchError(MatchRegexp(problem))))
			Expect(sessions.Load()).To(BeZero())
		},
		Entry("with another agent at a reused address", pairing{podReports: identity.PublicKey(strings.Repeat("A", 43) + "=")}, identity.ErrWrongPeer.Error()),
		Entry("with an agent that trusts another manager", pairing{agentTrusts: "another"}, "bad certificate"),
		Entry("when the manager's key is lost", pairing{podTrusts: "another"}, keyring.SecretName),
	)

	DescribeTable("drops an agent that sends",
		func(updates func(send func(*agentapi.Update)), problem string) {
			Eventually(link(sends(updates), pairing{}).View).Should(HaveField("Problem", MatchError(ContainSubstring(problem))))
		},
		Entry("an oversized message", func(send func(*agentapi.Update)) { send(report("a", 2<<20)) }, "larger than"),
		Entry("an invalid ID", func(send func(*agentapi.Update)) { send(standin.StatusUpdate(&agentapi.Status{AgentId: "\x00"})) }, "invalid"),
		Entry("a path for a name", func(send func(*agentapi.Update)) { send(report(filepath.Join("..", "a"), 0)) }, "no valid run"),
		Entry("a second ID", func(send func(*agentapi.Update)) {
			send(hello)
			send(standin.StatusUpdate(&agentapi.Status{AgentId: "two"}))
		}, "invalid"),
		Entry("too many runs", func(send func(*agentapi.Update)) {
			send(hello)
			for number := range 2000 {
				send(report(strconv.Itoa(number), 0))
			}
		}, "more than a pod can hold"),
	)

	It("keeps an agent that holds too much output, and only so much of that", func() {
		full := link(sends(func(send func(*agentapi.Update)) {
			for number := range 60 {
				send(report(strconv.Itoa(number), 1_000_000))
			}
			send(hello)
		}), pairing{})
		Eventually(func() int { return len(full.Held()) }).Should(Equal(60))
		kept := 0
		for _, held := range full.Held() {
			kept += len(held.Report.GetStdout().GetHead())
		}
		Expect(kept).To(BeNumerically("~", 40<<20, 1<<20))
	})

	It("counts no silence against a container that has not started", func() {
		early := link(standin.Obedient("one"), pairing{agentTrusts: "another"})
		Eventually(early.View).Should(HaveField("Problem", HaveOccurred()))
		Consistently(early.View).Should(HaveField("Silence", BeZero()))
	})

	It("never blocks on an agent that reads nothing", func() {
		var sessions atomic.Int32
		hung := link(sends(func(send func(*agentapi.Update)) { sessions.Add(1); send(hello) }), pairing{})
		Eventually(hung.View).Should(HaveField("Connected", true))
		for number := range 2000 {
			hung.Send("one", start(strconv.Itoa(number)))
		}
		Eventually(sessions.Load).Should(BeNumerically(">", 1))
	})
})
