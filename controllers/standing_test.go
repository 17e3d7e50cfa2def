package controllers_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/standing"
	"github.com/commandrun/commandrun/test/kit"
)

// runWrites counts a manager's writes of runs. Once it is cut off, that manager writes nothing at all.
type runWrites struct {
	count  atomic.Int32
	cutOff atomic.Bool
}

func (w *runWrites) observe(s *setup) {
	intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodGet && w.cutOff.Load() {
			return nil, errInjected
		}
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/commandruns/") {
			w.count.Add(1)
		}
		return next.RoundTrip(request)
	})(s)
}

// warmUp returns once a run in the workspace takes the manager a single write.
func (w *runWrites) warmUp(workspace v1alpha1.ObjectName) {
	GinkgoHelper()
	Eventually(func() int32 {
		w.count.Store(0)
		ns.Run(kit.Spec{WorkspaceName: workspace, Command: []string{"true"}})
		return w.count.Load()
	}).Should(BeEquivalentTo(1))
}

var _ = Describe("a standing binding", func() {
	var (
		writes    *runWrites
		stop      func()
		workspace *v1alpha1.CommandWorkspace
		log       journal
	)
	BeforeEach(func() {
		newNamespace()
		writes, log = &runWrites{}, newJournal()
		stop = startManager(writes.observe)
		workspace = ns.Workspace(workspaceSpec{Runner: local, Storage: &v1alpha1.Storage{Size: resource.MustParse("1Gi")}})
		writes.warmUp(v1alpha1.ObjectName(workspace.Name))
	})
	restartAgent := func() {
		pod := ns.Pod(workspace.Status.PodName)
		kubelet.Kill(workspace.Status.PodUID, "Error")
		Eventually(kit.Latest(ns, pod)).Should(HaveField("Status.ContainerStatuses", ContainElement(HaveField("RestartCount", BeEquivalentTo(1)))))
	}
	recreateWorkspace := func() {
		ns.Remove(workspace)
		kit.Add(ns, &v1alpha1.CommandWorkspace{Name: workspace.Name, Spec: workspace.Spec})
	}
	crash := func() {
		writes.cutOff.Store(true)
		stop()
	}
	recorded := func() (string, error) {
		stored, err := kit.Latest(ns, &corev1.ConfigMap{Namespace: ns.Name, Name: standing.RecordName})()
		return stored.Data["bindings.json"], err
	}

	DescribeTable("never repeats or denies a command whose manager has died before any write",
		func(meanwhile func(*v1alpha1.CommandRun), verdicts ...string) {
			writes.cutOff.Store(true)
			run := ns.Start(kit.In(workspace, log.append("ran")+log.await()))
			Eventually(log.entries).Should(HaveLen(1))
			crash()
			Expect(kit.Latest(ns, run)()).To(HaveField("Status.Conditions", BeEmpty()))
			meanwhile(run)
			startManager()
			Expect(ns.Await(run).Verdict()).To(And(HaveField("Reason", BeElementOf(verdicts)), HaveField("Message", Not(ContainSubstring("before the command started")))))
			Expect(log.entries()).To(HaveLen(1))
		},
		Entry("and keeps its result", func(*v1alpha1.CommandRun) { log.open() }, v1alpha1.ReasonCompleted),
		Entry("when it is canceled", func(run *v1alpha1.CommandRun) {
			Expect(ns.Change(run, `{"spec": {"cancel": true}}`)).To(Succeed())
		}, v1alpha1.ReasonCanceled),
		Entry("when its agent dies too", func(*v1alpha1.CommandRun) { restartAgent() }, v1alpha1.ReasonLost),
		Entry("when its pod is replaced", func(*v1alpha1.CommandRun) {
			pod := ns.Pod(workspace.Status.PodName)
			ns.Remove(pod, client.GracePeriodSeconds(0))
			eventuallyGone(pod)
		}, v1alpha1.ReasonLost),
		Entry("when its workspace is made anew", func(*v1alpha1.CommandRun) { recreateWorkspace() }, v1alpha1.ReasonLost, v1alpha1.ReasonCanceled),
	)

	DescribeTable("lets a run that has not started run",
		func(before func()) {
			before()
			run := ns.Start(kit.In(workspace, log.append("ran")))
			startManager()
			Expect(ns.Await(run)).To(kit.Print(""))
			Expect(log.entries()).To(HaveLen(1))
		},
		Entry("after its manager's death", func() { crash() }),
		Entry("in the next agent, after its manager has stopped", func() {
			stop()
			restartAgent()
		}),
		Entry("in the next workspace, after its manager has stopped", func() {
			stop()
			recreateWorkspace()
		}),
	)

	It("lets the next agent take a run at once, and moves to that agent", func() {
		restartAgent()
		Expect(ns.Run(kit.In(workspace, "echo ok"))).To(kit.Print("ok\n"))
		writes.warmUp(v1alpha1.ObjectName(workspace.Name))
	})

	It("is not used for a run whose write may have been stored", func() {
		stop()
		var lost countdown
		var second runWrites
		startManager(staleCache("commandruns"), second.observe, intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err != nil || request.Method != http.MethodPut || !strings.Contains(request.URL.Path, "/commandruns/") || !lost.strikes() {
				return response, err
			}
			// The refusal is stored, its answer is lost, and its cause is gone before the next attempt.
			return nil, errors.Join(errInjected, response.Body.Close(), ns.Change(&corev1.Secret{Namespace: ns.Name, Name: "closed"},
				`{"metadata": {"labels": {"`+v1alpha1.UsableLabel+`": "true"}}}`))
		}))
		kit.Add(ns, &corev1.Secret{Name: "closed", StringData: map[string]string{"token": "value"}})
		second.warmUp(v1alpha1.ObjectName(workspace.Name))
		spec := kit.In(workspace, log.append("ran"))
		spec.Env = fromSecret("closed", false)
		lost.left.Store(1)
		Expect(ns.Run(spec)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed))
		Consistently(log.entries).WithTimeout(time.Second).Should(BeEmpty())
	})

	It("that cannot be read ends runs at their start timeout", func() {
		stop()
		Expect(ns.Change(&corev1.ConfigMap{Namespace: ns.Name, Name: standing.RecordName}, `{"data": {"bindings.json": "damaged"}}`)).To(Succeed())
		startManager()
		spec := kit.In(workspace, "true")
		spec.StartTimeoutSeconds = 1
		Expect(ns.Run(spec)).To(kit.HaveVerdict(v1alpha1.ReasonLost, standing.RecordName))
	})

	It("skips no check for a run that the next manager finds", func() {
		crash()
		secret := kit.Add(ns, &corev1.Secret{StringData: map[string]string{"token": "value"}})
		refused, canceled := kit.In(workspace, log.append("ran")), kit.In(workspace, log.append("ran"))
		refused.Env, canceled.Cancel = fromSecret(secret.Name, false), true
		first, second := ns.Start(refused), ns.Start(canceled)
		startManager()
		Expect(ns.Await(first)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "not open to runs"))
		Expect(ns.Await(second)).To(kit.HaveVerdict(v1alpha1.ReasonCanceled, "before the command started"))
		Expect(log.entries()).To(BeEmpty())
	})

	It("still shows a longer command as Running, and stops one that is deleted before that", func() {
		busy, _ := startBusy(kit.In(workspace, ""))
		ns.Remove(busy)
		writes.cutOff.Store(true)
		run := ns.Start(kit.In(workspace, "sleep 0.2\n"+log.append("$$")+log.await()))
		Eventually(log.entries).Should(HaveLen(1))
		ns.Remove(run)
		Eventually("/proc/" + log.entries()[0]).WithTimeout(20 * time.Second).ShouldNot(BeAnExistingFile())
	})

	It("is withdrawn by a manager that stops", func() {
		Expect(recorded()).To(ContainSubstring(workspace.Name))
		stop()
		Expect(recorded()).To(Equal("{}"))
	})

	It("of a dead manager is replaced once it can cover no run", func() {
		stop()
		const abandoned = `{"data": {"bindings.json": "{\"%s/%s\": {\"holder\": \"dead\", \"createdBefore\": \"2020-01-01T00:00:00Z\"}}"}}`
		Expect(ns.Change(&corev1.ConfigMap{Namespace: ns.Name, Name: standing.RecordName},
			fmt.Sprintf(abandoned, ns.Name, workspace.Name))).To(Succeed())
		startManager(writes.observe)
		writes.warmUp(v1alpha1.ObjectName(workspace.Name))
		Expect(recorded()).NotTo(ContainSubstring("dead\""))
	})
})

var _ = It("lists the processes of a run that has started but is not written yet", func(ctx SpecContext) {
	newNamespace()
	var writes runWrites
	f := startManagerWithFront(writes.observe)
	workspace, log := ns.Workspace(workspaceSpec{Runner: local}), newJournal()
	writes.warmUp(v1alpha1.ObjectName(workspace.Name))
	run := ns.Start(kit.In(workspace, log.await()))
	Expect(f.Processes(ctx, run.Name)).NotTo(BeEmpty())
})
