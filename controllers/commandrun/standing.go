package commandrun

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/standing"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// runningDelay is how long a run that has started without a write may end before it is written as Running.
// A caller can attach only after that write.
func runningDelay(run *objects.Run) time.Duration {
	switch {
	case run.Spec.Input != "":
		return 0
	case run.Annotations[v1alpha1.AwaitReaderAnnotation] == "true":
		return 10 * time.Millisecond
	default:
		return 150 * time.Millisecond
	}
}

// startedUnwritten returns the record of a run that this manager has started, while the run's status lacks it.
func (r *Reconciler) startedUnwritten(name types.NamespacedName, run *objects.Run) *standing.Started {
	started := r.Standing.Started(name)
	switch {
	case started == nil:
		return nil
	case run == nil || run.UID != started.Run.UID:
		// Its deletion named no pod to look at.
		r.abort(started.Run)
	case standing.MayCover(run):
		return started
	}
	r.Standing.Forget(name)
	return nil
}

// bindUnwritten is bind for a run that another manager may have started under its standing binding. That run
// goes to the same agent or to none, and is called unstarted only on that agent's word.
func (r *Reconciler) bindUnwritten(ctx context.Context, run *objects.Run, state *runState) (_ time.Duration, err error) {
	// The other manager may yet withdraw its binding.
	if state.version != run.ResourceVersion || state.suspect != nil {
		state.version, state.versionSeen = run.ResourceVersion, time.Now()
	}
	if state.suspect, err = r.Standing.Suspect(ctx, run, state.versionSeen); err != nil {
		if r.Clock.Now().After(startDeadline(run)) {
			return 0, r.finish(ctx, run, state, verdict.Lost("the manager cannot tell whether it has started: "+err.Error(), nil))
		}
		return 0, err
	}
	if state.suspect == nil {
		return r.bind(ctx, run, state)
	}
	bound := state.suspect.Bind(run)
	facts, err := r.observe(ctx, bound, state)
	if err != nil {
		return 0, err
	}
	isConnected := facts.Is(state.suspect.ID)
	switch {
	case facts.Report.GetEnding().GetCause() == agentapi.Ending_NEVER_STARTED:
		state.suspect = nil
		return r.bind(ctx, run, state)
	case facts.Report != nil:
		return r.follow(ctx, bound, state, time.Time{})
	case isConnected && facts.Status.GetRetired():
		// Its answer frees the run for the next agent.
		r.abort(bound)
		return facts.pollPause(), nil
	case isConnected:
		return r.bind(ctx, run, state)
	}
	if outcome := facts.decide().outcome; outcome != nil {
		return 0, r.finish(ctx, bound, state, *outcome)
	}
	return facts.pollPause(), nil
}

func (r *Reconciler) abort(run *objects.Run) {
	r.Sessions.Link(objects.Sibling(run, run.Status.PodName)).Send(run.Status.AgentID, sessions.AbortOrder(runRef(run)))
}
