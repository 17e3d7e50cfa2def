package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/backoff"
)

// cancelPatience is how long after its grace period a canceled run's result may take.
const cancelPatience = 5 * time.Second

var errCancelUnconfirmed = errors.New("it is marked as canceled, but no manager has confirmed that it has stopped; kubectl cmdrun doctor may say why")

// attend stays with a run to its end, and ends as the command did.
func (v *runVerb) attend(interrupted context.Context, runs *client.Client, run *v1alpha1.CommandRun) error {
	ctx, abandon := context.WithCancelCause(context.WithoutCancel(interrupted))
	defer abandon(nil)
	status := newStatusLine(v.ErrOut)
	defer context.AfterFunc(interrupted, func() {
		status.show("Canceling " + run.Name + "; Ctrl-C again leaves at once")
		if err := runs.Cancel(ctx, run.Name); err != nil {
			abandon(fmt.Errorf("it could not be canceled: %w", err))
		}
		grace := time.Duration(ptr.Deref(run.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
		if backoff.Sleep(ctx, grace+cancelPatience) == nil {
			abandon(errCancelUnconfirmed)
		}
	})()
	options := []client.Option{status.showingPending()}
	if v.format == "" {
		options = append(options, client.WithLog(v.logOptions(status)))
	}
	finished, err := runs.Wait(ctx, run, options...)
	status.close()
	if finished == nil && errors.Is(err, errCancelUnconfirmed) {
		v.notify("%s", err.Error())
		return context.Cause(interrupted)
	} else if finished == nil {
		return v.leave(ctx, runs, run, err)
	}
	if v.format != "" {
		err = v.format.printRun(v.Out, finished)
	}
	v.explain(finished)
	if err == nil && interrupted.Err() != nil && finished.Verdict().Reason == v1alpha1.ReasonCanceled {
		return context.Cause(interrupted)
	} else if err != nil {
		return err
	}
	return exitAs(finished)
}

// leave stops a command whose output has nowhere to go, as SIGPIPE would a local one.
func (v *runVerb) leave(ctx context.Context, runs *client.Client, run *v1alpha1.CommandRun, cause error) error {
	if errors.Is(cause, client.ErrDeleted) || errors.Is(cause, client.ErrNoManager) || isOutputError(cause) && runs.Cancel(ctx, run.Name) == nil {
		return cause
	}
	v.notify("%s\nThe command may still be running: see kubectl get commandrun %s", cause.Error(), run.Name)
	return exitError(exitOwnFailure)
}

// explain gives a run's notices, and says how it ended unless its exit code says it all.
func (e *environment) explain(run *v1alpha1.CommandRun) {
	for _, notice := range run.Status.Notices {
		e.notify("%s: notice: %s", run.Name, notice)
	}
	verdict := run.Verdict()
	if verdict.Message == "" || verdict.Reason == v1alpha1.ReasonNonZeroExit {
		return
	}
	e.notify("%s: %s: %s", run.Name, verdict.Reason, verdict.Message)
	if len(run.Status.Processes) > 0 {
		_ = printProcessTree(e.ErrOut, run.Status.Processes)
	}
}

func exitAs(run *v1alpha1.CommandRun) error {
	switch code := run.Status.ExitCode; {
	case run.Verdict().Reason == v1alpha1.ReasonCompleted:
		return nil
	case code == nil || *code == 0:
		return exitError(exitOwnFailure)
	default:
		return exitError(*code)
	}
}
