package pod

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// settleRuns deals with the agent's runs that are finished or gone. It reports whether a command still
// runs, and when to look again.
func (r *Reconciler) settleRuns(ctx context.Context, pod types.NamespacedName) (running bool, recheck time.Duration, _ error) {
	link := r.Sessions.Link(pod)
	view, throttled := link.View(), false
	recheck = auditInterval
	for _, held := range link.Held() {
		live := view.Is(held.AgentID) && held.Report.GetEnding() == nil
		running = running || live
		run, err := r.runOf(ctx, pod, held, throttled)
		switch {
		case obstacle.IsThrottled(err):
			throttled, recheck = true, time.Second
		case err != nil:
			return running, 0, err
		case run != nil && !run.Finished():
		case live:
			link.Abort(held)
		default:
			keep := r.retention(run)
			link.Release(held.AgentID, &agentapi.Release{
				Uid: held.Report.GetRun().GetUid(), RetainMillis: keep.Milliseconds(), Shelve: keep == whileItExists && !run.AwaitsArchive(),
				AwaitsArchive: keep > 0 && run.AwaitsArchive(),
			})
		}
	}
	return running, recheck, nil
}

// runOf returns nil for a run that is certainly gone. An agent can invent any number, so the API server is
// asked about each only once, and at its namespace's cost.
func (r *Reconciler) runOf(ctx context.Context, pod types.NamespacedName, held sessions.Held, throttled bool) (*objects.Run, error) {
	if held.Gone {
		return nil, nil
	}
	name, uid := types.NamespacedName{Namespace: pod.Namespace, Name: held.Report.GetRun().GetName()}, types.UID(held.Report.GetRun().GetUid())
	if run, err := objects.GetByUID[objects.Run](ctx, r.Store, name, uid); run != nil || err != nil {
		return run, err
	}
	if throttled || !r.Requests.Spend(pod.Namespace, 1) {
		return nil, budget.ErrRequests
	}
	run, err := objects.GetByUID[objects.Run](ctx, r.Store.Live, name, uid)
	if run == nil && err == nil {
		r.Sessions.Link(pod).MarkGone(uid)
	}
	return run, err
}

const (
	defaultRetention = 5 * time.Minute
	whileItExists    = 100 * 365 * 24 * time.Hour
)

// retention is how long a pod keeps the full output of a run that is finished, or gone if it is nil.
func (r *Reconciler) retention(run *objects.Run) time.Duration {
	if run == nil || !run.Finished() || !r.Spool {
		return 0
	}
	// It may have come from the API server itself.
	summary := *run
	switch summary.Shrink(); {
	case run.AwaitsArchive():
		return whileItExists
	case summary.Archived || !summary.Truncated:
		return 0
	case run.Spec.Output.RetainSeconds != nil:
		return objects.Seconds(*run.Spec.Output.RetainSeconds)
	case run.Spec.WorkspaceName != "":
		return whileItExists
	default:
		return defaultRetention
	}
}
