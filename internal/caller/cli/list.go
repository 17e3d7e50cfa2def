package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	commandColumns = 48
	unknownCell    = "-"
)

var verdicts = []string{
	v1alpha1.ReasonPending, v1alpha1.ReasonRunning, v1alpha1.ReasonCompleted, v1alpha1.ReasonNonZeroExit, v1alpha1.ReasonSignaled,
	v1alpha1.ReasonDeadlineExceeded, v1alpha1.ReasonIdleTimeout, v1alpha1.ReasonCanceled, v1alpha1.ReasonOOMKilled,
	v1alpha1.ReasonDiskLimitExceeded, v1alpha1.ReasonProcessLimitExceeded, v1alpha1.ReasonStartFailed, v1alpha1.ReasonLost,
}

type listVerb struct {
	*environment
	options                      client.ListOptions
	verdict, workspace, pool, by string
	failed                       bool
	from                         workloadFlag
	since                        deadline
	format                       format
}

func newList(env *environment) *cobra.Command {
	verb := &listVerb{environment: env}
	command := &cobra.Command{
		Use:   "list",
		Short: "Show who ran what, where, with what verdict and at what cost",
		Long:  "Show who ran what, where, with what verdict and at what cost, the newest last.",
		Example: `  kubectl cmdrun list --failed --since 24h
  kubectl cmdrun list --from deployment/shop --by system:serviceaccount:shop:deployer`,
		Args: exactly(0, "only flags"),
		RunE: verb.run,
	}
	flags := command.Flags()
	flags.BoolVarP(&verb.options.AllNamespaces, "all-namespaces", "A", false, "List the runs of every namespace")
	flags.StringVarP(&verb.options.LabelSelector, "selector", "l", "", "Only runs with these labels, as for kubectl get")
	addChoice(command, &verb.verdict, "verdict", "", "Only runs with this `VERDICT`, such as Running or DeadlineExceeded", verdicts...)
	flags.BoolVar(&verb.failed, "failed", false, "Only runs that ended with any verdict but Completed")
	flags.StringVarP(&verb.workspace, "workspace", "w", "", "Only runs in this workspace")
	flags.StringVar(&verb.pool, "pool", "", "Only runs on this pool")
	flags.Var(&verb.from, "from", "Only runs from this workload")
	flags.StringVar(&verb.by, "by", "", "Only runs that this `USER` created")
	flags.Var(&verb.since, "since", "Only runs that were created at most this long ago")
	verb.format.addFlag(command, "Print the whole runs in this format")
	completeFlag(command, "workspace", env.cluster.completeNames(ownAPI, "commandworkspaces"))
	completeFlag(command, "pool", env.cluster.completeNames(ownAPI, "commandpools"))
	return command
}

// listed is what is kept of a run until all are sorted.
type listed struct {
	created time.Time
	row     string
	run     *v1alpha1.CommandRun
}

func (v *listVerb) run(command *cobra.Command, _ []string) error {
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	v.options.FieldSelector = v.fieldSelector()
	var found []listed
	for run, err := range runs.List(command.Context(), v.options) {
		switch {
		case err != nil:
			return err
		case !v.wants(run):
		case v.format != "":
			run.ManagedFields = nil
			found = append(found, listed{created: run.CreationTimestamp.Time, run: run})
		default:
			found = append(found, listed{created: run.CreationTimestamp.Time, row: v.row(run)})
		}
	}
	slices.SortStableFunc(found, func(a, b listed) int { return a.created.Compare(b.created) })
	if v.format != "" {
		whole := []*v1alpha1.CommandRun{}
		for _, one := range found {
			whole = append(whole, one.run)
		}
		return printList(v.Out, v.format, whole)
	}
	if len(found) == 0 {
		v.notify("no runs found")
		return nil
	}
	return v.printTable(v.Out, found)
}

