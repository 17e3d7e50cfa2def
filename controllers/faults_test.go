package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var errInjected = errors.New("injected fault")

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func intercept(around func(*http.Request, http.RoundTripper) (*http.Response, error)) func(*setup) {
	return func(s *setup) {
		s.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(request *http.Request) (*http.Response, error) { return around(request, next) })
		})
	}
}

// countdown strikes once, at the nth step after it is set.
type countdown struct{ left atomic.Int32 }

func (c *countdown) strikes() bool { return c.left.Add(-1) == 0 }

func failWrite(c *countdown, afterEffect bool) func(*setup) {
	return intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodGet || !c.strikes() {
			return next.RoundTrip(request)
		}
		if afterEffect {
			if response, err := next.RoundTrip(request); err == nil {
				_ = response.Body.Close()
			}
		}
		return nil, errInjected
	})
}

// brittleConn breaks instead of carrying the nth piece of data in either direction.
type brittleConn struct {
	net.Conn
	countdown *countdown
}

func (c brittleConn) Write(data []byte) (int, error) {
	if c.countdown.strikes() {
		return 0, errors.Join(errInjected, c.Close())
	}
	return c.Conn.Write(data)
}

func (c brittleConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if err == nil && c.countdown.strikes() {
		return 0, errors.Join(errInjected, c.Close())
	}
	return count, err
}

func breakAgentCall(c *countdown) func(*setup) {
	return func(s *setup) {
		dial := s.options.Dial
		s.options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return brittleConn{conn, c}, err
		}
	}
}

type slowBody struct{ io.ReadCloser }

func (b slowBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	time.Sleep(150 * time.Millisecond)
	return count, err
}

func staleCache(resource string) func(*setup) {
	return intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && request.URL.Query().Has("watch") && strings.HasSuffix(request.URL.Path, "/"+resource) {
			response.Body = slowBody{response.Body}
		}
		return response, err
	})
}

// places returns a spec for a new pod, a pool's pod, a workspace, and a workspace on a pool's pod.
func places() []kit.Spec {
	pool := ns.Pool(poolOf(1))
	pooled := ns.Workspace(workspaceSpec{PoolName: v1alpha1.ObjectName(pool.Name)})
	return []kit.Spec{{Runner: local}, kit.On(pool, ""), kit.In(ns.Workspace(workspaceSpec{Runner: local}), ""), kit.In(pooled, "")}
}

// expectEachOnce runs the specs side by side.
func expectEachOnce(specs ...kit.Spec) {
	GinkgoHelper()
	log := newJournal()
	var runs []*v1alpha1.CommandRun
	var names []string
	for index, spec := range specs {
		names = append(names, strconv.Itoa(index))
		spec.Script = log.append(names[index]) + "echo " + names[index]
		if spec.WorkspaceName == "" {
			spec.Script += "; ls; touch used"
		}
		runs = append(runs, ns.Start(spec))
	}
	for index, run := range runs {
		Expect(ns.Await(run)).To(kit.Print(names[index] + "\n"))
	}
	Expect(log.entries()).To(ConsistOf(names))
}

// The pool's warm pod and the two workspaces'.
func expectNoStrayPods() {
	GinkgoHelper()
	Eventually(ns.Pods).Should(HaveLen(3))
}

