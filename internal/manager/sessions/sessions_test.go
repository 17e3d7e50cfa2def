package sessions_test

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"slices"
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
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/test/standin"
)

func TestSessions(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "sessions")
}

type deaf struct{}

func (deaf) AgentChanged(types.NamespacedName)        {}
func (deaf) RunReported(types.NamespacedName, string) {}

// pairing says which keys the pod's agent and status have, if not the right ones.
type pairing struct {
	agentTrusts, podReports, podTrusts identity.PublicKey
}

// budgets are new for each test, and have little room for output.
var budgets budget.Set

var _ = BeforeEach(func() {
	budgets = budget.NewSet(budget.DefaultMemory, 0)
	budgets.Snapshots, budgets.Results = budget.New("test", budget.Limits{PerNamespace: 1 << 20, Total: 1 << 20}), budget.New("test", budget.Limits{PerNamespace: 1 << 20, Total: 1 << 20})
	budgets.Traffic = budget.NewRate("test", 1<<30, 1<<30)
})

func link(simulated standin.SimulatedAgent, wrong pairing) *sessions.Link {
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

	registry := sessions.NewRegistry(ctx, sessions.Dialer{Keys: keys, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, listener.Addr().String())
	}}, budgets, deaf{})
	registry.Connect(pod)
	// No announcement changes a key that is pinned.
	registry.Announce(types.NamespacedName{}, pod.UID, runnerpod.NewEndpoint("127.0.0.1", "another", keys.Current()))
	return registry.Link(types.NamespacedName{})
}

func start(uid string) *agentapi.Start {
	owner := &agentapi.Owner{Uid: uid, Name: uid}
	return &agentapi.Start{Run: &agentapi.RunRef{Uid: uid, Name: uid}, Assign: &agentapi.Assign{Owner: owner}, Script: strings.Repeat("x", 100_000)}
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
	output := &agentapi.Excerpt{Head: make([]byte, outputBytes), TotalBytes: int64(outputBytes)}
	return standin.ReportUpdate(&agentapi.Report{Run: &agentapi.RunRef{Uid: uid, Name: uid}, Stdout: output})
}

