package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

type runVerb struct {
	*environment
	specFlags
	name   string
	labels map[string]string
	stdin  bool
	detach bool
	dryRun string
	format format
}

func newRun(env *environment) *cobra.Command {
	verb := &runVerb{environment: env, dryRun: dryRunNone}
	command := &cobra.Command{
		Use:   "run (--image IMAGE | --template NAME | --pool NAME | --workspace NAME) [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Run a command, with its output and exit code as if it were local",
		Long: "Run a command, with its output and exit code as if it were local. Ctrl-C cancels it.\n" +
			"The exit code is 124 after a timeout, and 125 if the command's own is unknown or output is missing.",
		Example: `  kubectl cmdrun run --image busybox:1.35 -- echo hello
  sort names.txt | kubectl cmdrun run --pool python -- python3 -c 'print(input())'
  kubectl cmdrun run --workspace dev --timeout 10m --script build.sh`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              verb.run,
	}
	flags := command.Flags()
	// What follows the program's name is the program's.
	flags.SetInterspersed(false)
	verb.addFlags(command, &env.cluster)
	flags.StringVar(&verb.name, "name", "", "Name the run; repeating the same command under this name attaches instead of running again")
	flags.StringToStringVarP(&verb.labels, "labels", "l", nil, "Label the run, as `KEY=VALUE,...`")
	flags.BoolVarP(&verb.stdin, "stdin", "i", false, "Read standard input to its end and pass it on (default: when it is a pipe or a file)")
	flags.BoolVarP(&verb.detach, "detach", "d", false, "Print the run's name and leave it running")
	addChoice(command, &verb.dryRun, "dry-run", "", "Print the run instead of creating it", dryRunNone, dryRunClient, dryRunServer)
	flags.Lookup("dry-run").NoOptDefVal = dryRunClient
	verb.format.addFlag(command, "Print the run in this format instead of its output")
	return command
}

func (v *runVerb) run(command *cobra.Command, argv []string) error {
	ctx := command.Context()
	spec, err := v.completeSpec(command, argv)
	if err != nil {
		return err
	}
	options := []client.Option{client.WithName(v.name), client.WithLabels(v.labels)}
	switch v.dryRun {
	case dryRunClient:
		return v.printManifest(spec, options)
	case dryRunServer:
		options = append(options, client.WithDryRun())
	}
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	// An interrupt must not abandon a request that may have created the run.
	run, err := runs.Start(context.WithoutCancel(ctx), spec, options...)
	switch {
	case err != nil:
		return err
	case v.dryRun == dryRunServer:
		return cmp.Or(v.format, formatYAML).printRun(v.Out, run)
	case v.detach && v.format == "":
		_, err := fmt.Fprintln(v.Out, run.Name)
		return err
	case v.detach:
		return v.format.printRun(v.Out, run)
	}
	return v.attend(ctx, runs, run)
}

func (v *runVerb) completeSpec(command *cobra.Command, argv []string) (v1alpha1.CommandRunSpec, error) {
	spec, err := v.spec(command, argv)
	if err == nil && v.scriptFile != "" {
		spec.Script, err = v.readScript(command.Context(), v.scriptFile)
	}
	wantsStdin := v.stdin || !command.Flags().Changed("stdin") && isPiped(v.In)
	if err == nil && wantsStdin && v.scriptFile != "-" {
		spec.Stdin, err = v.readStdin(command.Context())
	}
	return spec, err
}

func (v *runVerb) printManifest(spec v1alpha1.CommandRunSpec, options []client.Option) error {
	run, err := client.NewRun(spec, options...)
	if err != nil {
		return err
	}
	run.Namespace = v.cluster.overrides.Context.Namespace
	return cmp.Or(v.format, formatYAML).printRun(v.Out, run)
}
