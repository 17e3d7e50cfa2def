package cli

import (
	"errors"
	"fmt"
	"maps"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// toolLabels would make a tool take the copy for an object of its own, or the manager for a restored one.
var toolLabels = regexp.MustCompile(`^app\.kubernetes\.io/(managed-by|instance)$|(^|\.)(commandrun\.dev|velero\.io|fluxcd\.io|argoproj\.io|helm\.sh|applyset\.kubernetes\.io)/`)

type rerunVerb struct {
	launch
	timeout deadline
}

func newRerun(env *environment) *cobra.Command {
	verb := &rerunVerb{environment: env}
	command := &cobra.Command{
		Use:   "rerun RUN",
		Short: "Start a copy of a run, and stay with it as run does",
		Long: "Start a copy of a run, and stay with it as run does. The copy has the same spec and labels, and uses\n" +
			"its template, workload and Secrets as they are now. Streamed input was not stored, so pipe it again.",
		Example:           "  kubectl cmdrun rerun shop-migrate-4f1c --timeout 30m",
		Args:              exactly(1, "the name of a run"),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandruns"),
		RunE:              verb.run,
	}
	verb.addFlags(command)
	command.Flags().Var(&verb.timeout, "timeout", "Give the copy another deadline")
	return command
}

func (v *rerunVerb) run(command *cobra.Command, arguments []string) error {
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	defer runs.Close()
	original, err := runs.Get(command.Context(), runName(arguments[0]))
	if err != nil {
		return err
	}
	if v.name == original.Name {
		return errors.New("--name is that of the run itself: give the copy another, or none")
	}
	spec := original.Spec
	if spec.Cancel = false; v.timeout.given {
		spec.TimeoutSeconds = v.timeout.value
	}
	// The copy gets input only where the original had some that is not in its spec.
	v.stdinIsTaken = spec.Input == ""
	if spec.Input == v1alpha1.InputStream {
		if spec.Input = ""; !v.wantsStdin(command, spec) && !command.Flags().Changed("stdin") {
			return fmt.Errorf("run %s had piped input, which is never stored: pipe it again, or pass --stdin=false to go without", original.Name)
		}
	}
	labels := map[string]string{}
	maps.Copy(labels, original.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return toolLabels.MatchString(key) })
	maps.Copy(labels, v.labels)
	v.labels, v.annotations = labels, map[string]string{v1alpha1.RerunOfAnnotation: original.Name}
	if err := v.checkFormat(spec); err != nil {
		return err
	}
	return v.start(command, spec)
}
