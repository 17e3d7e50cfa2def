package placement

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

const errOutdated = obstacle.Waiting("waiting for a new pod, because its template changed while the first one started")

func (p *Placer) placeInOwnPod(ctx context.Context, run *objects.Run) (Place, error) {
	request := runnerpod.Request{
		Owner: runnerpod.AsOwner(runnerpod.RoleRun, run), Runner: run.Spec.Runner, Workload: run.Spec.Workload,
		RunGraceSeconds: ptr.Deref(run.Spec.TerminationGracePeriodSeconds, 0),
	}
	pod, err := objects.Get[corev1.Pod](ctx, p.Store, objects.Sibling(run, request.Owner.ChildName()))
	switch {
	case err != nil:
		return Place{}, err
	case pod == nil:
		return Place{}, p.Pods.CreateOwn(ctx, run, request)
	case !p.Releases.Since(pod).IsZero():
		return Place{}, errOutdated
	}
	place, problem := p.examine(ctx, run, pod)
	if obstacle.IsWaiting(problem) && (pod.DeletionTimestamp != nil || runnerpod.Trouble(pod) == "") {
		return place, problem
	}
	// Before the run starts, fails or waits for long on this pod's account: the template may have been applied just after it.
	if outdated, err := p.Pods.IsOutdated(ctx, run, request, pod); err != nil {
		return Place{}, err
	} else if outdated {
		p.Releases.Set(objects.OwnerOf(pod), p.Clock.Now(), pod)
		return Place{}, errOutdated
	}
	return place, problem
}

func (p *Placer) examine(ctx context.Context, run *objects.Run, pod *corev1.Pod) (Place, error) {
	switch view := p.Sessions.View(pod); {
	case pod.DeletionTimestamp != nil:
		return Place{}, view.Waiting(pod)
	case view.UnusedBesides(run.UID):
		return Place{pod, view}, p.Isolation.Require(ctx, pod, view)
	case runnerpod.ImageRefusal(pod) != nil:
		return Place{}, runnerpod.ImageRefusal(pod)
	case runnerpod.Failure(pod) != "":
		return Place{}, obstacle.Refused(runnerpod.Describe(pod) + " failed: " + runnerpod.Failure(pod))
	case view.KeyIsLost():
		return Place{}, obstacle.Refused(view.Problem.Error())
	default:
		return Place{}, view.Waiting(pod)
	}
}
