package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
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
		Short:             "Print a run's whole output: stdout to stdout, stderr to stderr",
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
	options, masked := v.narrow(v.logOptions(status)), map[string]int64{}
	options.OnMasked = func(stream string, count int64) { masked[stream] = count }
	defer func() {
		status.close()
		if notice := statuslog.MaskNotice(masked["stdout"], masked["stderr"]); notice != "" {
			v.notify("%s: notice: %s", run.Name, notice)
		}
	}()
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
	e.beforeNotice = status.endLine
	return client.LogOptions{Stdout: status.above(e.Out), Stderr: stderr, OnGap: func(gap client.Gap) error {
		_, err := fmt.Fprintf(stderr, "\ncmdrun: %d bytes of %s are missing at offset %d\n", gap.Length, gap.Stream, gap.Offset)
		return err
	}}
}

func runName(argument string) string {
	return withoutKind(strings.TrimPrefix(argument, "run/"), "commandrun", "cmdrun")
}

// withoutKind takes a name, or what `kubectl get -o name` prints.
func withoutKind(argument, singular, short string) string {
	kind, name, _ := strings.Cut(argument, "/")
	if name != "" && slices.Contains([]string{singular, singular + "s", short}, strings.TrimSuffix(kind, ".commandrun.dev")) {
		return name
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
