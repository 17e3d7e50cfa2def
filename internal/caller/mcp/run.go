package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/backoff"
)

const (
	defaultTimeoutSeconds = 30
	// lossCheckInterval is how often a run that has not started looks whether its workspace is gone.
	lossCheckInterval = time.Second
	cancelTimeout     = 5 * time.Second
)

type runInput struct {
	placeInput
	Script         string            `json:"script,omitempty" jsonschema:"Shell lines, run by bash if there is one, else by sh, or by their #! line. Give script or command."`
	Command        []string          `json:"command,omitempty" jsonschema:"A program and its arguments, passed literally, with no shell."`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Environment variables, by name."`
	WorkingDir     string            `json:"workingDir,omitempty" jsonschema:"Where to start. The default is /workspace."`
	Shell          string            `json:"shell,omitempty" jsonschema:"Any name, such as main. Calls with the same one carry the directory and exported variables from each to the next. Without it, neither lasts."`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"Text for standard input."`
	KeepStdinOpen  bool              `json:"keepStdinOpen,omitempty" jsonschema:"Return at once, and take standard input from send_input."`
	TimeoutSeconds int32             `json:"timeoutSeconds,omitempty" jsonschema:"The command is killed after this long, in the background too. The default is 30."`
	IdempotencyKey string            `json:"idempotencyKey,omitempty" jsonschema:"Calls with the same key run the command once and share its result."`
	Background     bool              `json:"background,omitempty" jsonschema:"Return at once. Use read_output to follow the run, and cancel_command to stop it."`
	CloneWorkspace bool              `json:"cloneWorkspace,omitempty" jsonschema:"Run in a new copy of the workspace, which the result names, and leave the original as it is."`
}

func (c *call) runCommand(ctx context.Context, input runInput) (runResult, error) {
	spec, err := c.specFor(input)
	if err == nil {
		err = c.provideWorkspace(ctx)
	}
	if err == nil && input.CloneWorkspace {
		err = c.moveToClone(ctx, input.IdempotencyKey, input.Shell)
	}
	if err != nil {
		return runResult{}, err
	}
	spec.WorkspaceName = v1alpha1.ObjectName(c.workspace)
	var options []client.Option
	launch := c.runToEnd
	if input.Background || input.KeepStdinOpen {
		launch = c.startInBackground
	}
	if input.IdempotencyKey != "" {
		options = append(options, client.WithName("run-"+fmt.Sprintf("%x", sha256.Sum256([]byte(c.workspace+"/"+input.IdempotencyKey)))[:20]))
	} else if c.callKey != "" {
		options = append(options, client.WithLabels(map[string]string{callKeyLabel: c.callKey}))
	}
	run, err := launch(ctx, spec, options)
	if errors.Is(err, client.ErrNameTaken) {
		return runResult{}, errors.New("this idempotencyKey was used with other arguments: choose a new one")
	}
	// A run that has a key goes on, for the next call with that key.
	if run != nil && !run.Finished() && (err != nil || ctx.Err() != nil) && input.IdempotencyKey == "" {
		err = errors.Join(err, c.abandon(ctx, run))
	}
	if err != nil {
		return runResult{}, err
	}
	return c.resultOf(run), nil
}

func (c *call) abandon(ctx context.Context, run *v1alpha1.CommandRun) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	if err := c.client.Cancel(ctx, run.Name); err != nil {
		return fmt.Errorf("run %s may still be going: %w", run.Name, err)
	}
	return nil
}

// start is not interrupted, or it could leave a run whose name nobody has.
func (c *call) start(ctx context.Context, spec v1alpha1.CommandRunSpec, options []client.Option) (*v1alpha1.CommandRun, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.client.Start(context.WithoutCancel(ctx), spec, options...)
}

func (c *call) startInBackground(ctx context.Context, spec v1alpha1.CommandRunSpec, options []client.Option) (*v1alpha1.CommandRun, error) {
	if err := c.loss(ctx); err != nil {
		return nil, err
	}
	return c.start(ctx, spec, options)
}

// runToEnd returns the run even with an error, once there is one.
func (c *call) runToEnd(ctx context.Context, spec v1alpha1.CommandRunSpec, options []client.Option) (*v1alpha1.CommandRun, error) {
	run, err := c.start(ctx, spec, options)
	if err != nil {
		return nil, err
	}
	if run, err = c.await(ctx, run, c.MaxWait); err == nil && run.Verdict().Reason == v1alpha1.ReasonStartFailed {
		err = c.loss(ctx)
	}
	return run, err
}

// await returns the run as it is when it ends, or when the wait does. It does not let a run wait out its start
// timeout for a workspace that will never come.
func (c *call) await(ctx context.Context, run *v1alpha1.CommandRun, longest time.Duration) (*v1alpha1.CommandRun, error) {
	if run.Finished() || longest <= 0 {
		return run, nil
	}
	ctx, stop := c.patiently(ctx)
	defer stop()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(longest, func() { giveUp(errWaitIsOver) }).Stop()
	var bound atomic.Bool
	go c.watchForLoss(ctx, &bound, giveUp)
	_, err := c.client.Wait(ctx, run, client.OnUpdate(func(latest *v1alpha1.CommandRun) {
		verdict := latest.Verdict()
		run = latest
		bound.Store(verdict.Reason != v1alpha1.ReasonPending)
		setActivity(ctx, strings.TrimSuffix(run.Name+" is "+verdict.Reason+": "+verdict.Message, ": "))
	}))
	switch {
	case err == nil || waitIsOver(ctx):
		return run, nil
	case ctx.Err() != nil:
		return run, context.Cause(ctx)
	default:
		return run, err
	}
}

func (c *call) watchForLoss(ctx context.Context, bound *atomic.Bool, giveUp func(error)) {
	for backoff.Sleep(ctx, lossCheckInterval) == nil {
		if bound.Load() {
			continue
		}
		if err := c.loss(ctx); err != nil {
			giveUp(err)
		}
	}
}

func (c *call) specFor(input runInput) (_ v1alpha1.CommandRunSpec, err error) {
	spec := v1alpha1.CommandRunSpec{
		Script: input.Script, Command: input.Command, Stdin: input.Stdin, WorkingDir: input.WorkingDir,
		TimeoutSeconds: cmp.Or(input.TimeoutSeconds, min(defaultTimeoutSeconds, c.MaxTimeoutSeconds)),
		Output:         v1alpha1.OutputSpec{MaxBytes: &c.MaxOutputBytes},
	}
	switch {
	case (input.Script == "") == (len(input.Command) == 0):
		return spec, errors.New("give exactly one of script (shell lines) and command (a program and its arguments)")
	case spec.TimeoutSeconds < 1 || spec.TimeoutSeconds > c.MaxTimeoutSeconds:
		return spec, fmt.Errorf("timeoutSeconds must be from 1 to %d", c.MaxTimeoutSeconds)
	case input.KeepStdinOpen && input.Stdin != "":
		return spec, errors.New("give stdin or keepStdinOpen, not both: send_input can send that text")
	case input.KeepStdinOpen:
		spec.Input = v1alpha1.InputStream
	}
	if input.Shell != "" {
		spec.Command = nil
		spec.Script, err = inShell(input)
		return spec, err
	}
	for _, name := range slices.Sorted(maps.Keys(input.Env)) {
		spec.Env = append(spec.Env, v1alpha1.EnvVar{Name: name, Value: input.Env[name]})
	}
	return spec, nil
}

type cancelInput struct {
	placeInput
	Run string `json:"run" jsonschema:"The run's name, from run_command."`
}

func (c *call) cancelCommand(ctx context.Context, input cancelInput) (runResult, error) {
	run, err := c.ownRun(ctx, input.Run)
	if err == nil && !run.Finished() {
		err = c.client.Cancel(ctx, run.Name)
	}
	if err == nil {
		run, err = c.await(ctx, run, c.MaxWait)
	}
	if err != nil {
		return runResult{}, err
	}
	return c.resultOf(run), nil
}
