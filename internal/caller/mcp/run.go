package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	defaultTimeoutSeconds = 30
	// lossCheckInterval is how often a run that has not started looks whether its workspace is gone.
	lossCheckInterval = time.Second
)

type runInput struct {
	Script         string   `json:"script,omitempty" jsonschema:"Shell lines, run by bash if there is one, else by sh, or by their #! line. Give script or command."`
	Command        []string `json:"command,omitempty" jsonschema:"A program and its arguments, passed literally, with no shell."`
	Stdin          string   `json:"stdin,omitempty" jsonschema:"Text for standard input."`
	WorkingDir     string   `json:"workingDir,omitempty" jsonschema:"Where to start. The default is /workspace."`
	TimeoutSeconds int32    `json:"timeoutSeconds,omitempty" jsonschema:"The command is killed after this long, in the background too. The default is 30."`
	IdempotencyKey string   `json:"idempotencyKey,omitempty" jsonschema:"Calls with the same key run the command once and share its result."`
	Background     bool     `json:"background,omitempty" jsonschema:"Return at once. Use read_output to follow the run, and cancel_command to stop it."`
}

func (s *session) runCommand(ctx context.Context, input runInput) (runResult, error) {
	spec, err := s.specFor(input)
	if err != nil {
		return runResult{}, err
	}
	workspace, err := s.useWorkspace(ctx)
	if err != nil {
		return runResult{}, err
	}
	spec.WorkspaceName = v1alpha1.ObjectName(workspace)
	var name string
	if input.IdempotencyKey != "" {
		hash := sha256.Sum256([]byte(workspace + "/" + input.IdempotencyKey))
		name = "run-" + hex.EncodeToString(hash[:10])
	}
	launch := s.runToEnd
	if input.Background {
		launch = s.startInBackground
	}
	run, err := launch(ctx, spec, name)
	if errors.Is(err, client.ErrNameTaken) {
		return runResult{}, errors.New("this idempotencyKey was used with other arguments: choose a new one")
	} else if err != nil {
		return runResult{}, err
	}
	return resultOf(run), nil
}

func (s *session) startInBackground(ctx context.Context, spec v1alpha1.CommandRunSpec, name string) (*v1alpha1.CommandRun, error) {
	if err := s.lossOf(ctx, string(spec.WorkspaceName)); err != nil {
		return nil, err
	}
	return s.client.Start(ctx, spec, client.WithName(name))
}

// runToEnd does not let a run wait out its start timeout for a workspace that will never come.
func (s *session) runToEnd(ctx context.Context, spec v1alpha1.CommandRunSpec, name string) (*v1alpha1.CommandRun, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var bound atomic.Bool
	go s.watchForLoss(ctx, string(spec.WorkspaceName), &bound, giveUp)
	run, err := s.client.Run(ctx, spec, client.WithName(name), client.OnUpdate(func(run *v1alpha1.CommandRun) {
		bound.Store(run.Verdict().Reason != v1alpha1.ReasonPending)
		reportRun(ctx, run)
	}))
	if err == nil && run.Verdict().Reason == v1alpha1.ReasonStartFailed {
		err = s.lossOf(ctx, string(spec.WorkspaceName))
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return run, err
}

func (s *session) watchForLoss(ctx context.Context, workspace string, bound *atomic.Bool, giveUp func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lossCheckInterval):
		}
		if bound.Load() {
			continue
		}
		if err := s.lossOf(ctx, workspace); err != nil {
			giveUp(err)
		}
	}
}

func (s *session) specFor(input runInput) (v1alpha1.CommandRunSpec, error) {
	spec := v1alpha1.CommandRunSpec{
		Script: input.Script, Command: input.Command, Stdin: input.Stdin, WorkingDir: input.WorkingDir,
		TimeoutSeconds: cmp.Or(input.TimeoutSeconds, min(defaultTimeoutSeconds, s.options.MaxTimeoutSeconds)),
		Output:         v1alpha1.OutputSpec{MaxBytes: &s.options.MaxOutputBytes},
	}
	if (input.Script == "") == (len(input.Command) == 0) {
		return spec, errors.New("give exactly one of script (shell lines) and command (a program and its arguments)")
	}
	if spec.TimeoutSeconds < 1 || spec.TimeoutSeconds > s.options.MaxTimeoutSeconds {
		return spec, fmt.Errorf("timeoutSeconds must be from 1 to %d", s.options.MaxTimeoutSeconds)
	}
	return spec, nil
}

func reportRun(ctx context.Context, run *v1alpha1.CommandRun) {
	verdict := run.Verdict()
	setActivity(ctx, strings.TrimSuffix(run.Name+" is "+verdict.Reason+": "+verdict.Message, ": "))
}

func reportingTo(ctx context.Context) client.Option {
	return client.OnUpdate(func(run *v1alpha1.CommandRun) { reportRun(ctx, run) })
}

type cancelInput struct {
	Run string `json:"run" jsonschema:"The run's name, from run_command."`
}

func (s *session) cancelCommand(ctx context.Context, input cancelInput) (runResult, error) {
	run, err := s.ownRun(ctx, input.Run)
	if err == nil && !run.Finished() {
		err = s.client.Cancel(ctx, run.Name)
	}
	if err == nil {
		run, err = s.client.Wait(ctx, run, reportingTo(ctx))
	}
	if err != nil {
		return runResult{}, err
	}
	return resultOf(run), nil
}
