//go:build chaos

package chaos_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// deadlineSlack allows for the grace period, and for a node that is short of CPU.
const deadlineSlack = 3 * time.Second

// breaches are what must hold for no run.
var breaches = []struct {
	what  string
	holds func(entry) bool
}{
	{"ran more than once", func(e entry) bool { return e.executions > 1 }},
	{"ran although it is StartFailed", func(e entry) bool { return e.outcome() == v1alpha1.ReasonStartFailed && e.executions > 0 }},
	{"has a result that changed", func(e entry) bool { return e.changed }},
	{"has a result but never ran", func(e entry) bool { return e.endedAsPlanned() && e.executions == 0 }},
	{"has the wrong output", func(e entry) bool {
		return e.endedAsPlanned() && ptr.Deref(e.result.Status.Stdout, v1alpha1.Output{}).Text != e.name+"\n"
	}},
	{"has a verdict that no fault explains", func(e entry) bool { return !e.endedAsPlanned() && !e.excused() }},
	{"outlived its deadline", func(e entry) bool {
		return e.endedAsPlanned() && time.Duration(ptr.Deref(e.result.Status.DurationMilliseconds, 0))*time.Millisecond >
			time.Duration(e.result.Spec.TimeoutSeconds)*time.Second+deadlineSlack
	}},
}

func (e entry) outcome() string {
	switch {
	case e.result != nil:
		return e.result.Verdict().Reason
	case e.deleted:
		return "(deleted)"
	default:
		return "(unfinished)"
	}
}

func (e entry) endedAsPlanned() bool {
	return e.outcome() == e.verdict
}

// excused knows nothing of faults of the manager and the control plane, which must lose no result.
func (e entry) excused() bool {
	switch e.outcome() {
	case v1alpha1.ReasonStartFailed:
		return e.harmed || e.startTimeout > 0
	case v1alpha1.ReasonLost, v1alpha1.ReasonCanceled:
		return e.harmed
	default:
		return e.deleted && e.result == nil
	}
}

func (e entry) String() string {
	state := "never seen"
	if e.latest != nil {
		state = fmt.Sprintf("%s after %d ms: %s", e.latest.Verdict().Reason, ptr.Deref(e.latest.Status.DurationMilliseconds, 0), e.latest.Verdict().Message)
	}
	return fmt.Sprintf("%s (%s, created at %s, fault %q; %s)", e.name, e.place, e.created.Format(time.TimeOnly), e.fault, state)
}

func violations(entries []entry) (found []string) {
	for _, e := range entries {
		for _, breach := range breaches {
			if breach.holds(e) {
				found = append(found, e.String()+" "+breach.what)
			}
		}
	}
	return found
}

// tally counts the runs by fault and by verdict.
func tally(entries []entry) string {
	const all = "all"
	byFault, executions := map[string]map[string]int{all: {}}, 0
	for _, e := range entries {
		if byFault[e.fault] == nil {
			byFault[e.fault] = map[string]int{}
		}
		byFault[e.fault][e.outcome()]++
		byFault[all][e.outcome()]++
		executions += e.executions
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d runs, %d executions, %d faults\n", len(entries), executions, *faultCount)
	table, verdicts := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), slices.Sorted(maps.Keys(byFault[all]))
	fmt.Fprintln(table, "fault\t"+strings.Join(verdicts, "\t"))
	for _, fault := range slices.Sorted(maps.Keys(byFault)) {
		row := fault
		for _, verdict := range verdicts {
			row += fmt.Sprintf("\t%d", byFault[fault][verdict])
		}
		fmt.Fprintln(table, row)
	}
	// A strings.Builder does not fail.
	_ = table.Flush()
	return text.String()
}
