package controllers_test

import (
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

var _ = Describe("a namespace", func() {
	BeforeEach(newNamespace)

	It("past the budget of stored output keeps an excerpt and says why, until it deletes results", func() {
		startManager(func(s *setup) { s.options.Budgets.Output = budget.NewOutput(150_000) })
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		large := kit.In(workspace, "seq 15000")
		whole := HaveField("Status.Stdout.OmittedBytes", BeZero())
		first, second := ns.Run(large), ns.Run(large)
		Expect([]*v1alpha1.CommandRun{first, second}).To(HaveEach(whole))
		Expect(ns.Run(kit.In(workspace, "echo small"))).To(kit.Print("small\n"))

		cut := ns.Run(large)
		Expect(cut).To(And(kit.HaveVerdict(v1alpha1.ReasonCompleted), kit.HaveCondition(v1alpha1.ConditionTruncated, v1alpha1.ReasonOutputBudgetExceeded, "delete finished runs")))
		Expect(cut.Status.Stdout.Text).To(And(HavePrefix("1\n2\n"), HaveSuffix("15000\n"), WithTransform(func(text string) int { return len(text) }, BeNumerically("<", budget.ExcerptBytes))))
		Expect(kit.Latest(ns, first)()).To(whole)
		ns.Remove(first)
		Eventually(ns.Run).WithArguments(large).Should(whole)
	})

	It("gets whole results although the manager has room for one at a time", func() {
		startManager(func(s *setup) { s.options.Budgets.Results = budget.New("test", budget.Limits{}) })
		workspace, log := ns.Workspace(workspaceSpec{Runner: local}), newJournal()
		var runs []*v1alpha1.CommandRun
		for range 8 {
			runs = append(runs, ns.Start(kit.In(workspace, "seq 15000\n"+log.append("in")+log.await())))
		}
		Eventually(log.entries).Should(HaveLen(len(runs)))
		log.open()
		for _, run := range runs {
			Expect(ns.Await(run).Status.Stdout).To(And(HaveField("TotalBytes", int64(78894)), HaveField("OmittedBytes", BeZero())))
		}
	})

	It("cannot make the manager read Secrets without end", func() {
		var reads atomic.Int32
		startManager(func(s *setup) { s.options.Budgets.Requests = budget.NewRate("test", 0.001, 250) },
			intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				if strings.Contains(request.URL.Path, "/secrets/") {
					reads.Add(1)
				}
				return next.RoundTrip(request)
			}))
		spec := kit.In(ns.Workspace(workspaceSpec{Runner: local}), "echo ran")
		spec.Env, spec.StartTimeoutSeconds = kit.MissingSecrets(200), 3
		Expect(ns.Run(spec)).To(kit.Print("ran\n"))
		Expect(ns.Run(spec)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "share of the manager's API requests"))
		spec.Env = spec.Env[:2]
		Expect(ns.Run(spec)).To(kit.Print("ran\n"))
		Expect(reads.Load()).To(BeEquivalentTo(202))
	})

	It("waits at its number of pods, and says so", func() {
		startManager(func(s *setup) { s.options.Budgets.Pods = budget.New("test", budget.Limits{}) })
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		run := ns.Start(kit.Spec{Runner: local, Script: "echo ran"})
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "as many runner pods"))
		ns.Remove(workspace)
		Expect(ns.Await(run)).To(kit.Print("ran\n"))
	})

	It("has a large run handed over whole after the cache has dropped its input", func() {
		startManager()
		run := ns.Start(kit.Spec{WorkspaceName: "late", Script: "wc -c #" + strings.Repeat("x", 50_000), Stdin: strings.Repeat("y", 100_000)})
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "does not exist"))
		runtime.GC()
		kit.Add(ns, &v1alpha1.CommandWorkspace{Name: "late", Spec: workspaceSpec{Runner: local}})
		Expect(ns.Await(run)).To(kit.Print("100000\n"))
	})

	It("never gets a pool's pod twice, though its agent says that it is unused, nor from the next manager", func() {
		stop := startManager()
		pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: kit.Image(standin.SimulatedImage)})
		used := map[types.UID]bool{}
		for round := range 4 {
			used[ns.Run(kit.On(pool, "true")).Status.PodUID] = true
			if round == 1 {
				stop()
				startManager()
			}
		}
		Expect(used).To(HaveLen(4))
		Eventually(ns.Pods).Should(ConsistOf(HaveField("UID", Not(BeKeyOf(used)))))
	})
})