var _ = Describe("a link", func() {
	It("sends an order only to the agent process that it is for", func() {
		connected := link(standin.Obedient("one"), pairing{})
		Eventually(connected.View).Should(HaveField("Connected", true))
		Expect(connected.Start(sessions.View{}, start("a"))).To(BeFalse())
		connected.Send("earlier", &agentapi.Order{Kind: &agentapi.Order_Start{Start: start("a")}})
		Expect(connected.Start(connected.View(), start("b"))).To(BeTrue())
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
		Entry("another owner", func(send func(*agentapi.Update)) {
			send(standin.StatusUpdate(&agentapi.Status{AgentId: "one", Owner: &agentapi.Owner{Uid: "a", Name: "a"}}))
			send(hello)
		}, "invalid"),
		Entry("a list that would be large once decoded", func(send func(*agentapi.Update)) {
			send(standin.ReportUpdate(&agentapi.Report{Ending: &agentapi.Ending{Processes: slices.Repeat([]*agentapi.Process{{}}, 400_000)}}))
		}, "too many fields"),
		Entry("too many runs", func(send func(*agentapi.Update)) {
			send(hello)
			for number := range 2000 {
				send(report(strconv.Itoa(number), 0))
			}
		}, "more runs than a pod"),
	)

	It("holds only so much of running commands' output", func() {
		full := link(sends(func(send func(*agentapi.Update)) {
			for number := range 60 {
				send(report(strconv.Itoa(number), 500_000))
			}
			send(hello)
		}), pairing{})
		Eventually(func() int { return len(full.Held()) }).Should(Equal(60))
		kept := 0
		for _, held := range full.Held() {
			kept += len(held.Report.GetStdout().GetHead())
			Expect(held.Report.GetStdout().GetTotalBytes()).To(BeEquivalentTo(500_000))
		}
		Expect(kept).To(BeNumerically("~", 1_000_000, 60*512))
	})

	It("reads a large message only when there is room, and small ones at any time", func() {
		budgets.Intake.Add("", 8<<20)
		waiting := link(sends(func(send func(*agentapi.Update)) {
			send(hello)
			send(report("small", 10_000))
			send(report("large", 500_000))
		}), pairing{})
		Eventually(waiting.Held).Should(HaveLen(1))
		Consistently(waiting.Held, "300ms").Should(HaveLen(1))
		budgets.Intake.Add("", -8<<20)
		Eventually(waiting.Held).Should(HaveLen(2))
		Eventually(budgets.Intake.HasRoom).WithArguments("", int64(1<<40)).Should(BeTrue())
	})

	It("fetches results for which it had no room as others are released, and ends up holding nothing", func() {
		const count = 10
		result := func(uid string) *agentapi.Update {
			update := report(uid, 400_000)
			update.GetReport().Ending = &agentapi.Ending{}
			return update
		}
		full := link(func(_ context.Context, stream *standin.Stream) error {
			for number := range count {
				_ = stream.Send(result(strconv.Itoa(number)))
			}
			_ = stream.Send(standin.StatusUpdate(&agentapi.Status{AgentId: "one", Capabilities: []agentapi.Capability{agentapi.Capability_RESEND}}))
			for order, err := stream.Receive(); err == nil; order, err = stream.Receive() {
				if resend := order.GetResend(); resend != nil {
					_ = stream.Send(result(resend.GetUid()))
				}
			}
			return nil
		}, pairing{})
		stored := 0
		Eventually(func() int {
			whole := slices.DeleteFunc(full.Held(), func(held sessions.Held) bool {
				return full.Run("one", types.UID(held.Report.GetRun().GetUid())).Partial || len(held.Report.GetStdout().GetHead()) < 400_000
			})
			Expect(len(whole)).To(BeNumerically("<=", 2))
			for _, held := range whole {
				full.Release("one", &agentapi.Release{Uid: held.Report.GetRun().GetUid()})
			}
			stored += len(whole)
			return stored
		}).Should(Equal(count))
		Expect(budgets.Results.HasRoom("", 1<<40)).To(BeTrue())
		Expect(budgets.Reports.HasRoom("", 1<<40)).To(BeTrue())
	})

	It("never takes a pod that it has offered for unused, whatever its agent says", func() {
		liar := link(standin.Obedient("one"), pairing{})
		Eventually(liar.View).Should(HaveField("Unused()", true))
		Expect(liar.Start(liar.View(), start("a"))).To(BeTrue())
		Eventually(liar.Held).Should(HaveLen(1))
		Expect(liar.View().Status).To(And(HaveField("Fresh", true), HaveField("Owner", BeNil())))
		Expect(liar.View().UnusedBesides("b")).To(BeFalse())
	})

	It("counts no silence against a container that has not started", func() {
		early := link(standin.Obedient("one"), pairing{agentTrusts: "another"})
		Eventually(early.View).Should(HaveField("Problem", HaveOccurred()))
		Consistently(early.View).Should(HaveField("Silence", BeZero()))
	})

	When("its agent reads nothing", func() {
		var hung *sessions.Link
		BeforeEach(func() {
			hung = link(sends(func(send func(*agentapi.Update)) { send(hello) }), pairing{})
			Eventually(hung.View).Should(HaveField("Connected", true))
		})

		It("queues only so many commands", func() {
			queued := 0
			for view := hung.View(); queued < 1000 && hung.Start(view, start(strconv.Itoa(queued))); {
				queued++
			}
			Expect(queued).To(BeNumerically("~", 200, 50))
		})

		It("sends no command whose report would find no room", func() {
			budgets.Reports.Add("", 8192)
			Expect(hung.Start(hung.View(), start("a"))).To(BeFalse())
			budgets.Reports.Add("", -4096)
			Expect(hung.Start(hung.View(), start("a"))).To(BeTrue())
		})

		It("ends the session for its backlog, without waiting for its silence", func() {
			order := &agentapi.Order{Kind: &agentapi.Order_Start{Start: start("a")}}
			for range 2000 {
				hung.Send("one", order)
			}
			Eventually(hung.View).WithPolling(time.Millisecond).Should(HaveField("Problem", MatchError(ContainSubstring("does not read its orders"))))
			Expect(budgets.Orders.HasRoom("", 1<<40)).To(BeTrue())
		})
	})
})
