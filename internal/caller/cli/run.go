package cli

import (
	"github.com/spf13/cobra"
)

type runVerb struct {
	launch
	specFlags
}

func newRun(env *environment) *cobra.Command {
	verb := &runVerb{environment: env}
	command := &cobra.Command{
		Use:   "run (--image IMAGE | --template NAME | --from KIND/NAME | --pool NAME | --workspace NAME) [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Run a command, with its output and exit code as if it were local",
		Long: "Run a command, with its output and exit code as if it were local. Ctrl-C cancels it.\n" +
			"The exit code is 124 after a timeout, and 125 if the command's own is unknown or output is missing.",
		Example: `  kubectl cmdrun run --image busybox:1.35 -- echo hello
  sort names.txt | kubectl cmdrun run --pool python -- python3 -c 'print(input())'
  kubectl cmdrun run --workspace dev --timeout 10m --script build.sh
  kubectl cmdrun run --workspace dev --tty
  kubectl cmdrun run --from deployment/shop --timeout 10m -- ./migrate`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              verb.run,
	}
	// What follows the program's name is the program's.
	command.Flags().SetInterspersed(false)
	verb.specFlags.addFlags(command, &env.cluster)
	verb.launch.addFlags(command)
	return command
}

func (v *runVerb) run(command *cobra.Command, argv []string) error {
	spec, err := v.spec(command, argv)
	if err == nil {
		err = v.checkFormat(spec)
	}
	if err == nil && v.scriptFile != "" {
		spec.Script, err = v.readScript(command.Context(), v.scriptFile)
	}
	if err != nil {
		return err
	}
	v.stdinIsTaken = v.scriptFile == "-"
	return v.start(command, spec)
}
