package client

import (
	"context"
	"fmt"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Logs writes the output that run has produced so far. To follow it, use Wait and WithOutput.
// Output that is not whole ends in an *IncompleteOutputError.
func (c *Client) Logs(ctx context.Context, run *v1alpha1.CommandRun, options LogOptions) error {
	to, err := newDelivery(options, false)
	if err != nil {
		return err
	}
	if statuslog.Covers(run, to.cursor.LogRequest) {
		return to.complete(run, nil)
	}
	last, err := c.readLog(ctx, run, to)
	switch {
	case to.failed != nil || ctx.Err() != nil && err != nil:
		return err
	case run.Finished():
		return to.complete(run, err)
	case last == streamapi.FrameEnd:
		// Only the result says whether that was all.
		if run, err = c.Wait(ctx, run); err != nil {
			return err
		}
		return to.complete(run, nil)
	case err != nil:
		return fmt.Errorf("run %s has not finished, and its live output cannot be read: %w", run.Name, err)
	}
	return to.verdict(run, nil)
}

// complete delivers from the status what the log did not.
func (d *delivery) complete(run *v1alpha1.CommandRun, logErr error) error {
	if err := statuslog.Replay(run, &d.cursor); err != nil {
		return err
	}
	return d.verdict(run, logErr)
}

// readLog reads to the closing frame, resuming at the cursor after each interruption.
func (c *Client) readLog(ctx context.Context, run *v1alpha1.CommandRun, to *delivery) (streamapi.FrameKind, error) {
	pace := attempts{patience: logPatience}
	for {
		before := to.cursor.LogRequest
		query := before.Query()
		query.Set(streamapi.ParamUID, string(run.UID))
		var last streamapi.FrameKind
		body, err := c.open(ctx, target{resource: runsResource, name: run.Name, subresource: "log", query: query}, nil)
		if err == nil {
			last, err = to.cursor.Consume(body)
		}
		if to.cursor.LogRequest != before {
			pace.reset()
		}
		if err == nil || to.failed != nil || !c.isTransient(err) || !pace.wait(ctx) {
			return last, err
		}
	}
}

// followLog does not give up on an unavailable log while the command is still running.
func (c *Client) followLog(ctx context.Context, run *v1alpha1.CommandRun, to *delivery, hasFinished func() bool) error {
	for {
		_, err := c.readLog(ctx, run, to)
		if err == nil || to.failed != nil || ctx.Err() != nil || !c.isTransient(err) || hasFinished() {
			return err
		}
	}
}
