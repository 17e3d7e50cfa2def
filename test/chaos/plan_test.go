//go:build chaos

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// place is where a run runs: in a new pod, on the pool, or in the workspace of that name.
type place string

const (
	newPod  place = "new-pod"
	thePool place = "pool"
)

var workspaces = []place{"workspace-a", "workspace-b", "workspace-c"}

func (p place) isWorkspace() bool { return p != newPod && p != thePool }

// behaviour is what a command does once it has signed the ledger, with its run's name as $0.
type behaviour struct {
	script                string
	timeout, startTimeout int32
	// verdict is the one it must get unless a fault harms its own pod.
	verdict string
}

// forever leaves its session too, and both of its shells show the run's name to ps.
const forever = `loop='while :; do sleep 1; done'; setsid sh -c "$loop" "$0" & eval "$loop"`

var (
	quick   = behaviour{script: "true", verdict: v1alpha1.ReasonCompleted}
	slow    = behaviour{script: "sleep 2", verdict: v1alpha1.ReasonCompleted}
	failing = behaviour{script: "exit 3", verdict: v1alpha1.ReasonNonZeroExit}
	overdue = behaviour{script: forever, timeout: 5, verdict: v1alpha1.ReasonDeadlineExceeded}
	// impatient races its start timeout, so it may also end as StartFailed.
	impatient = behaviour{script: "true", startTimeout: 1, verdict: v1alpha1.ReasonCompleted}
	// patient ends when expectUndisturbed lets it.
	patient = behaviour{script: `until [ -e ` + kit.SharedDir + `/"$0" ]; do sleep 1; done`, timeout: 900, verdict: v1alpha1.ReasonCompleted}
	// hostage has no verdict of its own: only a fault ends it.
	hostage = behaviour{script: forever, timeout: 3600}

	mix = []behaviour{quick, quick, quick, quick, quick, slow, slow, failing, overdue, impatient}
)

type plannedRun struct {
	behaviour
	place place
	delay time.Duration
}

// round is one fault and the runs that flow around it. Delays count from its start.
type round struct {
	fault  fault
	delay  time.Duration
	victim victim
	runs   []plannedRun
}

// victim is what a fault strikes, if it needs a place or a workspace.
type victim struct {
	place, workspace place
}

// plan decides everything that is random, so that a seed gives the same plan whatever the timing.
func plan(random *rand.Rand, faultCount, runCount int) []round {
	var order []int
	for len(order) < faultCount {
		order = append(order, random.Perm(len(faults))...)
	}
	var total, elapsed time.Duration
	for _, kind := range order[:faultCount] {
		total += faults[kind].lasts
	}
	rounds, planned := make([]round, faultCount), 0
	for index := range rounds {
		fault, workspace := faults[order[index]], pick(random, workspaces...)
		elapsed += fault.lasts
		share := int(int64(runCount)*elapsed.Milliseconds()/total.Milliseconds()) - planned
		planned += share
		rounds[index] = round{
			fault: fault, delay: within(random, time.Second), runs: planRuns(random, share, fault.lasts),
			victim: victim{place: pick(random, newPod, thePool, workspace), workspace: workspace},
		}
	}
	return rounds
}

// planRuns mostly uses workspaces, since pods cost the node far more, but opens with a pod of each kind.
func planRuns(random *rand.Rand, count int, span time.Duration) []plannedRun {
	const runsPerPod = 50
	runs := make([]plannedRun, count)
	for index := range runs {
		run := plannedRun{behaviour: pick(random, mix...), place: pick(random, workspaces...), delay: within(random, span)}
		if ownPods := []place{newPod, thePool}; index%runsPerPod < len(ownPods) {
			run.place = ownPods[index%runsPerPod]
			if index < runsPerPod {
				run.delay = within(random, time.Second)
			}
		}
		runs[index] = run
	}
	return runs
}

func pick[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

func within(random *rand.Rand, span time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(span)))
}

const runPrefix = "chaos-run-"

// runName has a fixed width, so that no name is part of another.
func runName(number int) string {
	return fmt.Sprintf("%s%07d", runPrefix, number)
}
