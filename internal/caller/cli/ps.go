package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

func newPs(env *environment) *cobra.Command {
	var as format
	command := &cobra.Command{
		Use:               "ps RUN",
		Short:             "Show a running command's processes and what each waits on",
		Args:              exactly(1, "the name of a run, as `kubectl get commandruns` lists them"),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE: func(command *cobra.Command, arguments []string) error {
			runs, err := env.cluster.client()
			if err != nil {
				return err
			}
			processes, err := runs.Processes(command.Context(), runName(arguments[0]))
			if err != nil {
				return err
			}
			if as != "" {
				return printList(env.Out, as, processes)
			}
			return printProcessTree(env.Out, processes)
		},
	}
	as.addFlag(command, "Print the processes in this format")
	return command
}

func printProcessTree(out io.Writer, processes []v1alpha1.Process) error {
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintln(table, "PID\tSTATE\tWAITING ON\tCOMMAND")
	printed := make([]bool, len(processes))
	var printFrom func(index, depth int)
	printFrom = func(index, depth int) {
		if printed[index] {
			return
		}
		printed[index] = true
		process := processes[index]
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s%s\n",
			process.PID, printable(process.State), printable(process.WaitingOn), branch(depth), printable(process.Command))
		for child := range processes {
			if processes[child].ParentPID == process.PID {
				printFrom(child, depth+1)
			}
		}
	}
	for index, process := range processes {
		if !slices.ContainsFunc(processes, func(other v1alpha1.Process) bool { return other.PID == process.ParentPID }) {
			printFrom(index, 0)
		}
	}
	// A list that was taken while IDs were reused can hold a cycle, which has no root.
	for index := range processes {
		printFrom(index, 0)
	}
	return table.Flush()
}

func branch(depth int) string {
	if depth == 0 {
		return ""
	}
	return strings.Repeat("   ", depth-1) + "└─ "
}
