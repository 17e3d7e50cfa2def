package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	// terminalTimeoutSeconds is a working day.
	terminalTimeoutSeconds = 8 * 60 * 60
	// interactiveShell is bash where there is one, since that then runs the script.
	interactiveShell = `exec "${BASH:-sh}"`
)

// specFlags are the flags that become a run's spec.
type specFlags struct {
	place
	envFlags
	// direct has the fields that a flag sets as they are.
	direct                             v1alpha1.CommandRunSpec
	scriptFile                         string
	timeout, idleTimeout, startTimeout deadline
	grace, ttl                         seconds
	maxOutputBytes                     int32
	mergeStderr, noMask, terminal      bool
}

func (f *specFlags) addFlags(command *cobra.Command, cluster *cluster) {
	f.place.addFlags(command, cluster)
	flags := command.Flags()
	flags.StringVarP(&f.scriptFile, "script", "f", "", "Run this local script file, or - for standard input")
	flags.StringVarP(&f.direct.Script, "shell", "c", "", "Run these shell lines")
	f.envFlags.addFlags(command)
	flags.StringArrayVar(&f.direct.Artifacts, "artifact", nil, "Keep this `PATH` in the archive when the command ends; may be repeated")
	flags.StringVar(&f.direct.WorkingDir, "workdir", "", "Directory to start in")
	flags.Var(&f.timeout, "timeout", "Kill the command after this long (default 30s, or 8h with --tty)")
	flags.Var(&f.idleTimeout, "idle-timeout", "Kill the command after this long without output")
	flags.Var(&f.startTimeout, "start-timeout", "Give up if the command has not started after this long (default 5m)")
	flags.Var(&f.grace, "grace-period", "Time between SIGTERM and SIGKILL (default 2s)")
	flags.Var(&f.ttl, "ttl", "Delete the run this long after its end (default 1h, or never with --from)")
	flags.Int32Var(&f.maxOutputBytes, "max-output-bytes", 100000, "How much of each stream the run's status keeps")
	flags.BoolVar(&f.mergeStderr, "merge-stderr", false, "Give stderr the pipe of stdout, so that their order is exact")
	flags.BoolVar(&f.noMask, "no-mask", false, "Print the exact output, with the values of Secrets in it; what is stored stays masked")
	flags.BoolVarP(&f.terminal, "tty", "t", false, "Give the command a terminal; without a program, run a shell")
	addChoice(command, &f.direct.BackgroundProcessPolicy, "background", "",
		"What becomes of processes that outlive the command in a workspace (default Keep)", v1alpha1.BackgroundKeep, v1alpha1.BackgroundKill)
	addChoice(command, &f.direct.Diagnostics, "diagnostics", "",
		"When to record what the processes wait on (default OnTimeout)", v1alpha1.DiagnosticsOnTimeout, v1alpha1.DiagnosticsSample)
}

// spec leaves out what comes from files: the script and stdin.
func (f *specFlags) spec(command *cobra.Command, argv []string) (v1alpha1.CommandRunSpec, error) {
	spec := f.direct
	spec.Command, spec.Workload = argv, f.workload()
	spec.PoolName, spec.WorkspaceName = v1alpha1.ObjectName(f.pool), v1alpha1.ObjectName(f.workspace)
	spec.TimeoutSeconds, spec.IdleTimeoutSeconds, spec.StartTimeoutSeconds = f.timeout.value, f.idleTimeout.value, f.startTimeout.value
	spec.TerminationGracePeriodSeconds, spec.TTLSecondsAfterFinished = f.grace.pointer(), f.ttl.pointer()
	if command.Flags().Changed("max-output-bytes") {
		spec.Output.MaxBytes = &f.maxOutputBytes
	}
	if f.mergeStderr {
		spec.Output.Stderr = v1alpha1.StderrMerged
	}
	if f.noMask {
		spec.Output.Mask = new(false)
	}
	if f.terminal {
		spec.Input, spec.TimeoutSeconds = v1alpha1.InputTerminal, cmp.Or(spec.TimeoutSeconds, terminalTimeoutSeconds)
		if len(argv) == 0 && f.scriptFile == "" {
			spec.Script = cmp.Or(spec.Script, interactiveShell)
		}
	}
	var placeErr, envErr error
	spec.Runner, placeErr = f.runner()
	spec.Env, envErr = f.variables()
	return spec, errors.Join(placeErr, envErr, f.checkSource(argv))
}

func (f *specFlags) checkSource(argv []string) error {
	hasFile, hasLines := f.scriptFile != "", f.direct.Script != ""
	switch {
	case len(argv) == 0 && !hasFile && !hasLines && !f.terminal:
		return errors.New("say what to run: a program after --, or --script FILE, or --shell LINES")
	case f.terminal && f.scriptFile == "-":
		return errors.New("--tty needs standard input for its keys: give the script as a file")
	case hasFile && hasLines, len(argv) > 0 && (hasFile || hasLines):
		return errors.New("give only one of a program, --script and --shell; pass values to a script with --env")
	}
	return nil
}

// envFlags are the flags that become an env.
type envFlags struct{ env, secretEnv []string }

func (f *envFlags) addFlags(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.env, "env", "e", nil, "Set a variable, as `NAME=VALUE`; may be repeated")
	command.Flags().StringArrayVar(&f.secretEnv, "secret-env", nil, "Set a variable from a Secret, as `NAME=SECRET/KEY`; may be repeated")
}

func (f *envFlags) variables() (variables []v1alpha1.EnvVar, _ error) {
	for _, assignment := range f.env {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("--env %q is not NAME=VALUE", assignment)
		}
		variables = append(variables, v1alpha1.EnvVar{Name: name, Value: value})
	}
	for _, assignment := range f.secretEnv {
		name, reference, _ := strings.Cut(assignment, "=")
		secret, key, _ := strings.Cut(reference, "/")
		if name == "" || secret == "" || key == "" {
			// It is not quoted, because it may be the secret itself.
			return nil, errors.New("--secret-env takes NAME=SECRET/KEY, where SECRET names a Secret")
		}
		source := &v1alpha1.EnvVarSource{SecretKeyRef: &v1alpha1.KeyRef{Name: v1alpha1.ObjectName(secret), Key: key}}
		variables = append(variables, v1alpha1.EnvVar{Name: name, ValueFrom: source})
	}
	return variables, nil
}
