package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	exitTimedOut = 124
	exitKilled   = 137
	raiseMemory  = "the pod ran out of memory and the command was killed: raise resources.limits.memory"
	mayHaveRun   = "The command may have run in part or in full, and is not run again"
)

// NeverStarted is for a run whose command certainly did not run.
func NeverStarted(message string) Verdict {
	return Verdict{Reason: v1alpha1.ReasonStartFailed, Message: message}
}

// StartTimedOut is for a run that was still waiting, for a cause that may be empty, at its start timeout.
func StartTimedOut(run *v1alpha1.CommandRun, cause string) Verdict {
	message := fmt.Sprintf("the command did not start within %d s (spec.startTimeoutSeconds)", run.Spec.StartTimeoutSeconds)
	if cause != "" {
		message += ": " + cause
	}
	return NeverStarted(message)
}

// CanceledBeforeStart is for a run that was canceled and certainly did not run.
func CanceledBeforeStart() Verdict {
	return Verdict{Reason: v1alpha1.ReasonCanceled, Message: "canceled before the command started"}
}

// Lost is for a run whose end nobody saw. The snapshot may be nil.
func Lost(cause string, snapshot *agentapi.Report) Verdict {
	return Verdict{Reason: v1alpha1.ReasonLost, Message: sentences(cause, mayHaveRun), Report: snapshot, Incomplete: cause}
}

// ContainerOutOfMemory is for a run that the kernel killed together with its agent.
func ContainerOutOfMemory(snapshot *agentapi.Report) Verdict {
	return Verdict{
		Reason: v1alpha1.ReasonOOMKilled, Message: raiseMemory, ExitCode: new(int32(exitKilled)), Signal: "SIGKILL",
		Report: snapshot, Incomplete: "the agent was killed too, so its last snapshot stands here",
	}
}

// WorkspaceDeleted is for a run that was stopped with its workspace. Without a result it is Lost.
func WorkspaceDeleted(run *v1alpha1.CommandRun, report *agentapi.Report) Verdict {
	cause := fmt.Sprintf("the workspace %q was deleted while the command ran", run.Spec.WorkspaceName)
	if report.GetEnding() == nil {
		return Lost(cause, report)
	}
	return ended(report, v1alpha1.ReasonCanceled, cause)
}

// FromResult is for a run that the agent saw to its end. network is that of its pod.
func FromResult(run *v1alpha1.CommandRun, result *agentapi.Report, network v1alpha1.Network) Verdict {
	switch ending := result.GetEnding(); ending.GetCause() {
	case agentapi.Ending_EXITED:
		return exited(result)
	case agentapi.Ending_DEADLINE:
		return timedOut(result, v1alpha1.ReasonDeadlineExceeded, network,
			fmt.Sprintf("the command did not end within %d s", run.Spec.TimeoutSeconds), "spec.timeoutSeconds")
	case agentapi.Ending_IDLE:
		return timedOut(result, v1alpha1.ReasonIdleTimeout, network,
			fmt.Sprintf("the command printed nothing for %d s", run.Spec.IdleTimeoutSeconds), "spec.idleTimeoutSeconds")
	case agentapi.Ending_ABORTED:
		return ended(result, v1alpha1.ReasonCanceled, "canceled while the command ran")
	case agentapi.Ending_OUT_OF_MEMORY:
		return ended(result, v1alpha1.ReasonOOMKilled, raiseMemory)
	case agentapi.Ending_DISK_LIMIT:
		return ended(result, v1alpha1.ReasonDiskLimitExceeded,
			"the command filled the pod's disk, past whose limit the pod would be evicted: delete files, or raise resources.limits.ephemeral-storage")
	case agentapi.Ending_PROCESS_LIMIT:
		return ended(result, v1alpha1.ReasonProcessLimitExceeded, "the command was killed because it started more processes and threads than a pod may have")
	case agentapi.Ending_START_FAILED:
		return ended(result, v1alpha1.ReasonStartFailed, "")
	default:
		return Lost(ending.GetDetail(), result)
	}
}

func ended(result *agentapi.Report, reason, message string) Verdict {
	ending := result.GetEnding()
	verdict := Verdict{Reason: reason, Message: sentences(message, ending.GetDetail()), ExitCode: ending.ExitCode, Signal: ending.GetSignal(), Report: result}
	if ending.GetReadError() != "" {
		verdict.Incomplete = "reading the output failed: " + ending.GetReadError()
	}
	return verdict
}

func exited(result *agentapi.Report) Verdict {
	switch ending := result.GetEnding(); {
	case ending.ExitCode == nil:
		return Lost("the agent reported no exit code", result)
	case ending.GetSignal() != "":
		return ended(result, v1alpha1.ReasonSignaled, "the command was ended by "+ending.GetSignal())
	case ending.GetExitCode() != 0:
		return ended(result, v1alpha1.ReasonNonZeroExit, fmt.Sprintf("the command exited with code %d: see its output", ending.GetExitCode()))
	default:
		return ended(result, v1alpha1.ReasonCompleted, "")
	}
}

func timedOut(result *agentapi.Report, reason string, network v1alpha1.Network, what, field string) Verdict {
	if stuck := mostTelling(result.GetEnding().GetProcesses()); stuck != nil {
		what += fmt.Sprintf(": `%s` was %s", stuck.GetName(), cmp.Or(stuck.GetWaitingOn(), stuck.GetState()))
		if stuck.GetOnNetwork() && network != "" {
			what += "; this run's network is " + string(network)
		}
	}
	verdict := ended(result, reason, sentences(what, "Raise "+field+" if it needs longer"))
	verdict.ExitCode = new(int32(exitTimedOut))
	return verdict
}

// mostTelling picks the process that the others are likeliest to be waiting for.
func mostTelling(processes []*agentapi.Process) *agentapi.Process {
	if processes = first(processes, maxProcesses); len(processes) == 0 {
		return nil
	}
	rank := func(process *agentapi.Process) int {
		isParent := slices.ContainsFunc(processes, func(other *agentapi.Process) bool { return other.GetParentPid() == process.GetPid() })
		switch {
		case process.GetOnNetwork():
			return 4
		case process.GetState() == "zombie":
			return 0
		case isParent && process.GetState() == "sleeping":
			return 1
		case strings.HasSuffix(process.GetWaitingOn(), " a pipe"):
			return 2
		default:
			return 3
		}
	}
	// Among equals the youngest, since older ones tend to be servers in the background.
	youngestFirst := slices.Clone(processes)
	slices.Reverse(youngestFirst)
	return slices.MaxFunc(youngestFirst, func(a, b *agentapi.Process) int { return rank(a) - rank(b) })
}

func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(sentence string) bool { return sentence == "" }), ". ")
}