func (v *listVerb) fieldSelector() string {
	const verdictField = "status.verdict"
	var terms []fields.Selector
	if v.verdict != "" {
		terms = append(terms, fields.OneTermEqualSelector(verdictField, v.verdict))
	}
	if v.failed {
		terms = append(terms, fields.OneTermNotEqualSelector(verdictField, v1alpha1.ReasonCompleted))
	}
	if v.workspace != "" {
		terms = append(terms, fields.OneTermEqualSelector("spec.workspaceName", v.workspace))
	}
	return fields.AndSelectors(terms...).String()
}

// wants applies the filters that the API server cannot.
func (v *listVerb) wants(run *v1alpha1.CommandRun) bool {
	matches := func(wanted, has string) bool { return wanted == "" || wanted == has }
	return matches(v.pool, string(run.Spec.PoolName)) && matches(v.from.String(), describeWorkload(run.Spec.Workload)) &&
		matches(v.by, run.Annotations[v1alpha1.CreatedByAnnotation]) &&
		(!v.failed || (run.Finished() && run.Verdict().Reason != v1alpha1.ReasonCompleted)) &&
		(!v.since.given || time.Since(run.CreationTimestamp.Time) <= time.Duration(v.since.value+1)*time.Second)
}

func (v *listVerb) printTable(out io.Writer, found []listed) error {
	table, header := printers.GetNewTabWriter(out), "NAME\tAGE\tBY\tWHERE\tVERDICT\tEXIT\tTIME\tCPU\tMEMORY\tCOMMAND"
	if v.options.AllNamespaces {
		header = "NAMESPACE\t" + header
	}
	_, _ = fmt.Fprintln(table, header)
	for _, one := range found {
		_, _ = fmt.Fprintln(table, one.row)
	}
	return table.Flush()
}

func (v *listVerb) row(run *v1alpha1.CommandRun) string {
	var exit, took, cpu, memory string
	if code := run.Status.ExitCode; code != nil {
		exit = strconv.Itoa(int(*code))
	}
	if millis := run.Status.DurationMilliseconds; millis != nil {
		took = formatMillis(*millis)
	}
	if usage := run.Status.Usage; usage != nil {
		cpu, memory = formatMillis(usage.CPUTimeMilliseconds), fmt.Sprintf("%dMi", (usage.PeakMemoryBytes+1<<20-1)>>20)
	}
	cells := []string{
		run.Name, duration.HumanDuration(time.Since(run.CreationTimestamp.Time)), fmt.Sprintf("%.128s", run.Annotations[v1alpha1.CreatedByAnnotation]),
		describePlace(&run.Spec), run.Verdict().Reason, exit, took, cpu, memory, describeCommand(&run.Spec),
	}
	if v.options.AllNamespaces {
		cells = slices.Insert(cells, 0, run.Namespace)
	}
	for index, cell := range cells {
		cells[index] = cmp.Or(printable(cell), unknownCell)
	}
	return strings.Join(cells, "\t")
}

func formatMillis(millis int64) string {
	span := time.Duration(millis) * time.Millisecond
	if span >= 10*time.Second {
		span = span.Round(time.Second)
	}
	return span.String()
}

func describePlace(spec *v1alpha1.CommandRunSpec) string {
	switch {
	case spec.Workload != nil:
		return describeWorkload(spec.Workload)
	case spec.WorkspaceName != "":
		return "workspace/" + string(spec.WorkspaceName)
	case spec.PoolName != "":
		return "pool/" + string(spec.PoolName)
	case spec.PodTemplateName != "":
		return "template/" + string(spec.PodTemplateName)
	default:
		return spec.Image
	}
}

// describeCommand is one line, without a script's comments.
func describeCommand(spec *v1alpha1.CommandRunSpec) string {
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(spec.Script, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	whole := strings.Join(strings.Fields(strings.Join(spec.Command, " ")+strings.Join(lines, "; ")), " ")
	if start := fmt.Sprintf("%.*s", commandColumns, whole); start != whole {
		return start + "..."
	}
	return whole
}
