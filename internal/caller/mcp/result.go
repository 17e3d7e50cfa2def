package mcp

import (
	"fmt"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

type runState struct {
	Run      string   `json:"run" jsonschema:"The run's name, for read_output and cancel_command."`
	Verdict  string   `json:"verdict" jsonschema:"Pending or Running; then Completed, NonZeroExit, Signaled, DeadlineExceeded, Canceled, OOMKilled, StartFailed (it did not run) or Lost (it may have run)."`
	ExitCode *int32   `json:"exitCode,omitempty"`
	Message  string   `json:"message,omitempty" jsonschema:"What happened and what to do, unless the command simply exited."`
	Notices  []string `json:"notices,omitempty" jsonschema:"What else you must know, such as that the container was replaced."`
}

type runResult struct {
	runState
	Stdout               string             `json:"stdout"`
	Stderr               string             `json:"stderr"`
	DurationMilliseconds *int64             `json:"durationMilliseconds,omitempty"`
	Processes            []v1alpha1.Process `json:"processes,omitempty" jsonschema:"After a timeout, what each process was waiting on."`
	Notes                []string           `json:"notes,omitempty" jsonschema:"What was left out, and how to get it."`
}

func stateOf(run *v1alpha1.CommandRun) runState {
	verdict := run.Verdict()
	state := runState{Run: run.Name, Verdict: verdict.Reason, ExitCode: run.Status.ExitCode, Notices: run.Status.Notices}
	if verdict.Reason != v1alpha1.ReasonNonZeroExit {
		state.Message = verdict.Message
	}
	return state
}

func resultOf(run *v1alpha1.CommandRun) runResult {
	result := runResult{
		runState:             stateOf(run),
		Stdout:               statuslog.Output(run, streamapi.Stdout).Text,
		Stderr:               statuslog.Output(run, streamapi.Stderr).Text,
		DurationMilliseconds: run.Status.DurationMilliseconds,
		Processes:            run.Status.Processes,
		Notes:                append(notesOn(run, streamapi.Stdout), notesOn(run, streamapi.Stderr)...),
	}
	if uncertainty := statuslog.Uncertainty(run); uncertainty != "" {
		result.Notes = append(result.Notes, "The output is incomplete: "+uncertainty)
	}
	if !run.Finished() {
		result.Notes = append(result.Notes, "The run goes on. Call read_output, with waitSeconds to wait for its end.")
	}
	return result
}

func notesOn(run *v1alpha1.CommandRun, stream streamapi.Stream) (notes []string) {
	output := statuslog.Output(run, stream)
	if output.OmittedBytes > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d bytes of %s were omitted. To get them, call read_output soon with "+
			`{"run": %q, "stream": %q, "offset": %d}.`, output.OmittedBytes, output.TotalBytes, stream, run.Name, stream, output.OmittedAt))
	}
	if len(output.Raw) > 0 {
		notes = append(notes, fmt.Sprintf("Bytes of %s that are not text show as U+FFFD. read_output with encoding base64 has them exactly.", stream))
	}
	return notes
}