var _ = Describe("a run is executed once and keeps its result", func() {
	BeforeEach(newNamespace)

	DescribeTable("when each step in turn",
		func(fault func(*countdown) func(*setup)) {
			var c countdown
			var writes runWrites
			startManager(fault(&c), writes.observe)
			// The workspace comes twice: before it has a standing binding, and with one.
			specs := places()[:3]
			for index, spec := range append(specs, specs[2]) {
				if index == len(specs) {
					writes.warmUp(spec.WorkspaceName)
				}
				// The sweep ends with the first run that has fewer steps than the fault waits for.
				step := int32(0)
				for struck := true; struck; struck = c.left.Swap(0) <= 0 {
					step++
					By(fmt.Sprintf("step %d of %+v", step, spec.Runner))
					c.left.Store(step)
					expectEachOnce(spec)
				}
				// Only a workspace's run can do without the binding write.
				fewestSteps := 2
				if spec.WorkspaceName != "" {
					fewestSteps = 1
				}
				Expect(step).To(BeNumerically(">", fewestSteps))
			}
			expectNoStrayPods()
		},
		Entry("is an API write that fails", func(c *countdown) func(*setup) { return failWrite(c, false) }),
		Entry("is an API write whose reply is lost", func(c *countdown) func(*setup) { return failWrite(c, true) }),
		Entry("is an agent call that breaks", breakAgentCall),
	)

	DescribeTable("when a cache is stale",
		func(resource string) {
			startManager(staleCache(resource))
			specs := places()
			expectEachOnce(append(specs, specs...)...)
			expectNoStrayPods()
		},
		Entry(nil, "commandruns"), Entry(nil, "pods"), Entry(nil, "commandworkspaces"), Entry(nil, "commandpools"),
	)

	It("under three leaders, one of which is behind", func() {
		startManager()
		startManager()
		startManager(staleCache("commandruns"))
		specs := places()
		for range 3 {
			expectEachOnce(append(specs, specs...)...)
		}
		expectNoStrayPods()
	})

	DescribeTable("under three leaders, of which the first has a standing binding and is behind on",
		func(resource string) {
			var writes runWrites
			startManager(staleCache(resource), writes.observe)
			spec := kit.In(ns.Workspace(workspaceSpec{Runner: local}), "")
			writes.warmUp(spec.WorkspaceName)
			startManager()
			startManager(staleCache("commandworkspaces"))
			for range 5 {
				expectEachOnce(spec, spec, spec, spec)
			}
		},
		Entry(nil, "commandruns"), Entry(nil, "pods"),
	)

	It("when the manager is down while it ends", func() {
		stop := startManager()
		run, log := startBusy(kit.Spec{Runner: local})
		stop()
		log.open()
		Eventually("/proc/" + log.entries()[0]).ShouldNot(BeAnExistingFile())
		startManager()
		Expect(ns.Await(run)).To(kit.Print("begun\nended\n"))
		Expect(log.entries()).To(HaveLen(1))
	})

	DescribeTable("when the manager dies between binding and handing over",
		func(patch, reason string, executions int) {
			stop := startManager(intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				response, err := next.RoundTrip(request)
				if err != nil || request.Method != http.MethodPut || !strings.Contains(request.URL.Path, "/commandruns/") {
					return response, err
				}
				<-request.Context().Done()
				return nil, errors.Join(errInjected, response.Body.Close())
			}))
			log := newJournal()
			run := ns.Start(kit.In(ns.Workspace(workspaceSpec{Runner: local}), log.append("ran")))
			Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
			stop()
			Expect(ns.Change(run, patch)).To(Succeed())
			startManager()
			Expect(ns.Await(run)).To(kit.HaveVerdict(reason))
			Expect(log.entries()).To(HaveLen(executions))
		},
		Entry("by the next manager", `{}`, v1alpha1.ReasonCompleted, 1),
		Entry("or not at all if it was canceled", `{"spec": {"cancel": true}}`, v1alpha1.ReasonCanceled, 0),
	)
})

var _ = Describe("the manager", func() {
	BeforeEach(newNamespace)

	It("stops a run that was deleted while it was down", func() {
		stop := startManager()
		run, log := startBusy(kit.In(ns.Workspace(workspaceSpec{Runner: local}), ""))
		stop()
		ns.Remove(run)
		startManager()
		Eventually("/proc/" + log.entries()[0]).ShouldNot(BeAnExistingFile())
	})

	It("makes one request for a short run in a workspace, and two for one on a pool", func() {
		var writes runWrites
		var requests atomic.Int32
		startManager(writes.observe, intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			requests.Add(1)
			return next.RoundTrip(request)
		}))
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		// A busy machine may make any command a long one.
		Eventually(func() int32 {
			requests.Store(0)
			for range 5 {
				ns.Run(kit.In(workspace, "true"))
			}
			return requests.Load()
		}).Should(BeEquivalentTo(5))

		pool := ns.Pool(poolOf(1))
		writes.count.Store(0)
		ns.Run(kit.On(pool, "true"))
		Expect(writes.count.Load()).To(BeEquivalentTo(2))
	})

	limitSize := func(limit int64) func(*setup) {
		return intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.ContentLength > limit {
				return &http.Response{StatusCode: http.StatusRequestEntityTooLarge, Body: http.NoBody, Header: http.Header{}}, nil
			}
			return next.RoundTrip(request)
		})
	}

	It("stores the verdict when nothing else fits", func() {
		startManager(limitSize(5000))
		run := ns.Run(kit.Spec{Runner: local, Script: "for i in $(seq 30); do sleep 300." + strings.Repeat("0", 200) + " & done; wait", TimeoutSeconds: 3})
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded), kit.HaveCondition(v1alpha1.ConditionTruncated, "OutputMayBeMissing")))
	})

	It("keeps less output when the cluster's limit is lower than etcd's default", func() {
		startManager(limitSize(50_000))
		run := ns.Run(kit.Spec{Runner: local, Script: "seq 15000"})
		Expect(run.Status.Stdout).To(And(HaveField("Text", HaveSuffix("15000\n")), HaveField("OmittedBytes", BeNumerically(">", 30_000))))
	})

	It("applies the installation's TTL", func() {
		startManager(func(s *setup) { s.options.DefaultTTLSeconds = new(int32(0)) })
		eventuallyGone(ns.Start(kit.Spec{Runner: local, Script: "true"}))
		Eventually(ns.Pods).Should(BeEmpty())
	})
})
