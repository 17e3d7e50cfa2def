package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/client"
)

type logsVerb struct {
	*environment
	follow bool
	stream string
	offset int64
}

func newLogs(env *environment) *cobra.Command {
	verb := &logsVerb{environment: env}
	command := &cobra.Command{
		Use:               "logs RUN",
		Short:             "Print a run's exact output: stdout to stdout, stderr to stderr",
		Example:           "  kubectl cmdrun logs -f nightly-build",
		Args:              exactly(1, "the name of a run"),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE:              verb.run,
	}
	command.Flags().BoolVarP(&verb.follow, "follow", "f", false, "Go on until the run ends")
	addChoice(command, &verb.stream, "stream", "", "Print only this stream, to stdout", "stdout", "stderr")
	command.Flags().Int64Var(&verb.offset, "offset", 0, "Start at this byte, with --stream")
	return command
}

func (v *logsVerb) run(command *cobra.Command, arguments []string) error {
	if v.offset != 0 && v.stream == "" {
		return fmt.Errorf("--offset %d needs --stream, since each stream has its own offsets", v.offset)
	}
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	run, err := runs.Get(command.Context(), runName(arguments[0]))
	if err != nil {
		return err
	}
	status := newStatusLine(v.ErrOut)
	defer status.close()
	options := v.narrow(v.logOptions(status))
	if !v.follow {
		return runs.Logs(command.Context(), run, options)
	}
	_, err = runs.Wait(command.Context(), run, client.WithLog(options), status.showingPending())
	return err
}

func (v *logsVerb) narrow(options client.LogOptions) client.LogOptions {
	switch v.stream {
	case "stdout":
		options.Stderr, options.StdoutOffset = nil, v.offset
	case "stderr":
		options.Stdout, options.Stderr, options.StderrOffset = nil, options.Stdout, v.offset
	}
	return options
}

// logOptions marks each gap on stderr, where it changes no byte of a redirected stdout.
func (e *environment) logOptions(status *statusLine) client.LogOptions {
	stderr := status.above(e.ErrOut)
	return client.LogOptions{Stdout: status.above(e.Out), Stderr: stderr, OnGap: func(gap client.Gap) error {
		_, err := fmt.Fprintf(stderr, "\ncmdrun: %d bytes of %s are missing at offset %d\n", gap.Length, gap.Stream, gap.Offset)
		return err
	}}
}

// runName also takes what `kubectl get -o name` prints.
func runName(argument string) string {
	kind, name, _ := strings.Cut(argument, "/")
	switch strings.TrimSuffix(kind, ".commandrun.dev") {
	case "commandrun", "commandruns", "cmdrun":
		if name != "" {
			return name
		}
	}
	return argument
}

func exactly(count int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) != count {
			return fmt.Errorf("%s takes %s; see %s --help", command.Name(), what, command.CommandPath())
		}
		return nil
	}
}
