//go:build load

package load_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/s3"
)

const (
	storedBytes = 20_000
	// The most that a run's latency may grow: with results stored, and beside a busy or broken neighbour.
	storedSlowdown, neighbourSlowdown = 1.2, 2
	// restartSlowdown allows for the kubelet, whose share of a restart varies by a second.
	restartSlowdown = 3
	// floodShare is the most of a flood's time that another's run may take. Queued behind it, it would take all.
	floodShare = 0.25
)

var _ = Describe("The manager", func() {
	var (
		user    *tenant
		results *figures
		atRest  baseline
	)
	BeforeEach(func(ctx context.Context) {
		results, user = newFigures(), newTenant(1)
		atRest.restart = restartToResult(ctx, user)
		atRest.latency, atRest.memoryMiB = user.latency(ctx), managerPeakMiB()
	})
	measure := func(ctx context.Context, when string, slowdown float64) {
		GinkgoHelper()
		results.bound("latency "+when, ratio{user.latency(ctx), atRest.latency}, slowdown)
		results.boundMemory(when, atRest.memoryMiB, maxManagerMiB)
		results.report("restart to first result "+when, ratio{restartToResult(ctx, user), atRest.restart})
		results.boundMemory("after a restart "+when, atRest.memoryMiB, maxManagerMiB)
	}

	storeResults := func(ctx context.Context, settle func()) {
		stored := 0
		for _, count := range storedCounts {
			inParallel(count-stored, func(number int) {
				Expect(user.client.Run(ctx, user.spec(number, fmt.Sprintf("base64 /dev/urandom | head -c %d", storedBytes)))).
					To(HaveField("Status.Stdout.Text", HaveLen(storedBytes)))
			})
			stored = count
			settle()
			measure(ctx, fmt.Sprintf("with %d runs stored", count), storedSlowdown)
		}
	}

	It("is no slower and stays small with many results stored", func(ctx context.Context) {
		storeResults(ctx, func() {})
	})

	It("is no slower with many results in an archive", Label("archive"), func(ctx context.Context) {
		withoutArchive := atRest.latency
		manager.BorrowRelease().Install(append(s3.Start(cluster).HelmFlags(), "--set", fmt.Sprint("archive.moveAfterSeconds=", *moveAfterSeconds))...)
		atRest.restart = restartToResult(ctx, user)
		// The lowest, since the store's own start can slow one, which would flatter the result.
		atRest.latency, atRest.memoryMiB = min(user.latency(ctx), user.latency(ctx), user.latency(ctx)), managerPeakMiB()
		results.report("latency at rest, against no archive", ratio{atRest.latency, withoutArchive})
		storeResults(ctx, func() {
			Eventually(ctx, user.unmoved).WithTimeout(patience).WithPolling(10 * time.Second).Should(BeZero())
		})
	})

	It("serves many live workspaces", func(ctx context.Context) {
		crowd := newTenant(*workspaceCount)
		inEach := func(script, output string) {
			inParallel(*workspaceCount, func(number int) {
				Expect(crowd.client.Run(ctx, crowd.spec(number, fmt.Sprintf(script, number)))).To(kit.Print(fmt.Sprintf(output, number)))
			})
		}
		inEach("echo %d | tee own", "%d\n")
		measure(ctx, fmt.Sprintf("with %d workspaces", *workspaceCount), neighbourSlowdown)
		inEach("cat own; echo %d", "%d\n%[1]d\n")
	})

	It("serves one namespace while another floods it", func(ctx context.Context) {
		flooder, flood := newTenant(4), make([]*v1alpha1.CommandRun, *floodCount)
		// With the manager stopped, the flood is all there at once however fast the client is.
		manager.WhileStopped(func() {
			inParallel(len(flood), func(number int) { flood[number] = flooder.Start(flooder.spec(number, "echo ok")) })
		})
		Expect(flooder.client.Wait(ctx, flood[0])).To(kit.Print("ok\n"))

		began := time.Now()
		var samples []time.Duration
		kit.RepeatDuring(func() {
			for _, run := range slices.Backward(flood) {
				Expect(flooder.client.Wait(ctx, run)).To(kit.Print("ok\n"))
			}
		}, 0, func() { samples = append(samples, user.timeRun(ctx)) })

		results.bound(fmt.Sprintf("slowest of %d runs, against the flood of %d", len(samples), len(flood)), ratio{slices.Max(samples), time.Since(began)}, floodShare)
		results.report("latency during the flood", ratio{median(samples), atRest.latency})
		results.boundMemory("after the flood", atRest.memoryMiB, maxManagerMiB)
	})

	It("serves one namespace while another's agents hang", func(ctx context.Context) {
		const runsPerAgent = 3
		broken := newTenant(*hungCount)
		pods, err := broken.Pods()
		Expect(err).NotTo(HaveOccurred())
		Expect(node.Signal("STOP", pods...)).To(Succeed())
		waiting := make([]*v1alpha1.CommandRun, runsPerAgent**hungCount)
		inParallel(len(waiting), func(number int) { waiting[number] = broken.Start(broken.spec(number, "true")) })

		when := fmt.Sprintf("with %d hung agents", *hungCount)
		results.bound("latency "+when, ratio{user.latency(ctx), atRest.latency}, neighbourSlowdown)
		// A new leader has to dial them all, and no handshake ends.
		results.bound("restart to first result "+when, ratio{restartToResult(ctx, user), atRest.restart}, restartSlowdown)

		for _, run := range waiting {
			Expect(kit.Latest(broken.Namespace, run)()).NotTo(kit.HaveVerdict(v1alpha1.ReasonCompleted), "its agent did not hang")
		}
		Expect(node.Signal("CONT", pods...)).To(Succeed())
		for _, run := range waiting {
			broken.Await(run)
		}
	})
})

type baseline struct {
	latency, restart time.Duration
	memoryMiB        float64
}

// restartToResult is the time from asking for the replicas again to the result of a run that waits.
func restartToResult(ctx context.Context, user *tenant) time.Duration {
	GinkgoHelper()
	// On a new cluster, the first run waits for the test of its network.
	user.timeRun(ctx)
	manager.WhileStopped(func() {})
	took := user.timeRun(ctx)
	manager.AwaitReady()
	return took
}
