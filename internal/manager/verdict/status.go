// Package verdict turns what happened to a run into its status. It is pure, and trusts nothing that an
// agent says to be within bounds.
package verdict

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
)

// Verdict is how a run ended.
type Verdict struct {
	Reason, Message string
	ExitCode        *int32
	Signal          string
	// Report is the agent's result or its last snapshot, and nil when there is neither.
	Report *agentapi.Report
	// Incomplete says why output may be missing.
	Incomplete string
	// OverBudget says why the result may keep only an excerpt.
	OverBudget string
	// Archiving is set where there is an archive.
	Archiving bool
	// Further are conditions beside those that every result has.
	Further []metav1.Condition
}

// Bare returns the verdict alone, for a run whose spec and metadata leave no room for more.
func (v Verdict) Bare() Verdict {
	v.Message, v.Report, v.Incomplete = capture.Clip(v.Message, maxWordBytes*2), nil, "the run is too large to hold its output"
	return v
}

// Active returns the status of a run that is Pending or Running, keeping its binding.
func Active(run *v1alpha1.CommandRun, reason, message string, now time.Time) v1alpha1.CommandRunStatus {
	return withConditions(run, binding(run), now,
		metav1.Condition{Type: v1alpha1.ConditionSucceeded, Status: metav1.ConditionUnknown, Reason: reason, Message: message},
		conditions.New(v1alpha1.ConditionReconciling, true, reason, ""))
}

// Status returns the run's final status, whose output takes at most outputBudget bytes as JSON.
func (v Verdict) Status(run *v1alpha1.CommandRun, outputBudget int, now time.Time) v1alpha1.CommandRunStatus {
	status := binding(run)
	status.ExitCode, status.Signal, status.CompletionTime = v.ExitCode, capture.Clip(v.Signal, maxWordBytes), new(metav1.NewTime(now))
	if v.started() {
		status.Stdout, status.Stderr = fitOutput(v.Report, OutputLimit(run.Spec.Output), outputBudget)
		status.Stdout.MaskedCount, status.Stderr.MaskedCount = max(0, v.Report.GetStdout().GetMaskedCount()), max(0, v.Report.GetStderr().GetMaskedCount())
		if notice := statuslog.MaskNotice(status.Stdout.MaskedCount, status.Stderr.MaskedCount); notice != "" && !run.Spec.Output.IsUnmasked() {
			status.Notices = append(status.Notices, notice)
		}
		recordExecution(&status, v.Report)
		if v.OverBudget != "" {
			status.Processes, status.Waits = first(status.Processes, entriesInExcerpt), first(status.Waits, entriesInExcerpt)
		}
	}
	notices := first(v.Report.GetEnding().GetNotices(), maxNotices)
	if v.OverBudget != "" {
		notices = first(notices, entriesInExcerpt)
	}
	for _, notice := range notices {
		status.Notices = append(status.Notices, conditions.OneLine(notice, maxNoticeBytes))
	}
	if len(run.Spec.Artifacts) > 0 && v.Archiving && v.mayHaveRun() {
		recordArtifacts(&status, run.Spec.Artifacts, v.Report.GetEnding().GetArtifacts())
	}
	succeeded := v.Reason == v1alpha1.ReasonCompleted
	all := []metav1.Condition{
		conditions.New(v1alpha1.ConditionSucceeded, succeeded, v.Reason, v.Message),
		conditions.New(v1alpha1.ConditionFinished, true, v.Reason, ""),
		conditions.New(v1alpha1.ConditionTimedOut, v.Reason == v1alpha1.ReasonDeadlineExceeded || v.Reason == v1alpha1.ReasonIdleTimeout, v.Reason, ""),
		truncation(&status, v),
	}
	if !succeeded {
		all = append(all, conditions.New(v1alpha1.ConditionStalled, true, v.Reason, v.Message))
	}
	if v.Archiving {
		all = append(all, firstArchiving(status, v.Incomplete))
	}
	return withConditions(run, status, now, append(all, v.Further...)...)
}

func (v Verdict) mayHaveRun() bool {
	return v.Reason == v1alpha1.ReasonLost || v.started()
}

func (v Verdict) started() bool {
	return v.Report.GetStartedUnixNanos() > 0 && v.Reason != v1alpha1.ReasonStartFailed
}

func binding(run *v1alpha1.CommandRun) v1alpha1.CommandRunStatus {
	return v1alpha1.CommandRunStatus{
		PodName: run.Status.PodName, PodUID: run.Status.PodUID, AgentID: run.Status.AgentID, WorkspaceUID: run.Status.WorkspaceUID,
	}
}

func withConditions(run *v1alpha1.CommandRun, status v1alpha1.CommandRunStatus, now time.Time, all ...metav1.Condition) v1alpha1.CommandRunStatus {
	status.ObservedGeneration, status.Verdict = run.Generation, meta.FindStatusCondition(all, v1alpha1.ConditionSucceeded).Reason
	status.Conditions = conditions.Stamp(run.Status.Conditions, run.Generation, now, all...)
	return status
}

const (
	maxProcesses               = 32
	maxWaits                   = 16
	maxNotices, maxNoticeBytes = 6, 512
	entriesInExcerpt           = 2
	maxTextBytes               = 256
	maxWordBytes               = 32
)

func recordExecution(status *v1alpha1.CommandRunStatus, report *agentapi.Report) {
	started := time.Unix(0, report.GetStartedUnixNanos())
	status.StartTime = new(metav1.NewTime(started))
	ending := report.GetEnding()
	if ending == nil {
		return
	}
	duration := time.Duration(max(0, ending.GetDurationNanos()))
	status.CompletionTime, status.DurationMilliseconds = new(metav1.NewTime(started.Add(duration))), new(duration.Milliseconds())
	status.Usage = &v1alpha1.Usage{CPUTimeMilliseconds: ending.GetCpuMillis(), PeakMemoryBytes: ending.GetPeakMemoryBytes()}
	status.BackgroundProcessCount, status.InputBytes = ending.GetBackgroundProcesses(), ending.InputBytes
	for _, process := range first(ending.GetProcesses(), maxProcesses) {
		status.Processes = append(status.Processes, v1alpha1.Process{
			PID: process.GetPid(), ParentPID: process.GetParentPid(), Command: capture.Clip(process.GetCommand(), maxTextBytes),
			State: capture.Clip(process.GetState(), maxWordBytes), WaitingOn: capture.Clip(process.GetWaitingOn(), maxTextBytes),
		})
	}
	for _, wait := range first(ending.GetWaits(), maxWaits) {
		status.Waits = append(status.Waits, v1alpha1.Wait{
			Command: capture.Clip(wait.GetName(), maxWordBytes), WaitingOn: capture.Clip(wait.GetWaitingOn(), maxTextBytes), Samples: wait.GetSamples(),
		})
	}
}

func first[T any](all []T, count int) []T {
	return all[:min(len(all), count)]
}
