package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/wire/bulk"
	"github.com/commandrun/commandrun/internal/wire/socket"
)

// cancelPatience is how long after its grace period a canceled run's result may take.
const cancelPatience = 5 * time.Second

// pipeBytes has room for a few frames.
const pipeBytes = 512 << 10

var errCancelUnconfirmed = errors.New("it is marked as canceled, but no manager has confirmed that it has stopped; kubectl cmdrun doctor may say why")

// attendance is the plugin's stay with a run.
type attendance struct {
	*environment
	runs   *client.Client
	status *statusLine
	// format, if set, prints the finished run in place of its output.
	format format
	// terminal is nil unless the run has one.
	terminal *localTerminal
	// isOwn is set for a run that the plugin has started, and so cancels when it is interrupted.
	isOwn bool
}

// options are those for the run's output, and for input, which may be nil.
func (a *attendance) options(input io.Reader) []client.Option {
	options := []client.Option{a.status.showingPending()}
	in, _ := a.In.(*os.File)
	out, _ := a.Out.(*os.File)
	if bulk.EnlargePipe(out.Fd(), pipeBytes); input != nil {
		bulk.EnlargePipe(in.Fd(), pipeBytes)
	}
	if a.format == "" {
		log := a.logOptions(a.status)
		if log.Lossless = true; a.terminal != nil {
			log.Stdout = io.MultiWriter(log.Stdout, &a.terminal.modes)
		}
		options = append(options, client.WithLog(log))
	}
	if a.terminal != nil && input != nil {
		return append(options, client.WithTerminal(a.terminal.connect(input, a.status.close)))
	}
	return append(options, client.WithInput(input))
}

// attend stays with a run to its end, and ends as the command did.
func (a *attendance) attend(interrupted context.Context, run *v1alpha1.CommandRun, options []client.Option) error {
	ctx, abandon := context.WithCancelCause(context.WithoutCancel(interrupted))
	defer abandon(nil)
	defer context.AfterFunc(interrupted, func() {
		// A shell outlasts the loss of its window.
		if !a.isOwn || (a.terminal != nil && errors.Is(context.Cause(interrupted), exitFor(syscall.SIGHUP))) {
			abandon(context.Cause(interrupted))
		} else {
			abandon(a.cancel(ctx, run))
		}
	})()
	finished, err := a.runs.Wait(ctx, run, options...)
	a.status.close()
	a.terminal.restore()
	if finished == nil {
		return a.leave(interrupted, run, err)
	}
	if a.format != "" {
		err = errors.Join(err, a.format.print(a.Out, finished))
	}
	a.explain(finished)
	if err == nil && interrupted.Err() != nil && finished.Verdict().Reason == v1alpha1.ReasonCanceled {
		return context.Cause(interrupted)
	} else if err != nil {
		return err
	}
	return exitAs(finished)
}

// cancel returns when the result is no longer worth waiting for.
func (a *attendance) cancel(ctx context.Context, run *v1alpha1.CommandRun) error {
	a.status.show("Canceling " + run.Name + "; Ctrl-C again leaves at once")
	if err := a.runs.Cancel(ctx, run.Name); err != nil {
		return fmt.Errorf("it could not be canceled: %w", err)
	}
	grace := time.Duration(ptr.Deref(run.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	return cmp.Or(backoff.Sleep(ctx, grace+cancelPatience), errCancelUnconfirmed)
}

// leave stops a command of its own whose output has nowhere to go, as SIGPIPE would a local one.
func (a *attendance) leave(interrupted context.Context, run *v1alpha1.CommandRun, cause error) error {
	var dismissal *socket.FailureError
	_, isExit := errors.AsType[exitError](cause)
	switch {
	case errors.Is(cause, errCancelUnconfirmed):
		a.notify("%s", cause.Error())
		return context.Cause(interrupted)
	case errors.Is(cause, errDetached) || isExit:
		a.notify("detached; to come back: kubectl cmdrun attach -n %s %s", run.Namespace, run.Name)
		return context.Cause(interrupted)
	case a.terminal != nil && errors.As(cause, &dismissal):
		return fmt.Errorf("detached: %w", dismissal)
	case errors.Is(cause, client.ErrDeleted) || errors.Is(cause, client.ErrNoManager):
		return cause
	case isLocalError(cause) && (!a.isOwn || a.terminal.isLost() || a.runs.Cancel(context.WithoutCancel(interrupted), run.Name) == nil):
		return cause
	}
	a.notify("%s\nThe command may still be running: see kubectl get commandrun %s", cause.Error(), run.Name)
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
