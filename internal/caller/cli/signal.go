package cli

import "github.com/spf13/cobra"

func newSignal(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:               "signal RUN SIGNAL",
		Short:             "Send a signal to each process of a running command",
		Example:           "  kubectl cmdrun signal nightly-build USR1",
		Args:              exactly(2, "the name of a run, and a signal such as TERM, SIGUSR1 or 9"),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE: func(command *cobra.Command, arguments []string) error {
			runs, err := env.cluster.client()
			if err != nil {
				return err
			}
			return runs.Signal(command.Context(), runName(arguments[0]), arguments[1])
		},
	}
}
