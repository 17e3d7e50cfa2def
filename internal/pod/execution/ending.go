package execution

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// awaitEnd returns the first cause that it sees.
func (e *Execution) awaitEnd(tree *process.Tree) agentapi.Ending_Cause {
	for {
		due, cause := e.nextDeadline()
		if !time.Now().Before(due) {
			if exit, _ := tree.Outcome(); exit.At.IsZero() {
				return cause
			}
			return agentapi.Ending_EXITED
		}
		select {
		case <-tree.Exited():
			return agentapi.Ending_EXITED
		case cause := <-e.stops:
			return cause
		case <-time.After(time.Until(due)):
		}
	}
}

func (e *Execution) nextDeadline() (time.Time, agentapi.Ending_Cause) {
	isStalled := e.isStalled()
	started, lastOutput := e.times()
	if isStalled {
		lastOutput = time.Now()
	}
	hard, silence := started.Add(millis(e.order.GetTimeoutMillis())), millis(e.order.GetIdleTimeoutMillis())
	if idle := started.Add(max(lastOutput.Sub(started), 0) + silence); silence > 0 && idle.Before(hard) {
		return idle, agentapi.Ending_IDLE
	}
	return hard, agentapi.Ending_DEADLINE
}

// windUp ends the processes that must end, and the capture.
func (e *Execution) windUp(tree *process.Tree, ending *agentapi.Ending) {
	var ended bool
	var readErr error
	switch cause := ending.GetCause(); {
	case e.blamed.Load() != nil:
		ended = tree.Kill()
		readErr = e.seal()
	case cause == agentapi.Ending_EXITED:
		e.Hub.Stdout.AllowGrace()
		e.Hub.Stderr.AllowGrace()
		ending.BackgroundProcesses = int32(tree.Settle())
		readErr = e.seal()
		ended = e.order.GetKeepBackground() || tree.Kill()
	default:
		if cause == agentapi.Ending_DEADLINE || cause == agentapi.Ending_IDLE {
			ending.Processes, ending.Detail = e.Processes(maxRecordedProcesses), e.describeCallers()
		}
		ended = tree.Terminate(millis(e.order.GetGraceMillis()))
		readErr = e.seal()
	}
	if readErr != nil {
		ending.ReadError = readErr.Error()
	}
	if !ended {
		ending.Detail = "Some of its processes outlasted SIGKILL: they are stuck in the kernel or run as another user"
	}
}

func (e *Execution) seal() error {
	return errors.Join(e.stdout.seal(), e.stderr.seal())
}

func recordExit(ending *agentapi.Ending, exit process.Exit, started time.Time) {
	ending.DurationNanos = int64(time.Since(started))
	switch {
	case exit.At.IsZero():
	case exit.Err != nil:
		if ending.GetCause() == agentapi.Ending_EXITED {
			ending.Cause, ending.Detail = agentapi.Ending_UNKNOWN, exit.Err.Error()
		}
	default:
		ending.DurationNanos = int64(exit.At.Sub(started))
		ending.ExitCode = new(int32(exit.Status.ExitStatus()))
		if exit.Status.Signaled() {
			ending.ExitCode, ending.Signal = new(signalExitCode(exit.Status.Signal())), signalName(exit.Status.Signal())
		}
	}
}

// blameMemory is for a failed command during which the kernel killed something. It may have been
// another run's process, or one that the command did without.
func blameMemory(ending *agentapi.Ending) {
	if ending.GetExitCode() == signalExitCode(unix.SIGKILL) {
		ending.Cause = agentapi.Ending_OUT_OF_MEMORY
	} else {
		ending.Detail = "While it ran, the pod ran out of memory and the kernel killed a process"
	}
}

func failedStart(err error) *agentapi.Ending {
	ending := &agentapi.Ending{Cause: agentapi.Ending_START_FAILED, Detail: err.Error()}
	if failure, known := errors.AsType[*process.StartError](err); known && failure.ExitCode != 0 {
		ending.ExitCode = new(int32(failure.ExitCode))
	}
	return ending
}

func millis(count int64) time.Duration {
	return time.Duration(count) * time.Millisecond
}
