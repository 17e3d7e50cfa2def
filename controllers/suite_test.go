package controllers_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/controllers"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "controllers")
}

var (
	environment *envtest.Environment
	cluster     *kit.Cluster
	kubelet     *standin.Kubelet
	// ns is the test's own namespace.
	ns *kit.Namespace
	// local stands for any image: the stand-in kubelet runs commands on this machine.
	local = kit.Image("local:1")
)

var _ = BeforeSuite(func() {
	ctrl.SetLogger(zap.New(zap.WriteTo(GinkgoWriter)))
	agent, err := gexec.BuildWithEnvironment("github.com/commandrun/commandrun/cmd/agent", []string{"CGO_ENABLED=0"}, "-trimpath", "-ldflags=-s")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(gexec.CleanupBuildArtifacts)

	environment = &envtest.Environment{CRDDirectoryPaths: []string{"../config/crd/bases"}, ErrorIfCRDPathMissing: true}
	admin, err := environment.Start()
	Expect(err).NotTo(HaveOccurred(), "run the tests with `make test`, which installs the API server")
	DeferCleanup(environment.Stop)
	cluster = kit.ConnectTo(admin)

	ctx, stop := context.WithCancel(context.Background())
	kubelet, err = standin.Start(ctx, cluster.Config, agent, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		stop()
		kubelet.Wait()
	})
})

func newNamespace() {
	ns = cluster.NewNamespace()
}

// setup is how a test's manager differs from the usual one.
type setup struct {
	options controllers.Options
	config  *rest.Config
}

// startManager runs the controllers for the test's namespace, until stop is called or the test ends.
func startManager(changes ...func(*setup)) (stop func()) {
	GinkgoHelper()
	s := setup{config: rest.CopyConfig(cluster.Config), options: controllers.Options{
		Pods: runnerpod.Builder{AgentImage: "agent:1"}, Network: netpolicy.Config{ManagerNamespace: ns.Name},
		Keys: keyring.New(cluster, cluster, ns.Name), Dial: (&net.Dialer{}).DialContext, Clock: clock.RealClock{}, Streams: true,
		Budgets:     budget.NewSet(budget.DefaultMemory, 1<<30),
		Enforcement: func() enforcement.Finding { return enforcement.Finding{State: enforcement.NotEnforced} },
	}}
	for _, change := range changes {
		change(&s)
	}
	cache, err := objects.CacheOptions(s.config, []string{ns.Name})
	Expect(err).NotTo(HaveOccurred())
	mgr, err := ctrl.NewManager(s.config, ctrl.Options{
		Scheme: objects.Scheme(), Cache: cache, Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true), RecoverPanic: new(false)},
	})
	Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(context.Background())
	Expect(s.options.Keys.Load(ctx)).To(Succeed())
	Expect(controllers.Setup(ctx, mgr, s.options)).To(Succeed())
	stopped := make(chan struct{})
	go func() {
		defer GinkgoRecover()
		defer close(stopped)
		Expect(mgr.Start(ctx)).To(Succeed())
	}()
	stop = func() {
		cancel()
		<-stopped
	}
	DeferCleanup(stop)
	return stop
}

// journal is a file outside every pod, to which commands append so that they can be counted.
type journal string

func newJournal() journal {
	return journal(filepath.Join(GinkgoT().TempDir(), "journal"))
}

func (j journal) append(entry string) string {
	return "echo " + entry + " >>" + string(j) + "\n"
}

// await is a shell line that waits until the test calls open.
func (j journal) await() string {
	return "until [ -e " + string(j) + ".open ]; do sleep 0.02; done\n"
}

func (j journal) open() {
	GinkgoHelper()
	Expect(os.WriteFile(string(j)+".open", nil, 0o600)).To(Succeed())
}

func (j journal) entries() []string {
	content, _ := os.ReadFile(string(j))
	return strings.Fields(string(content))
}

// startBusy returns a run whose command has printed "begun" and waits for the journal to open.
func startBusy(spec kit.Spec) (*v1alpha1.CommandRun, journal) {
	GinkgoHelper()
	log := newJournal()
	// The pause lets the agent's first snapshot reach the manager.
	spec.Script = "echo begun; sleep 0.5\n" + log.append("$$") + log.await() + "echo ended"
	spec.TimeoutSeconds = 300
	run := ns.Start(spec)
	Eventually(log.entries).Should(HaveLen(1))
	Expect(kit.Latest(ns, run)()).To(kit.HaveVerdict(v1alpha1.ReasonRunning))
	return run, log
}
