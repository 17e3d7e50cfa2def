package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var errEnough = errors.New("the range is complete")

type outputInput struct {
	placeInput
	Run    string `json:"run" jsonschema:"The run's name, from run_command."`
	Stream string `json:"stream,omitempty" jsonschema:"stdout, the default, or stderr."`
	rangeInput
	WaitSeconds int32 `json:"waitSeconds,omitempty" jsonschema:"First wait up to this long for the run to end. The server may cut the wait short."`
}

type outputResult struct {
	placeResult
	runState
	excerpt
}

func (c *call) readOutput(ctx context.Context, input outputInput) (outputResult, error) {
	return c.readOutputAfter(ctx, input, func(*v1alpha1.CommandRun) error { return nil })
}

func (c *call) readOutputAfter(ctx context.Context, input outputInput, act func(*v1alpha1.CommandRun) error) (outputResult, error) {
	stream, err := streamapi.ParseStream(cmp.Or(input.Stream, streamapi.Stdout.String()))
	if err := errors.Join(err, input.resolve(c.Options)); err != nil {
		return outputResult{}, err
	}
	run, err := c.ownRun(ctx, input.Run)
	if err == nil {
		err = act(run)
	}
	if err == nil {
		run, err = c.await(ctx, run, time.Duration(input.WaitSeconds)*time.Second)
	}
	if err != nil {
		return outputResult{}, err
	}
	window := &logWindow{rangeInput: input.rangeInput}
	if window.Tail {
		window.seekTail(statuslog.Output(run, stream).TotalBytes)
	}
	err = c.client.Logs(ctx, run, window.logOptions(stream))
	if incomplete, ok := errors.AsType[*client.IncompleteOutputError](err); ok {
		defer c.note("%v", incomplete)
	} else if err != nil && !errors.Is(err, errEnough) {
		return outputResult{}, err
	}
	return outputResult{runState: stateOf(run), excerpt: c.excerptOfLog(window)}, nil
}

type sendInput struct {
	outputInput
	Input      string `json:"input,omitempty" jsonschema:"What to write, exactly: end a line with a line feed. It is read by encoding too."`
	CloseStdin bool   `json:"closeStdin,omitempty" jsonschema:"Then end the input."`
}

func (c *call) sendInput(ctx context.Context, input sendInput) (outputResult, error) {
	data, err := decode(input.Input, input.Encoding)
	if err != nil {
		return outputResult{}, err
	}
	return c.readOutputAfter(ctx, input.outputInput, func(run *v1alpha1.CommandRun) error {
		switch {
		case run.Spec.Input != v1alpha1.InputStream:
			return fmt.Errorf("run %s takes no input, since it was started without keepStdinOpen", run.Name)
		case run.Finished():
			return fmt.Errorf("run %s takes no more input, since it has ended as %s", run.Name, run.Verdict().Reason)
		}
		ctx, stop := c.patiently(ctx)
		defer stop()
		return c.client.SendInput(ctx, run, data, input.CloseStdin)
	})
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
	if w.Tail {
		w.data = append(w.data, data...)
		if excess := int64(len(w.data)) - w.MaxBytes; excess > 0 {
			w.data, w.Offset = w.data[:copy(w.data, w.data[excess:])], w.Offset+excess
		}
		return len(data), nil
	}
	taken := min(len(data), int(w.MaxBytes)+1-len(w.data))
	if w.data = append(w.data, data[:taken]...); int64(len(w.data)) > w.MaxBytes {
		return taken, errEnough
	}
	return taken, nil
}

func (w *logWindow) gap(gap client.Gap) error {
	if w.Tail {
		w.data, w.Offset = nil, w.Offset+int64(len(w.data))
	}
	if w.beforeGap = len(w.data) > 0; w.beforeGap {
		return errEnough
	}
	w.skipped += gap.Length
	w.Offset += gap.Length
	return nil
}

func (c *call) excerptOfLog(w *logWindow) excerpt {
	result := c.excerptOf(w.rangeInput, w.data)
	result.More = result.More || w.beforeGap
	if w.skipped > 0 {
		c.note("%d bytes are not available, so this starts at offset %d. To keep all of a command's output, redirect it to a file.", w.skipped, w.Offset)
	}
	if w.masked > 0 {
		c.note("Values of Secrets are masked as *** in this stream (%d so far), so it is not exact.", w.masked)
	}
	return result
}
