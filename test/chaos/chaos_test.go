//go:build chaos

// Package chaos_test injects faults into a real node while runs flow, and judges every run afterwards.
package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/format"

	"github.com/commandrun/commandrun/test/kit"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the order and the victims of the faults, and the mix of runs")
	runCount   = flag.Int("runs", 400, "how many runs flow, besides those that the faults start themselves")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject; every kind comes once before any comes again")
)

func TestChaos(t *testing.T) {
	RegisterFailHandler(Fail)
	format.MaxLength = 64 << 10
	suite, reporter := GinkgoConfiguration()
	suite.Timeout, reporter.Verbose = 2*time.Hour, true
	RunSpecs(t, "Chaos", suite, reporter)
}

var _ = It("keeps its promises through every fault", func(ctx context.Context) {
	Expect(*faultCount).To(BeNumerically(">", 0), "-faults")
	random := rand.New(rand.NewPCG(*seed, 0))
	w := newWorld(ctx, kit.Connect())
	for index, round := range plan(random, *faultCount, *runCount) {
		By(fmt.Sprintf("fault %d of %d, among %d runs: %s", index+1, *faultCount, len(round.runs), round.fault.name))
		w.play(ctx, round)
	}

	By("waiting for every run to end")
	Eventually(w.journal.unfinished).WithTimeout(3*time.Minute).WithPolling(kit.Unhurried).Should(BeEmpty(), "stuck runs")
	By("looking for processes and pods that outlived their runs")
	w.awaitNoProcessOf(runPrefix)
	w.expectOnlyIdlePods()
	w.removeHosts()

	By("judging every run")
	entries := w.finalEntries(ctx)
	AddReportEntry(fmt.Sprintf("seed %d", *seed), tally(entries))
	Expect(violations(entries)).To(BeEmpty())
})

// play injects a round's fault while its runs flow.
func (w *world) play(ctx context.Context, r round) {
	w.journal.begin(r.fault.name)
	var flow sync.WaitGroup
	defer flow.Wait()
	for _, planned := range r.runs {
		flow.Go(func() {
			defer GinkgoRecover()
			if pause(ctx, planned.delay) {
				w.start(planned)
			}
		})
	}
	if pause(ctx, r.delay) {
		r.fault.inject(w, r.victim)
		w.awaitService()
	}
}

func pause(ctx context.Context, delay time.Duration) (elapsed bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}
