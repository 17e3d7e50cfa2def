package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

type attachVerb struct {
	*environment
	stdin      bool
	detachKeys detachKeys
}

func newAttach(env *environment) *cobra.Command {
	verb := &attachVerb{environment: env}
	command := &cobra.Command{
		Use:   "attach RUN",
		Short: "Take over a run's terminal, or feed its input, and end as its command does",
		Long: "Take over a run's terminal, or feed its input, and end as its command does.\n" +
			"Leaving does not cancel the command.",
		Example: `  shell=$(kubectl cmdrun run --workspace dev --tty --detach)
  kubectl cmdrun attach $shell`,
		Args:              exactly(1, "the name of a run"),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE:              verb.run,
	}
	command.Flags().BoolVarP(&verb.stdin, "stdin", "i", true, "Pass standard input on, if the run takes input and that is not the null device")
	verb.detachKeys.addFlag(command)
	return command
}

func (v *attachVerb) run(command *cobra.Command, arguments []string) error {
	ctx, left := command.Context(), make(chan struct{})
	defer close(left)
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	run, err := runs.Get(ctx, runName(arguments[0]))
	if err != nil {
		return err
	}
	stay := &attendance{environment: v.environment, runs: runs, status: newStatusLine(v.ErrOut)}
	defer stay.status.close()
	if run.Spec.Input == v1alpha1.InputTerminal {
		stay.terminal = newLocalTerminal(v.IOStreams, v.detachKeys)
		stay.terminal.detachesAtEnd = true
	}
	var input io.Reader
	// The null device would end a run's input for good, and is what a script has that only wants to watch.
	keyboard, _ := v.In.(*os.File)
	switch offered := v.stdin && (isPiped(v.In) || command.Flags().Changed("stdin")); {
	case offered && (run.Finished() || run.Spec.Input == ""):
		v.notify("run %s takes no input, so none is sent; --stdin=false leaves this out", run.Name)
	case run.Finished() || run.Spec.Input == "" || !v.stdin || (!offered && ifTerminal(keyboard) == nil):
	case stay.terminal != nil:
		input = v.In
	default:
		input = pipedInput{Reader: v.In, interrupted: ctx, left: left}
	}
	return stay.attend(ctx, run, stay.options(input))
}
