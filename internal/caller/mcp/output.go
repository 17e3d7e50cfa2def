package mcp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var errEnough = errors.New("the range is complete")

type outputInput struct {
	Run    string `json:"run" jsonschema:"The run's name, from run_command."`
	Stream string `json:"stream,omitempty" jsonschema:"stdout, the default, or stderr."`
	rangeInput
	WaitSeconds int32 `json:"waitSeconds,omitempty" jsonschema:"First wait up to this long for the run to end."`
}

type outputResult struct {
	runState
	excerpt
}

func (s *session) readOutput(ctx context.Context, input outputInput) (outputResult, error) {
	stream, err := streamapi.ParseStream(input.Stream)
	if err := errors.Join(err, input.resolve(s.options)); err != nil {
		return outputResult{}, err
	}
	run, err := s.awaitBriefly(ctx, input.Run, time.Duration(input.WaitSeconds)*time.Second)
	if err != nil {
		return outputResult{}, err
	}
	window := &logWindow{rangeInput: input.rangeInput}
	err = s.client.Logs(ctx, run, window.logOptions(stream))
	result := outputResult{runState: stateOf(run), excerpt: window.excerpt()}
	if window.masked > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("Values of Secrets are masked as *** in this stream (%d so far), so it is not exact.", window.masked))
	}
	if incomplete, ok := errors.AsType[*client.IncompleteOutputError](err); ok {
		result.Notes = append(result.Notes, incomplete.Error())
	} else if err != nil && !errors.Is(err, errEnough) {
		return outputResult{}, err
	}
	return result, nil
}

func (s *session) awaitBriefly(ctx context.Context, name string, patience time.Duration) (*v1alpha1.CommandRun, error) {
	run, err := s.ownRun(ctx, name)
	if err != nil || patience <= 0 {
		return run, err
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if run, err = s.client.Wait(waiting, run, reportingTo(ctx)); err != nil && waiting.Err() != nil {
		return s.ownRun(ctx, name)
	}
	return run, err
}

// logWindow collects one unbroken range of a stream: it starts after a gap, or stops before one.
type logWindow struct {
	rangeInput
	data            []byte
	skipped, masked int64
	beforeGap       bool
}

func (w *logWindow) logOptions(stream streamapi.Stream) client.LogOptions {
	options := client.LogOptions{OnGap: w.gap, OnMasked: func(_ string, count int64) { w.masked = count }}
	if stream == streamapi.Stderr {
		options.Stderr, options.StderrOffset = w, w.Offset
	} else {
		options.Stdout, options.StdoutOffset = w, w.Offset
	}
	return options
}

func (w *logWindow) Write(data []byte) (int, error) {
	taken := min(len(data), int(w.MaxBytes)+1-len(w.data))
	if w.data = append(w.data, data[:taken]...); int64(len(w.data)) > w.MaxBytes {
		return taken, errEnough
	}
	return taken, nil
}

func (w *logWindow) gap(gap client.Gap) error {
	if w.beforeGap = len(w.data) > 0; w.beforeGap {
		return errEnough
	}
	w.skipped += gap.Length
	w.Offset += gap.Length
	return nil
}

func (w *logWindow) excerpt() excerpt {
	result := w.excerptOf(w.data)
	result.More = result.More || w.beforeGap
	if w.skipped > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("%d bytes are not available, so this starts at offset %d. "+
			"To keep all of a command's output, redirect it to a file.", w.skipped, w.Offset))
	}
	return result
}
