//go:build load

// Package scale_test measures the real manager against thousands of simulated agents, in envtest.
package scale_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

var agents = flag.Int("agents", 2000, "how many simulated agents to connect")

const workspacesPerNamespace = 100

func TestScale(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "scale")
}

var (
	cluster      *kit.Cluster
	startManager func() *gexec.Session
)

var _ = BeforeSuite(func() {
	binary, err := gexec.BuildWithEnvironment("github.com/commandrun/commandrun/cmd/manager", []string{"CGO_ENABLED=0"}, "-trimpath", "-ldflags=-s")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(gexec.CleanupBuildArtifacts)
	environment := &envtest.Environment{CRDDirectoryPaths: []string{kit.InRepository("config/crd/bases")}}
	config, err := environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	cluster = kit.ConnectTo(config)

	ctx, stop := context.WithCancel(context.Background())
	DeferCleanup(stop)
	Expect(standin.Start(ctx, cluster.Config, "", GinkgoT().TempDir())).Error().NotTo(HaveOccurred())
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(os.WriteFile(kubeconfig, environment.KubeConfig, 0o600)).To(Succeed())
	startManager = func() *gexec.Session {
		command := exec.Command(binary, "--agent-image=a", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-log-level=error")
		command.Env = []string{"KUBECONFIG=" + kubeconfig, "POD_NAMESPACE=default", "POD_NAME=manager", "POD_IPS=127.0.0.1"}
		session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { session.Kill().Wait() })
		return session
	}
})

type workspace struct {
	*v1alpha1.CommandWorkspace
	ns *kit.Namespace
}

func addWorkspaces(count int) (added []workspace) {
	ns := cluster.NewNamespace()
	for range count {
		added = append(added, workspace{kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(standin.SimulatedImage)}}), ns})
	}
	for _, one := range added {
		Eventually(kit.Latest(ns, one.CommandWorkspace)).Should(kit.BeReady())
	}
	return added
}

// timeRun watches, since polling would hide the differences.
func (w workspace) timeRun(ctx context.Context) time.Duration {
	began := time.Now()
	run := w.ns.Start(kit.In(w.CommandWorkspace, w.Name))
	events, err := cluster.Watch(ctx, &v1alpha1.CommandRunList{}, client.InNamespace(w.ns.Name), client.MatchingFields{"metadata.name": run.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: run.ResourceVersion}})
	Expect(err).NotTo(HaveOccurred())
	defer events.Stop()
	for !run.Finished() {
		run = (<-events.ResultChan()).Object.(*v1alpha1.CommandRun)
	}
	took := time.Since(began)
	Expect(run).To(kit.Print(w.Name))
	return took
}

func medianRun(ctx context.Context, all []workspace, rounds int) time.Duration {
	times := make([]time.Duration, rounds)
	for round := range times {
		times[round] = all[round%len(all)].timeRun(ctx)
	}
	slices.Sort(times)
	return times[rounds/2]
}

func peakMebibytes(manager *gexec.Session) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", manager.Command.Process.Pid))
	Expect(err).NotTo(HaveOccurred())
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	Expect(err).NotTo(HaveOccurred())
	return kibibytes >> 10
}

var _ = It("serves every one of many agents, about as fast as one", func(ctx SpecContext) {
	manager := startManager()
	all := addWorkspaces(1)
	alone, memoryAlone := medianRun(ctx, all, 300), peakMebibytes(manager)
	for len(all) < *agents {
		all = append(all, addWorkspaces(min(workspacesPerNamespace, *agents-len(all)))...)
	}
	amongMany, memory := medianRun(ctx, all, len(all)), peakMebibytes(manager)

	manager.Kill().Wait()
	restarted := time.Now()
	startManager()
	all[len(all)-1].timeRun(ctx)
	AddReportEntry("figures", fmt.Sprintf(
		"a run takes %v with one agent and %v with %d (%.2f times); the manager's peak is %d and %d MiB; restart to first result %v",
		alone, amongMany, len(all), amongMany.Seconds()/alone.Seconds(), memoryAlone, memory, time.Since(restarted)))
	Expect(amongMany).To(BeNumerically("<", 2*alone))
})
