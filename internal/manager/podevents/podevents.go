// Package podevents reads what the kubelet says about a pod only in events: why it does not start, and
// that it is being stopped without being deleted.
package podevents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	// The API server scans all of a namespace's events for each request. After one, that namespace
	// rests for this many times as long as the request took.
	restFactor      = 10
	requestTimeout  = 5 * time.Second
	maxEvents       = 50
	maxMessageBytes = 512
)

// ErrResting means that the namespace's events were read too recently.
var ErrResting = errors.New("the namespace's events were read a moment ago")

// Reader reads events on demand, so that the manager holds none.
type Reader struct {
	live    client.Reader
	resting *cache.Expiring
}

// NewReader returns a reader. live must not be a cache.
func NewReader(live client.Reader) *Reader {
	return &Reader{live: live, resting: cache.NewExpiring()}
}

// Warning returns the latest warning about a pod, or about its claims while it has no node.
func (r *Reader) Warning(ctx context.Context, pod *corev1.Pod) (string, error) {
	subjects := []client.MatchingFields{about(pod)}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && pod.Spec.NodeName == "" {
			subjects = append(subjects, client.MatchingFields{"involvedObject.kind": "PersistentVolumeClaim", "involvedObject.name": claim.ClaimName})
		}
	}
	events, err := r.list(ctx, pod.Namespace, subjects...)
	return describeLatest(events, func(event *corev1.Event) bool { return event.Type == corev1.EventTypeWarning }), err
}

// Stopping says why the kubelet is stopping the agent's container, or returns nothing. An eviction by the
// kubelet, or a node's shutdown, shows in the pod's status only when its containers have ended.
func (r *Reader) Stopping(ctx context.Context, pod *corev1.Pod) (string, error) {
	events, err := r.list(ctx, pod.Namespace, about(pod))
	// Times have whole seconds, so the event that ended the last container can seem as new as this one.
	earlier := cmp.Or(runnerpod.LastDeath(pod), &runnerpod.Death{}).At
	killing := describeLatest(events, func(event *corev1.Event) bool {
		return event.Reason == "Killing" && event.InvolvedObject.FieldPath == "spec.containers{"+runnerpod.ContainerName(pod)+"}" &&
			!timeOf(event).Before(runnerpod.RunningSince(pod)) && timeOf(event).After(earlier)
	})
	cause := describeLatest(events, func(event *corev1.Event) bool { return event.Reason == "Evicted" || event.Reason == "Preempting" })
	if killing == "" || runnerpod.RunningSince(pod).IsZero() {
		return cause, err
	}
	return cmp.Or(cause, "the kubelet is stopping its container, as it does when the node shuts down"), err
}

func about(pod *corev1.Pod) client.MatchingFields {
	return client.MatchingFields{"involvedObject.uid": string(pod.UID)}
}

func (r *Reader) list(ctx context.Context, namespace string, subjects ...client.MatchingFields) (all []corev1.Event, err error) {
	if _, resting := r.resting.Get(namespace); resting {
		return nil, ErrResting
	}
	r.resting.Set(namespace, struct{}{}, requestTimeout)
	defer func(began time.Time) { r.resting.Set(namespace, struct{}{}, restFactor*time.Since(began)) }(time.Now())
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, subject := range subjects {
		var events corev1.EventList
		if err := r.live.List(ctx, &events, client.InNamespace(namespace), subject, client.Limit(maxEvents)); err != nil {
			return nil, err
		}
		all = append(all, events.Items...)
	}
	return all, nil
}

func describeLatest(events []corev1.Event, matches func(*corev1.Event) bool) string {
	events = slices.DeleteFunc(slices.Clone(events), func(event corev1.Event) bool { return !matches(&event) })
	if len(events) == 0 {
		return ""
	}
	latest := slices.MaxFunc(events, func(a, b corev1.Event) int { return timeOf(&a).Compare(timeOf(&b)) })
	return capture.Clip(latest.Reason+": "+latest.Message, maxMessageBytes)
}

func timeOf(event *corev1.Event) time.Time {
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}
