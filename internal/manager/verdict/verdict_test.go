package verdict_test

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/test/kit"
)

func TestVerdict(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "verdict")
}

func finish(result *agentapi.Report, maxBytes int32, budget int) *v1alpha1.CommandRun {
	run := &v1alpha1.CommandRun{Spec: kit.Spec{TimeoutSeconds: 30, IdleTimeoutSeconds: 5, Output: v1alpha1.OutputSpec{MaxBytes: &maxBytes}}}
	result.StartedUnixNanos = 1
	run.Status = verdict.FromResult(run, result, v1alpha1.NetworkPublic).Status(run, budget, time.Now())
	kit.ExpectWellFormed(run)
	return run
}

var _ = DescribeTable("a result's verdict",
	func(ending *agentapi.Ending, reason, message string) {
		Expect(finish(&agentapi.Report{Ending: ending}, 100, 1000)).To(kit.HaveVerdict(reason, message))
	},
	Entry(nil, &agentapi.Ending{Cause: agentapi.Ending_EXITED, ExitCode: new(int32(137))}, v1alpha1.ReasonNonZeroExit, "code 137"),
	Entry(nil, &agentapi.Ending{Cause: agentapi.Ending_EXITED, ExitCode: new(int32(137)), Signal: "SIGKILL"}, v1alpha1.ReasonSignaled, "SIGKILL"),
	Entry(nil, &agentapi.Ending{Cause: agentapi.Ending_EXITED}, v1alpha1.ReasonLost, "no exit code"),
	Entry(nil, &agentapi.Ending{Cause: agentapi.Ending_ABORTED, ExitCode: new(int32(0))}, v1alpha1.ReasonCanceled, "canceled"),
	Entry(nil, &agentapi.Ending{Cause: agentapi.Ending_IDLE}, v1alpha1.ReasonIdleTimeout, "spec.idleTimeoutSeconds"),
	Entry("of a cause from a newer agent", &agentapi.Ending{Cause: 99, ExitCode: new(int32(0))}, v1alpha1.ReasonLost, "may have run"),
	Entry("naming the process on the network", &agentapi.Ending{Cause: agentapi.Ending_DEADLINE, Processes: []*agentapi.Process{
		{Pid: 2, Name: "bash", State: "sleeping", WaitingOn: "waiting for a child"},
		{Pid: 3, ParentPid: 2, Name: "curl", State: "sleeping", WaitingOn: "connecting", OnNetwork: true},
		{Pid: 4, ParentPid: 2, Name: "tar", State: "sleeping", WaitingOn: "reading a pipe"},
	}}, v1alpha1.ReasonDeadlineExceeded, "`curl` was connecting; this run's network is Public. Raise spec.timeoutSeconds"),
	Entry("with a name that would drive a terminal", &agentapi.Ending{Cause: agentapi.Ending_DEADLINE, Processes: []*agentapi.Process{
		{Name: "a\x1b[2J\nb", State: "running"},
	}}, v1alpha1.ReasonDeadlineExceeded, "`a [2J b` was running"),
)

var _ = It("never passes output off as whole after a read error", func() {
	run := finish(&agentapi.Report{Ending: &agentapi.Ending{Cause: agentapi.Ending_EXITED, ExitCode: new(int32(0)), ReadError: "EIO"}}, 100, 1000)
	Expect(run).To(kit.HaveCondition(v1alpha1.ConditionTruncated, "OutputMayBeMissing", "EIO"))
})

var _ = It("fits any output into its budget, and wastes little of it", func() {
	rapid.Check(GinkgoT(), func(t *rapid.T) {
		stream := func(name string) *agentapi.Excerpt {
			data := bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 4).Draw(t, name), rapid.IntRange(0, 5000).Draw(t, name+" repeats"))
			return &agentapi.Excerpt{Head: data, TotalBytes: int64(len(data))}
		}
		budget := rapid.IntRange(2000, 100_000).Draw(t, "budget")
		status := finish(&agentapi.Report{Stdout: stream("stdout"), Stderr: stream("stderr"), Ending: &agentapi.Ending{}}, 20_000, budget).Status
		encoded, _ := json.Marshal([]*v1alpha1.Output{status.Stdout, status.Stderr})
		if len(encoded) > budget || (verdict.OmittedBytes(&status) > 0 && len(encoded) < budget*9/10) {
			t.Fatalf("the output takes %d bytes", len(encoded))
		}
	})
})

var _ = It("bounds whatever an agent reports", func() {
	junk := strings.Repeat("\x01\x7f", 5000)
	run := finish(&agentapi.Report{
		Stdout: &agentapi.Excerpt{Head: []byte(junk), TotalBytes: -1},
		Ending: &agentapi.Ending{
			Cause: agentapi.Ending_DEADLINE, Detail: junk, Signal: junk, ReadError: junk, DurationNanos: math.MaxInt64,
			Processes: slices.Repeat([]*agentapi.Process{{Name: junk, Command: junk, State: junk, WaitingOn: junk}}, 1000),
			Waits:     slices.Repeat([]*agentapi.Wait{{Name: junk, WaitingOn: junk}}, 1000),
		},
	}, 0, 1000)
	encoded, err := json.Marshal(run)
	Expect(err).NotTo(HaveOccurred())
	Expect(len(encoded)).To(BeNumerically("<", 150<<10))
	Expect(yaml.JSONToYAML(encoded)).Error().NotTo(HaveOccurred())
	Expect(run.Status.Stdout).To(HaveField("Text", "[... 10000 bytes omitted ...]\n"))
})
