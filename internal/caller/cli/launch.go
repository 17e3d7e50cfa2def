package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

// launch is how a run is started and attended, whatever made its spec.
type launch struct {
	*environment
	name                string
	labels, annotations map[string]string
	stdin, detach       bool
	// stdinIsTaken is set if standard input is not the command's to read.
	stdinIsTaken bool
	dryRun       string
	format       format
	detachKeys   detachKeys
}

func (l *launch) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.name, "name", "", "Name the run; repeating the same command under this name attaches instead of running again")
	flags.StringToStringVarP(&l.labels, "labels", "l", nil, "Label the run, as `KEY=VALUE,...`")
	flags.BoolVarP(&l.stdin, "stdin", "i", false, "Pass standard input on (default: when it is a pipe or a file, or for a terminal)")
	flags.BoolVarP(&l.detach, "detach", "d", false, "Print the run's name and leave it running")
	l.dryRun = dryRunNone
	addChoice(command, &l.dryRun, "dry-run", "", "Print the run instead of creating it", dryRunNone, dryRunClient, dryRunServer)
	flags.Lookup("dry-run").NoOptDefVal = dryRunClient
	l.detachKeys.addFlag(command)
	l.format.addFlag(command, "Print the run in this format instead of its output")
}

func (l *launch) checkFormat(spec v1alpha1.CommandRunSpec) error {
	if l.stays() && l.format != "" && (spec.Input == v1alpha1.InputTerminal || spec.Output.IsUnmasked()) {
		return errors.New("--output prints the stored run in place of the live output, so it goes with neither --tty nor --no-mask")
	}
	return nil
}

func (l *launch) start(command *cobra.Command, spec v1alpha1.CommandRunSpec) (err error) {
	ctx, wantsStdin := command.Context(), l.wantsStdin(command, spec)
	if !l.stays() && spec.Input == "" && wantsStdin {
		if spec.Stdin, err = l.readStdin(ctx); err != nil {
			return err
		}
	}
	options := []client.Option{
		client.WithName(l.name), client.WithLabels(l.labels), client.WithAnnotations(l.annotations),
		client.OnExisting(func(run *v1alpha1.CommandRun) { l.noteExisting(run, wantsStdin) }),
	}
	if l.dryRun == dryRunClient {
		return l.printManifest(spec, options)
	}
	runs, err := l.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	if l.stays() {
		return l.startAndAttend(ctx, runs, spec, options, wantsStdin)
	}
	if l.dryRun == dryRunServer {
		options, l.format = append(options, client.WithDryRun()), cmp.Or(l.format, formatYAML)
	}
	run, err := create(ctx, runs, spec, options)
	switch {
	case err != nil:
		return err
	case l.format != "":
		return l.format.print(l.Out, run)
	}
	_, err = fmt.Fprintln(l.Out, run.Name)
	return err
}

func (l *launch) noteExisting(run *v1alpha1.CommandRun, hasInput bool) {
	state := "and is " + run.Verdict().Reason + ", so no second command is started"
	if run.Finished() {
		state = fmt.Sprintf("and ended as %s at %s, so the command is not run again; for that: kubectl cmdrun rerun -n %s %s",
			run.Verdict().Reason, run.Verdict().LastTransitionTime.UTC().Format(time.RFC3339), run.Namespace, run.Name)
	}
	l.notify("run %s exists already %s", run.Name, state)
	if run.Spec.Input == v1alpha1.InputStream && hasInput {
		l.notify("if it has had an input, this one is neither sent nor compared with that")
	}
}

// create does not let an interrupt abandon a request that may have created the run.
func create(ctx context.Context, runs *client.Client, spec v1alpha1.CommandRunSpec, options []client.Option) (*v1alpha1.CommandRun, error) {
	return runs.Start(context.WithoutCancel(ctx), spec, options...)
}

func (l *launch) startAndAttend(ctx context.Context, runs *client.Client, spec v1alpha1.CommandRunSpec, options []client.Option, wantsStdin bool) (err error) {
	left := make(chan struct{})
	defer close(left)
	stay := &attendance{environment: l.environment, runs: runs, status: newStatusLine(l.ErrOut), format: l.format, isOwn: true}
	defer stay.status.close()
	var input io.Reader
	switch {
	case spec.Input == v1alpha1.InputTerminal:
		if stay.terminal, input = newLocalTerminal(l.IOStreams, l.detachKeys), l.In; !wantsStdin {
			input = strings.NewReader("")
		}
	case wantsStdin:
		if spec, err = runs.ChooseInput(ctx, spec, func() (string, error) { return l.readStdin(ctx) }, options...); err != nil {
			return err
		}
		if spec.Input != "" {
			input = pipedInput{Reader: l.In, interrupted: ctx, left: left}
		}
	}
	options = append(options, stay.options(input)...)
	run, err := create(ctx, runs, spec, options)
	if err != nil {
		return err
	}
	return stay.attend(ctx, run, options)
}

// stays reports whether the plugin will be there to feed and read the command.
func (l *launch) stays() bool { return !l.detach && l.dryRun == dryRunNone }

func (l *launch) wantsStdin(command *cobra.Command, spec v1alpha1.CommandRunSpec) bool {
	byDefault := spec.Input == v1alpha1.InputTerminal || isPiped(l.In)
	return !l.stdinIsTaken && l.In != nil && (l.stdin || (!command.Flags().Changed("stdin") && byDefault))
}

func (l *launch) printManifest(spec v1alpha1.CommandRunSpec, options []client.Option) error {
	run, err := client.NewRun(spec, options...)
	if err != nil {
		return err
	}
	run.Namespace = l.cluster.overrides.Context.Namespace
	return cmp.Or(l.format, formatYAML).print(l.Out, run)
}
