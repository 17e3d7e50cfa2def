//go:build load

package load_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const maxManagerMiB = 200

// figures are one test's. A missed target fails it only at its end, when all have been printed.
type figures struct {
	lines, missed []string
}

func newFigures() *figures {
	f := &figures{}
	DeferCleanup(func() {
		AddReportEntry("figures", strings.Join(f.lines, "\n"))
		Expect(f.missed).To(BeEmpty(), "missed targets")
	})
	return f
}

// ratio is a time beside its baseline.
type ratio struct {
	measured, baseline time.Duration
}

func (r ratio) value() float64 { return float64(r.measured) / float64(r.baseline) }

func (r ratio) String() string {
	const precision = 10 * time.Microsecond
	return fmt.Sprintf("%.2f× (%v against %v)", r.value(), r.measured.Round(precision), r.baseline.Round(precision))
}

func (f *figures) report(what string, r ratio) {
	f.judge(fmt.Sprintf("%s: %v", what, r), true)
}

func (f *figures) bound(what string, r ratio, most float64) {
	f.judge(fmt.Sprintf("%s: %v, target at most %.2f×", what, r, most), r.value() <= most)
}

func (f *figures) boundMemory(when string, baselineMiB, mostMiB float64) {
	GinkgoHelper()
	peak := managerPeakMiB()
	f.judge(fmt.Sprintf("manager's peak memory %s: %.2f× (%.0f MiB against %.0f MiB), target under %.0f MiB", when, peak/baselineMiB, peak, baselineMiB, mostMiB),
		peak < mostMiB)
}

func (f *figures) judge(line string, met bool) {
	GinkgoWriter.Println(line)
	f.lines = append(f.lines, line)
	if !met && *holdTargets {
		f.missed = append(f.missed, line)
	}
}

// managerPeakMiB is the most memory that any replica has had resident since it started.
func managerPeakMiB() float64 {
	GinkgoHelper()
	replicas := manager.AwaitReady()
	Expect(replicas).To(HaveEach(HaveField("Status.ContainerStatuses", HaveEach(HaveField("RestartCount", BeZero())))), "a replica crashed")
	listed, err := node.ForFirstProcesses(`awk '/^VmHWM:/ {print $2}' /proc/$pid/status`, replicas...)
	Expect(err).NotTo(HaveOccurred())
	var peaks []float64
	for field := range strings.FieldsSeq(listed) {
		kib, err := strconv.ParseFloat(field, 64)
		Expect(err).NotTo(HaveOccurred())
		peaks = append(peaks, kib/1024)
	}
	Expect(peaks).To(HaveLen(len(replicas)))
	return slices.Max(peaks)
}
