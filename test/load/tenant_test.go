//go:build load

package load_test

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/kit"
)

const (
	clients  = 16
	patience = 15 * time.Minute
)

// tenant is a namespace with ready workspaces.
type tenant struct {
	*kit.Namespace
	client     *commandrun.Client
	workspaces []*v1alpha1.CommandWorkspace
}

func newTenant(workspaces int) *tenant {
	GinkgoHelper()
	t := &tenant{Namespace: cluster.NewNamespace()}
	// Its removal must disturb no later baseline.
	DeferCleanup(t.DeleteAndAwait, patience)
	var err error
	t.client, err = commandrun.New(cluster.Config, t.Name)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(t.client.Close)
	// Small requests let the scheduler put them all on one node.
	small := &v1alpha1.Resources{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi")}}
	for range workspaces {
		spec := v1alpha1.CommandWorkspaceSpec{Image: kit.Busybox, Resources: small}
		t.workspaces = append(t.workspaces, kit.Add(t.Namespace, &v1alpha1.CommandWorkspace{Spec: spec}))
	}
	for _, workspace := range t.workspaces {
		Eventually(kit.Latest(t.Namespace, workspace)).WithTimeout(patience).WithPolling(kit.Unhurried).Should(kit.BeReady())
	}
	t.awaitRunningPods()
	return t
}

// awaitRunningPods waits for the kubelet, which is still at work when an agent first answers.
func (t *tenant) awaitRunningPods() {
	GinkgoHelper()
	Eventually(t.Pods).WithTimeout(patience).WithPolling(kit.Unhurried).Should(HaveEach(HaveField("Status.Phase", corev1.PodRunning)))
}

// unmoved counts the results that still have their whole output.
func (t *tenant) unmoved(ctx context.Context) (count int, _ error) {
	for run, err := range t.client.List(ctx, commandrun.ListOptions{}) {
		if err != nil {
			return 0, err
		}
		if run.Status.Stdout.TotalBytes == storedBytes && run.Status.Stdout.OmittedBytes == 0 {
			count++
		}
	}
	return count, nil
}

// spec spreads numbered runs over the workspaces.
func (t *tenant) spec(number int, script string) kit.Spec {
	return kit.In(t.workspaces[number%len(t.workspaces)], script)
}

// timeRun returns how long one short run takes, and leaves nothing stored.
func (t *tenant) timeRun(ctx context.Context) time.Duration {
	GinkgoHelper()
	began := time.Now()
	run, err := t.client.Run(ctx, t.spec(0, "echo ok"))
	took := time.Since(began)
	Expect(run, err).To(kit.Print("ok\n"))
	t.Remove(run)
	return took
}

// latency is the median of runs made one after another, once connections and caches are warm.
func (t *tenant) latency(ctx context.Context) time.Duration {
	GinkgoHelper()
	const warmUp = 20
	samples := make([]time.Duration, warmUp+*sampleCount)
	for index := range samples {
		samples[index] = t.timeRun(ctx)
	}
	return median(samples[warmUp:])
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// inParallel calls do with each number below count, as several clients would.
func inParallel(count int, do func(number int)) {
	var group errgroup.Group
	group.SetLimit(clients)
	for number := range count {
		group.Go(func() error {
			defer GinkgoRecover()
			do(number)
			return nil
		})
	}
	Expect(group.Wait()).To(Succeed())
}
