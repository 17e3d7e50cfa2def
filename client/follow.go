package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// resultHeadStart spares a quick command the connection: its result brings the output sooner.
const resultHeadStart = 20 * time.Millisecond

// follower moves a run's input and output during a wait. The output comes from an attachment if it can, then
// from the log, and last from the status.
type follower struct {
	client *Client
	run    *v1alpha1.CommandRun
	chosen options
	// to is nil if no output is wanted.
	to *delivery
	// isExact is set if an attachment's bytes differ from the log's wherever a value was masked.
	isExact bool
	// bound is closed once the run has a pod, or has ended without one.
	bound chan struct{}
	// finished is closed once result is set, which is nil if the wait has failed.
	finished chan struct{}
	result   *v1alpha1.CommandRun
	// attachedToEnd is set if an attachment has brought all the output.
	attachedToEnd bool
}

func (c *Client) waitWithStreams(ctx context.Context, run *v1alpha1.CommandRun, chosen options) (_ *v1alpha1.CommandRun, err error) {
	f := &follower{client: c, run: run, chosen: chosen, bound: make(chan struct{}), finished: make(chan struct{})}
	f.isExact = chosen.wantsEveryByte() && (run.Spec.Output.IsUnmasked() || run.Spec.Input == v1alpha1.InputTerminal)
	var asked streamapi.LogRequest
	if chosen.log != nil {
		if f.to, err = newDelivery(*chosen.log, true); err != nil {
			return nil, err
		}
		asked, f.to.missed.isExact = f.to.cursor.LogRequest, f.isExact
	}
	following, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ended := make(chan error, 1)
	go func() { ended <- f.follow(following, stop) }()
	noteBound := sync.OnceFunc(func() { close(f.bound) })
	f.result, err = c.awaitResult(following, run, func(latest *v1alpha1.CommandRun) {
		if latest.Status.PodName != "" || latest.Finished() {
			noteBound()
		}
		chosen.onUpdate(latest)
	})
	close(f.finished)
	if err != nil || f.to == nil || (f.logWillDo() && statuslog.Covers(f.result, asked)) {
		stop(nil)
	}
	streamErr := <-ended
	switch inputErr, _ := errors.AsType[*InputError](streamErr); {
	case f.to != nil && f.to.failed != nil:
		return f.result, f.to.failed
	case inputErr != nil && f.result == nil:
		return nil, errors.Join(inputErr, f.abandon(ctx, inputErr))
	case err != nil:
		return nil, err
	case streamErr != nil && ctx.Err() != nil:
		return f.result, context.Cause(ctx)
	}
	return f.result, errors.Join(f.checkInputWasTaken(), f.complete(streamErr))
}

// follow calls stop for a failure that ends the wait.
func (f *follower) follow(ctx context.Context, stop context.CancelCauseFunc) (err error) {
	defer func() {
		if _, isInput := errors.AsType[*InputError](err); isInput || (f.to != nil && f.to.failed != nil) {
			stop(err)
		}
	}()
	if f.run.Finished() || (f.chosen.input == nil && f.run.Status.PodName == "") {
		if err := backoff.Sleep(ctx, resultHeadStart); err != nil {
			return err
		}
	}
	if f.chosen.input != nil || f.chosen.wantsEveryByte() {
		err = f.attach(ctx)
		_, isInput := errors.AsType[*InputError](err)
		if f.attachedToEnd = err == nil; err == nil || isInput || f.to == nil || f.to.failed != nil || ctx.Err() != nil {
			return err
		}
	}
	if f.isExact {
		if <-f.finished; f.result == nil || !f.logWillDo() {
			return err
		}
	}
	return f.client.followLog(ctx, f.run, f.to, f.hasFinished)
}

// logWillDo needs the result.
func (f *follower) logWillDo() bool {
	return !f.isExact || statuslog.Output(f.result, streamapi.Stdout).MaskedCount+statuslog.Output(f.result, streamapi.Stderr).MaskedCount == 0
}

func (f *follower) complete(streamErr error) error {
	switch {
	case f.to == nil:
		return nil
	case f.logWillDo():
		return f.to.complete(f.result, streamErr)
	case f.attachedToEnd:
		return f.to.verdict(f.result, nil)
	}
	missed := f.to.missed
	missed.Uncertainty = "the exact bytes are kept only for a reader that is attached; kubectl cmdrun logs has them masked"
	if !apierrors.IsGone(streamErr) {
		missed.Uncertainty += fmt.Sprintf(" (%v)", streamErr)
	}
	return &missed
}

// abandon cancels a command that would wait until its deadline for the rest of its input.
func (f *follower) abandon(ctx context.Context, cause *InputError) error {
	if !cause.isLocal || f.run.Spec.Input != v1alpha1.InputStream {
		return nil
	}
	if err := f.client.Cancel(ctx, f.run.Name); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("run %s could not be canceled, and waits for its input until its deadline: %w", f.run.Name, err)
	}
	return nil
}

// checkInputWasTaken is for an upgrade, during which a manager that knows no input may still be the leader.
func (f *follower) checkInputWasTaken() error {
	if f.chosen.input == nil || f.result.Status.InputBytes != nil || f.result.Status.DurationMilliseconds == nil {
		return nil
	}
	return fmt.Errorf("run %s was started without its input, by a manager of an earlier release", f.run.Name)
}
