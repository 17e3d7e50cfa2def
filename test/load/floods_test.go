//go:build load

package load_test

import (
	"context"
	"flag"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/kit"
)

const (
	floodSlowdown, floodManagerMiB = 1.5, 256
	hour                           = 3600
)

var floodScale = flag.Float64("scale", 1, "multiplies the size of each of one namespace's floods")

func scaled(size int) int { return max(1, int(float64(size)**floodScale)) }

// Each size is three times what a manager without budgets does not survive.
var _ = Describe("One namespace's flood", Label("floods"), func() {
	var measure func(ctx context.Context, when string)
	BeforeEach(func(ctx context.Context) {
		results, neighbour := newFigures(), newTenant(1)
		restart := restartToResult(ctx, neighbour)
		latency, memoryMiB := neighbour.latency(ctx), managerPeakMiB()
		measure = func(ctx context.Context, when string) {
			GinkgoHelper()
			results.report("a neighbour's first run "+when, ratio{neighbour.timeRun(ctx), latency})
			results.bound("a neighbour's latency "+when, ratio{neighbour.latency(ctx), latency}, floodSlowdown)
			results.boundMemory(when, memoryMiB, floodManagerMiB)
			results.report("restart to first result "+when, ratio{restartToResult(ctx, neighbour), restart})
			results.bound("a neighbour's latency after a restart "+when, ratio{neighbour.latency(ctx), latency}, floodSlowdown)
			results.boundMemory("after a restart "+when, memoryMiB, floodManagerMiB)
		}
	})

	It("of large waiting runs harms no other", func(ctx context.Context) {
		flooder, count := newTenant(1), scaled(3300)
		inParallel(count, func(int) {
			kit.Add(flooder.Namespace, &v1alpha1.CommandRun{
				Annotations: map[string]string{"note": strings.Repeat("a", 250_000)},
				Spec:        kit.Spec{WorkspaceName: "missing", Script: strings.Repeat("#", 190_000), StartTimeoutSeconds: hour},
			})
		})
		measure(ctx, fmt.Sprintf("with %d large waiting runs", count))
	})

	It("of running commands with full output harms no other", func(ctx context.Context) {
		const script = "head -c 262144 /dev/zero | tr '\\0' x | tee /dev/stderr; exec sleep 3600"
		flooder := newTenant(scaled(48))
		runs := make([]*v1alpha1.CommandRun, len(flooder.workspaces)*v1alpha1.MaxConcurrentRuns)
		inParallel(len(runs), func(number int) {
			spec := flooder.spec(number, script)
			spec.TimeoutSeconds, spec.StartTimeoutSeconds, spec.Output.MaxBytes = hour, hour, new(int32(256<<10))
			runs[number] = flooder.Start(spec)
			Eventually(func() (string, error) {
				var lastByte strings.Builder
				err := flooder.client.Logs(ctx, runs[number], commandrun.LogOptions{Stderr: &lastByte, StderrOffset: 256<<10 - 1})
				return lastByte.String(), err
			}).WithPolling(kit.Unhurried).Should(Equal("x"))
		})
		measure(ctx, fmt.Sprintf("with %d commands that have printed 512 KiB", len(runs)))
		Expect(flooder.Change(runs[0], `{"spec": {"cancel": true}}`)).To(Succeed())
		Expect(flooder.Await(runs[0])).To(And(kit.HaveVerdict(v1alpha1.ReasonCanceled), HaveField("Status.Stderr.Text", HaveLen(256<<10))))
	})

	It("of runs that name missing Secrets harms no other", func(ctx context.Context) {
		flooder, count := newTenant(1), scaled(300)
		inParallel(count, func(number int) {
			spec := flooder.spec(number, "true")
			spec.Env, spec.StartTimeoutSeconds = kit.MissingSecrets(1024), hour
			flooder.Start(spec)
		})
		measure(ctx, fmt.Sprintf("with %d runs that name 1,024 Secrets", count))
	})

	It("of stored results harms no other", func(ctx context.Context) {
		const resultBytes = 100_000
		flooder, count := newTenant(4), scaled(53_100)
		inParallel(count, func(number int) {
			run, err := flooder.client.Run(ctx, flooder.spec(number, fmt.Sprintf("printf '%%%ds' ''", resultBytes)))
			Expect(run, err).To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
			if len(run.Status.Stdout.Text) != resultBytes {
				Expect(run).To(kit.HaveCondition(v1alpha1.ConditionTruncated, v1alpha1.ReasonOutputBudgetExceeded))
			}
		})
		measure(ctx, fmt.Sprintf("with %d results of 100 KB", count))
	})
})
