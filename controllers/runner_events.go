package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/manager/podevents"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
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
func (r *runnerReconciler) followKubelet(ctx context.Context, pod *corev1.Pod) time.Duration {
	view, now := r.view(pod), r.Clock.Now()
	switch late := now.Sub(after(pod.CreationTimestamp.Time, lateStart)); {
	case view.Open() && now.Sub(view.Terminated) < stopEventWait:
		// Commands then end by SIGTERM and with their output, instead of dying with the container.
		cause, err := r.events.Stopping(ctx, pod)
		if logUnread(ctx, err); cause != "" {
			r.order(pod, view, &agentapi.Order{Kind: &agentapi.Order_Retire{Retire: &agentapi.Retire{Disruption: cause}}})
		}
		return stopEventPause
	case view.Connected || runnerpod.HasStarted(pod) || runnerpod.Trouble(pod) != "":
		r.link(pod).Warn(pod.UID, "")
		return auditInterval
	case late < 0:
		return -late
	default:
		warning, err := r.events.Warning(ctx, pod)
		if logUnread(ctx, err); err == nil {
			r.link(pod).Warn(pod.UID, warning)
		}
		return max(time.Second, retryPause(late))
	}
}

// logUnread leaves a reconcile to succeed: events only add to what the pod's status says.
func logUnread(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, podevents.ErrResting) {
		log.FromContext(ctx).Error(err, "Cannot read the pod's events")
	}
}
