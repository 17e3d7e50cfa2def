package main

import (
	"context"
	"fmt"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

var deadlineScenarios = []scenario{
	{"deadline", 10, inWorkspace(busybox, overshoot("deadline overshoot", "echo ok; sleep 300", time.Second))},
	{"deadline-grace", 10, inWorkspace(busybox,
		overshoot("overshoot of deadline and grace, SIGTERM ignored", `trap "" TERM; echo ok; sleep 300`, 2*time.Second))},
}

// A round starts this many runs, spread over a second so that no two deadlines fall together.
const deadlinesPerRound = 10

// overshoot measures by how much script outlasts due, with a deadline and a grace of a second each.
func overshoot(work, script string, due time.Duration) workspaceMeasure {
	return func(ctx context.Context, w *workspace) ([]comparison, error) {
		spec := w.spec(shell(script))
		spec.TimeoutSeconds, spec.TerminationGracePeriodSeconds = 1, new(int32(1))
		ended := make([]float64, w.samples*deadlinesPerRound)
		delivered := make([]float64, len(ended))
		for round := range w.samples {
			err := concurrently(ctx, deadlinesPerRound, func(ctx context.Context, i int) error {
				time.Sleep(time.Duration(i) * time.Second / deadlinesPerRound)
				start := time.Now()
				ran, err := w.timeOut(ctx, spec, due)
				sample := round*deadlinesPerRound + i
				ended[sample], delivered[sample] = (ran - due).Seconds(), (time.Since(start) - due).Seconds()
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		return []comparison{
			{work, under(0.050, seconds), []series{{"the command's duration", seconds, ended}}},
			{work, reportOnly, []series{{"from create to result", seconds, delivered}}},
		}, nil
	}
}

// timeOut returns how long a command ran before its deadline ended it.
func (w *workspace) timeOut(ctx context.Context, spec v1alpha1.CommandRunSpec, due time.Duration) (time.Duration, error) {
	run, err := w.plain.finish(ctx, spec)
	if err != nil {
		return 0, err
	}
	if err := expectResult(run, v1alpha1.ReasonDeadlineExceeded, echoed); err != nil {
		return 0, err
	}
	ran := run.Status.DurationMilliseconds
	if ran == nil || *ran < due.Milliseconds() {
		return 0, fmt.Errorf("%s does not record a duration of %v or more", run.Name, due)
	}
	return time.Duration(*ran) * time.Millisecond, nil
}
