package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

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
	name       string
	labels     map[string]string
	stdin      bool
	detach     bool
	dryRun     string
	format     format
	detachKeys detachKeys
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
  kubectl cmdrun run --workspace dev --timeout 10m --script build.sh
  kubectl cmdrun run --workspace dev --tty`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              verb.run,
	}
	flags := command.Flags()
	// What follows the program's name is the program's.
	flags.SetInterspersed(false)
	verb.addFlags(command, &env.cluster)
	flags.StringVar(&verb.name, "name", "", "Name the run; repeating the same command under this name attaches instead of running again")
	flags.StringToStringVarP(&verb.labels, "labels", "l", nil, "Label the run, as `KEY=VALUE,...`")
	flags.BoolVarP(&verb.stdin, "stdin", "i", false, "Pass standard input on (default: when it is a pipe or a file, or with --tty)")
	flags.BoolVarP(&verb.detach, "detach", "d", false, "Print the run's name and leave it running")
	addChoice(command, &verb.dryRun, "dry-run", "", "Print the run instead of creating it", dryRunNone, dryRunClient, dryRunServer)
	flags.Lookup("dry-run").NoOptDefVal = dryRunClient
	verb.detachKeys.addFlag(command)
	verb.format.addFlag(command, "Print the run in this format instead of its output")
	return command
}

func (v *runVerb) run(command *cobra.Command, argv []string) error {
	ctx := command.Context()
	spec, err := v.completeSpec(command, argv)
	if err != nil {
		return err
	}
	options := []client.Option{client.WithName(v.name), client.WithLabels(v.labels), client.OnExisting(func(run *v1alpha1.CommandRun) {
		if run.Spec.Input == v1alpha1.InputStream && v.wantsStdin(command) {
			v.notify("run %s exists already. If it has had an input, this one is neither sent nor compared with that", run.Name)
		}
	})}
	if v.dryRun == dryRunClient {
		return v.printManifest(spec, options)
	}
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	if v.stays() {
		return v.startAndAttend(command, runs, spec, options)
	}
	if v.dryRun == dryRunServer {
		options, v.format = append(options, client.WithDryRun()), cmp.Or(v.format, formatYAML)
	}
	run, err := start(ctx, runs, spec, options)
	switch {
	case err != nil:
		return err
	case v.format != "":
		return v.format.printRun(v.Out, run)
	}
	_, err = fmt.Fprintln(v.Out, run.Name)
	return err
}

// start does not let an interrupt abandon a request that may have created the run.
func start(ctx context.Context, runs *client.Client, spec v1alpha1.CommandRunSpec, options []client.Option) (*v1alpha1.CommandRun, error) {
	return runs.Start(context.WithoutCancel(ctx), spec, options...)
}

func (v *runVerb) startAndAttend(command *cobra.Command, runs *client.Client, spec v1alpha1.CommandRunSpec, options []client.Option) (err error) {
	ctx, left := command.Context(), make(chan struct{})
	defer close(left)
	stay := &attendance{environment: v.environment, runs: runs, status: newStatusLine(v.ErrOut), format: v.format, isOwn: true}
	defer stay.status.close()
	var input io.Reader
	switch {
	case v.terminal:
		if stay.terminal, input = newLocalTerminal(v.IOStreams, v.detachKeys), v.In; !v.wantsStdin(command) {
			input = strings.NewReader("")
		}
	case v.wantsStdin(command):
		if spec, err = runs.ChooseInput(ctx, spec, func() (string, error) { return v.readStdin(ctx) }, options...); err != nil {
			return err
		}
		if spec.Input != "" {
			input = pipedInput{Reader: v.In, interrupted: ctx, left: left}
		}
	}
	options = append(options, stay.options(input)...)
	run, err := start(ctx, runs, spec, options)
	if err != nil {
		return err
	}
	return stay.attend(ctx, run, options)
}

// stays reports whether the plugin will be there to feed and read the command.
func (v *runVerb) stays() bool { return !v.detach && v.dryRun == dryRunNone }

func (v *runVerb) wantsStdin(command *cobra.Command) bool {
	return v.scriptFile != "-" && v.In != nil && (v.stdin || (!command.Flags().Changed("stdin") && (v.terminal || isPiped(v.In))))
}

func (v *runVerb) completeSpec(command *cobra.Command, argv []string) (v1alpha1.CommandRunSpec, error) {
	spec, err := v.spec(command, argv)
	if err == nil && v.stays() && v.format != "" && (v.terminal || v.noMask) {
		err = errors.New("--output prints the stored run in place of the live output, so it goes with neither --tty nor --no-mask")
	}
	if err == nil && v.scriptFile != "" {
		spec.Script, err = v.readScript(command.Context(), v.scriptFile)
	}
	if err == nil && !v.stays() && !v.terminal && v.wantsStdin(command) {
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
