// Package cli is `kubectl cmdrun`, with a file per verb.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/commandrun/commandrun/internal/version"
)

// exitOwnFailure is what env, timeout and docker use to tell their failure from the command's.
const exitOwnFailure = 125

// exitError ends the program with a code and no message.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// environment is what every verb is handed.
type environment struct {
	genericiooptions.IOStreams
	cluster cluster
	// beforeNotice, if set, ends a line of output that a message would join.
	beforeNotice func()
}

// Main runs the command line, which begins with the program's name, and returns the exit code.
func Main(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	env := &environment{IOStreams: streams}
	root := newRoot(env)
	arguments := commandLine[1:]
	// kubectl completes a plugin's arguments by running a program of this name.
	if strings.HasPrefix(filepath.Base(commandLine[0]), "kubectl_complete-") {
		arguments = append([]string{cobra.ShellCompRequestCmd}, arguments...)
	}
	root.SetArgs(arguments)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	if errors.Is(err, syscall.EPIPE) && isLocalError(err) {
		return int(exitFor(syscall.SIGPIPE))
	}
	if code, ok := errors.AsType[exitError](context.Cause(ctx)); ok {
		return int(code)
	}
	env.notify("%s", err.Error())
	return exitOwnFailure
}

func newRoot(env *environment) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-cmdrun",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl cmdrun"},
		Short:         "Run commands in a cluster, and keep a record of each",
		Example:       "  kubectl cmdrun run --image busybox:1.35 -- echo hello",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	env.cluster.addFlags(root.PersistentFlags())
	root.AddCommand(newRun(env), newAttach(env), newLogs(env), newCancel(env), newSignal(env), newPs(env), newCp(env), newPortForward(env),
		newList(env), newRerun(env), newWorkspace(env), newMCP(env), newDoctor(env))
	return root
}

// notify writes a message of our own, which may quote text from a pod.
func (e *environment) notify(format string, arguments ...any) {
	if e.beforeNotice != nil {
		e.beforeNotice()
	}
	notifyTo(e.ErrOut, fmt.Sprintf(format, arguments...))
}

func notifyTo(out io.Writer, message string) {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for index, line := range lines {
		lines[index] = printable(line)
	}
	_, _ = fmt.Fprintf(out, "cmdrun: %s\n", strings.Join(lines, "\n  "))
}
