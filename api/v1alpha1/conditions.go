package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types.
const (
	// ConditionSucceeded is Unknown until a run ends. Its reason is the verdict.
	ConditionSucceeded = "Succeeded"
	// ConditionFinished is True at any end.
	ConditionFinished = "Finished"
	// ConditionTimedOut is True after the hard or the idle deadline.
	ConditionTimedOut = "TimedOut"
	// ConditionTruncated is True when bytes were omitted and Unknown when output may be missing.
	ConditionTruncated = "Truncated"
	// ConditionArchived is True once all of a finished run's output and artifacts can be read without its pod,
	// Unknown while they are on their way to the archive, and False if some never will be there.
	ConditionArchived = "Archived"
	// ConditionReconciling is present only while work is under way.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present only after a failure.
	ConditionStalled = "Stalled"
	// ConditionReady belongs to pools and workspaces.
	ConditionReady = "Ready"
	// ConditionNetworkPoliciesEnforced is on a run with ReportInstallationAnnotation.
	ConditionNetworkPoliciesEnforced = "NetworkPoliciesEnforced"
	// ConditionPodsRejected is on such a run while admission rejects a pod with the settings for all runner pods.
	ConditionPodsRejected = "PodsRejected"
	// ConditionStreamsWithdrawn is on such a run while the API server cannot reach the streams API.
	ConditionStreamsWithdrawn = "StreamsWithdrawn"
	// ConditionArchiveReachable is on such a run where there is an archive.
	ConditionArchiveReachable = "ArchiveReachable"
)

// Reasons of a run's Succeeded condition.
const (
	ReasonPending          = "Pending"
	ReasonRunning          = "Running"
	ReasonCompleted        = "Completed"
	ReasonNonZeroExit      = "NonZeroExit"
	ReasonSignaled         = "Signaled"
	ReasonDeadlineExceeded = "DeadlineExceeded"
	ReasonIdleTimeout      = "IdleTimeout"
	ReasonCanceled         = "Canceled"
	ReasonOOMKilled        = "OOMKilled"
	// ReasonDiskLimitExceeded and ReasonProcessLimitExceeded mean that the agent ended the command to save its pod.
	ReasonDiskLimitExceeded    = "DiskLimitExceeded"
	ReasonProcessLimitExceeded = "ProcessLimitExceeded"
	// ReasonStartFailed means that the command certainly did not run.
	ReasonStartFailed = "StartFailed"
	// ReasonLost means that the command may have run, or may still be running.
	ReasonLost = "Lost"
)

// Reasons of the Ready condition, besides ReasonPending.
const (
	ReasonReady = "Ready"
	// ReasonRefused means that the spec asks for something it may not have.
	ReasonRefused = "Refused"
	// ReasonSuspended means that a workspace has no pod now and gets one with its next run.
	ReasonSuspended = "Suspended"
	// ReasonPodLost means that a workspace without storage lost its pod, and its files with it.
	ReasonPodLost = "PodLost"
	// ReasonStorageLost means that the claim that held a workspace's files is gone.
	ReasonStorageLost = "StorageLost"
)

// ReasonPodsStarting is that of a pool's Reconciling condition while nothing is amiss.
const ReasonPodsStarting = "PodsStarting"

// ReasonOutputBudgetExceeded is that of Truncated when the installation's budget of stored output cut a result.
const ReasonOutputBudgetExceeded = "OutputBudgetExceeded"

// Reasons of the Archived condition.
const (
	// ReasonNothingOmitted, which Truncated has too, means that the status holds everything.
	ReasonNothingOmitted = "NothingOmitted"
	ReasonUploading      = "Uploading"
	ReasonStoreFailing   = "StoreFailing"
	ReasonUploaded       = "Uploaded"
	ReasonIncomplete     = "Incomplete"
)

// ReasonMovedToArchive is that of Truncated once the archive has taken over a result's output.
const ReasonMovedToArchive = "MovedToArchive"

// ReasonUntested is that of NetworkPoliciesEnforced until the manager's test has a result.
const ReasonUntested = "Untested"

// Finished reports whether the run has its final result.
func (r *CommandRun) Finished() bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, ConditionFinished)
}

// Verdict returns the Succeeded condition, which is Pending until the manager has written one.
func (r *CommandRun) Verdict() metav1.Condition {
	if verdict := meta.FindStatusCondition(r.Status.Conditions, ConditionSucceeded); verdict != nil {
		return *verdict
	}
	return metav1.Condition{Type: ConditionSucceeded, Status: metav1.ConditionUnknown, Reason: ReasonPending}
}

// AwaitsArchive reports whether the run has output or artifacts that are still on their way to the archive.
func (r *CommandRun) AwaitsArchive() bool {
	return meta.IsStatusConditionPresentAndEqual(r.Status.Conditions, ConditionArchived, metav1.ConditionUnknown)
}

// Readiness returns the Ready condition, which is Pending until the manager has written one.
func (w *CommandWorkspace) Readiness() metav1.Condition {
	return readiness(w.Status.Conditions)
}

// Readiness returns the Ready condition, which is Pending until the manager has written one.
func (p *CommandPool) Readiness() metav1.Condition {
	return readiness(p.Status.Conditions)
}

func readiness(conditions []metav1.Condition) metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{Type: ConditionReady, Status: metav1.ConditionFalse, Reason: ReasonPending}
}

// IsStalled reports whether a reason of the Ready condition is one that waiting does not mend.
func IsStalled(reason string) bool {
	return reason != ReasonReady && reason != ReasonPending && reason != ReasonSuspended
}
