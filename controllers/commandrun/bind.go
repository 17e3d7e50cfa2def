package commandrun

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/verdict"
)

// bind finds the run an agent, sees to it that this is stored, and only then hands the command over.
func (r *Reconciler) bind(ctx context.Context, run *objects.Run, state *runState) (time.Duration, error) {
	now := r.Clock.Now()
	pause := backoff.Poll.After(now.Sub(run.CreationTimestamp.Time))
	if outcome, ended := r.endBeforeBinding(run, state, now); ended {
		r.Placer.Leave(objects.NewRef(runnerpod.RoleRun, run.Namespace, run.Name))
		// Large runs that were created together would otherwise all be written at once.
		if !stopRequested(run) && run.Weight() > 1 && !r.Requests.Spend(run.Namespace, run.Weight()) {
			return pause, nil
		}
		return r.finishUnstarted(ctx, run, state, outcome)
	}
	next := *run
	input, place, err := r.prepare(ctx, &next, state)
	switch {
	case obstacle.IsRefused(err):
		return r.finishUnstarted(ctx, run, state, verdict.NeverStarted(err.Error()))
	case obstacle.IsWaiting(err):
		if !obstacle.IsThrottled(err) || state.waitingFor == "" {
			state.waitingFor = err.Error()
		}
		return min(pause, startDeadline(run).Sub(now)), r.notePending(ctx, run, &next, state)
	case err != nil:
		// Whatever keeps failing, the user should see it. It is returned below in any case.
		state.waitingFor = "retrying after an error: " + err.Error()
		_ = r.notePending(ctx, run, &next, state)
		return 0, err
	case state.suspect != nil && !place.View.Is(state.suspect.ID):
		return pause, nil
	}
	next.Status.PodName, next.Status.PodUID, next.Status.AgentID = place.Pod.Name, place.Pod.UID, place.View.Status.GetAgentId()
	// The next reconcile makes up for a hand-over that had to wait. A write's own event brings it.
	var recheck time.Duration
	if run.Spec.WorkspaceName != "" && !state.triedWrite && r.Standing.Claim(&next) {
		recheck = max(runningDelay(run), time.Nanosecond)
	} else if err := r.write(ctx, run, state, verdict.Active(&next.CommandRun, v1alpha1.ReasonRunning, "", now)); err != nil {
		return 0, objects.IgnoreStale(err)
	}
	_, err = r.handOver(ctx, &next, state, input, place.View)
	log.FromContext(ctx).Info("Run bound", "pod", place.Pod.Name)
	return recheck, err
}

// finishUnstarted first has an agent that may have the run confirm that it does not.
func (r *Reconciler) finishUnstarted(ctx context.Context, run *objects.Run, state *runState, outcome verdict.Verdict) (time.Duration, error) {
	if state.suspect != nil {
		r.abort(state.suspect.Bind(run))
		return time.Second, nil
	}
	return 0, r.finish(ctx, run, state, outcome)
}

func (r *Reconciler) endBeforeBinding(run *objects.Run, state *runState, now time.Time) (outcome verdict.Verdict, ended bool) {
	switch {
	case run.Labels[objects.RestoredLabel] != "":
		return verdict.Lost("the run was restored from a backup without its status", nil), true
	case stopRequested(run):
		return verdict.CanceledBeforeStart(), true
	case run.Unreadable != nil:
		return verdict.NeverStarted(run.Unreadable.Error()), true
	case run.Spec.Input != "" && !r.Spool:
		return verdict.NeverStarted("spec.input needs the streams API, which is switched off: use spec.stdin, or upgrade the chart with streams.enabled=true"), true
	case len(run.Spec.Artifacts) > 0 && r.ArchiveBytes == 0:
		return verdict.NeverStarted("spec.artifacts needs an archive, and this installation has none: " +
			"an administrator can set the chart's archive.url; or run in a workspace, and copy the files from there"), true
	case !now.Before(startDeadline(run)):
		return verdict.StartTimedOut(&run.CommandRun, state.waitingFor), true
	default:
		return outcome, false
	}
}

// prepare gathers all that the hand-over needs. A run whose variables cannot be had takes no pod and holds
// up no one, but one that only waits for a pod does not read them again and again.
func (r *Reconciler) prepare(ctx context.Context, run *objects.Run, state *runState) (input *resolvedInput, place placement.Place, err error) {
	resolve := func() {
		if input, err = r.resolveInput(ctx, run, state); err != nil {
			r.Placer.Leave(objects.NewRef(runnerpod.RoleRun, run.Namespace, run.Name))
		}
	}
	if run.Sources > 0 && !state.envChecked {
		resolve()
	}
	if err == nil {
		place, err = r.Placer.PlaceRun(ctx, run)
	}
	if err == nil && input == nil {
		resolve()
	}
	return input, place, err
}

// notePending writes what a run waits for, if that is new and its namespace can afford it.
func (r *Reconciler) notePending(ctx context.Context, stored, next *objects.Run, state *runState) error {
	status := verdict.Active(&next.CommandRun, v1alpha1.ReasonPending, state.waitingFor, r.Clock.Now())
	// Pending would free a run that may have started.
	if state.suspect != nil || equality.Semantic.DeepEqual(status, stored.Status) {
		return nil
	}
	// A small run's first message is free, so that it can say that the budget is used up.
	isFree := len(stored.Status.Conditions) == 0 && stored.Weight() == 1
	// A large one's costs more than its weight: it is only a message, and every watcher has to read it.
	if !isFree && !r.Requests.Spend(stored.Namespace, stored.Weight()*stored.Weight()) {
		return nil
	}
	return objects.IgnoreStale(r.write(ctx, stored, state, status))
}
