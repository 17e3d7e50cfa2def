package mcp

import (
	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

type runState struct {
	Run      string   `json:"run" jsonschema:"The run's name, for read_output and cancel_command."`
	Verdict  string   `json:"verdict" jsonschema:"Pending or Running; then Completed, NonZeroExit, Signaled, DeadlineExceeded, Canceled, OOMKilled, DiskLimitExceeded, ProcessLimitExceeded, StartFailed (it did not run) or Lost (it may have run)."`
	ExitCode *int32   `json:"exitCode,omitempty"`
	Message  string   `json:"message,omitempty" jsonschema:"What happened and what to do, unless the command simply exited."`
	Notices  []string `json:"notices,omitempty" jsonschema:"What else you must know, such as that the container was replaced."`
}

type runResult struct {
	placeResult
	runState
	Stdout               string             `json:"stdout"`
	Stderr               string             `json:"stderr"`
	DurationMilliseconds *int64             `json:"durationMilliseconds,omitempty"`
	Processes            []v1alpha1.Process `json:"processes,omitempty" jsonschema:"After a timeout, what each process was waiting on."`
}

func stateOf(run *v1alpha1.CommandRun) runState {
	verdict := run.Verdict()
	state := runState{Run: run.Name, Verdict: verdict.Reason, ExitCode: run.Status.ExitCode, Notices: run.Status.Notices}
	if verdict.Reason != v1alpha1.ReasonNonZeroExit {
		state.Message = verdict.Message
	}
	return state
}

func (c *call) resultOf(run *v1alpha1.CommandRun) runResult {
	for _, stream := range streamapi.Outputs {
		c.noteOmissions(run, stream)
	}
	if uncertainty := statuslog.Uncertainty(run); uncertainty != "" {
		c.note("The output is incomplete: %s", uncertainty)
	}
	if !run.Finished() {
		c.note("The run goes on. Call read_output for its output, with waitSeconds to wait for its end.")
	}
	return runResult{
		runState:             stateOf(run),
		Stdout:               statuslog.Output(run, streamapi.Stdout).Text,
		Stderr:               statuslog.Output(run, streamapi.Stderr).Text,
		DurationMilliseconds: run.Status.DurationMilliseconds,
		Processes:            run.Status.Processes,
	}
}

func (c *call) noteOmissions(run *v1alpha1.CommandRun, stream streamapi.Stream) {
	output := statuslog.Output(run, stream)
	if output.OmittedBytes > 0 {
		c.note("%d of %d bytes of %s were omitted. To get them, call read_output with "+`{"workspace": %q, "run": %q, "stream": %q, "offset": %d}.`,
			output.OmittedBytes, output.TotalBytes, stream, c.workspace, run.Name, stream, output.OmittedAt)
	}
	if len(output.Raw) > 0 {
		c.note("Bytes of %s that are not text show as U+FFFD. read_output with encoding base64 has them exactly.", stream)
	}
}
