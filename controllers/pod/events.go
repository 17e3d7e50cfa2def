package pod

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/podevents"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// lateStart is the age from which a pod without an agent is worth explaining.
	lateStart = 2 * time.Second
	// stopEventWait is how long after a SIGTERM the kubelet's event about it may come.
	stopEventWait  = 3 * time.Second
	stopEventPause = 200 * time.Millisecond
)

// followKubelet acts on what only a pod's events show, and returns when to look again.
func (r *Reconciler) followKubelet(ctx context.Context, pod *corev1.Pod, view sessions.View) time.Duration {
	link, now := r.Sessions.Link(client.ObjectKeyFromObject(pod)), r.Clock.Now()
	switch late := now.Sub(objects.After(pod.CreationTimestamp.Time, lateStart)); {
	// Its last warning stays, as what it was stuck on.
	case pod.DeletionTimestamp != nil:
		return auditInterval
	// It may have been an earlier agent that got the signal.
	case view.Open() && view.Status.GetTerminations() > 0 && now.Sub(view.Terminated) < stopEventWait:
		// Commands then end by SIGTERM and with their output, instead of dying with the container.
		cause, err := r.Events.Stopping(ctx, pod)
		if logUnread(ctx, err); cause != "" {
			r.Sessions.Send(pod, view, &agentapi.Order{Kind: &agentapi.Order_Retire{Retire: &agentapi.Retire{Disruption: cause}}})
		}
		return stopEventPause
	case view.Connected || runnerpod.HasStarted(pod) || runnerpod.Trouble(pod) != "":
		link.Warn(pod.UID, "")
		return auditInterval
	case late < 0:
		return -late
	default:
		warning, err := r.Events.Warning(ctx, pod)
		if logUnread(ctx, err); err == nil {
			link.Warn(pod.UID, warning)
		}
		return max(time.Second, backoff.Poll.After(late))
	}
}

// logUnread leaves a reconcile to succeed: events only add to what the pod's status says.
func logUnread(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, podevents.ErrResting) {
		log.FromContext(ctx).Error(err, "Cannot read the pod's events")
	}
}
