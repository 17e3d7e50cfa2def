package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/client"
)

type cancelVerb struct {
	*environment
	wait   bool
	format format
}

func newCancel(env *environment) *cobra.Command {
	verb := &cancelVerb{environment: env}
	command := &cobra.Command{
		Use:               "cancel RUN...",
		Short:             "Stop runs and keep their results",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE:              verb.run,
	}
	command.Flags().BoolVar(&verb.wait, "wait", true, "Wait until each run has ended")
	verb.format.addFlag(command, "Print each run in this format")
	return command
}

func (v *cancelVerb) run(command *cobra.Command, arguments []string) error {
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	// All are told before any is awaited, so that their grace periods overlap.
	var told []string
	var failures []error
	for _, argument := range arguments {
		if err := runs.Cancel(command.Context(), runName(argument)); err != nil {
			failures = append(failures, err)
		} else {
			told = append(told, runName(argument))
		}
	}
	for index, name := range told {
		if index > 0 && v.format == formatYAML {
			_, _ = fmt.Fprintln(v.Out, "---")
		}
		failures = append(failures, v.report(command.Context(), runs, name))
	}
	return errors.Join(failures...)
}

func (v *cancelVerb) report(ctx context.Context, runs *client.Client, name string) error {
	run, err := runs.Get(ctx, name)
	if err == nil && v.wait {
		run, err = runs.Wait(ctx, run)
	}
	switch {
	case err != nil:
	case v.format != "":
		err = v.format.print(v.Out, run)
	case run.Finished():
		_, err = fmt.Fprintf(v.Out, "%s ended: %s\n", name, run.Verdict().Reason)
	default:
		_, err = fmt.Fprintf(v.Out, "%s is being canceled\n", name)
	}
	return err
}
