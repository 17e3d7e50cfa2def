package commandpool

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// refillBatch is how many pods may be starting at once, beyond those that someone waits for.
	refillBatch = 10
	// resync is how soon a pool notices what it does not watch, such as a new key or LimitRange.
	resync = 15 * time.Second
)

// member is one of a pool's pods.
type member struct {
	pod  *corev1.Pod
	view sessions.View
	// used is set from a pod's reservation on, and spent once its run has finished.
	used, spent bool
	// archiving is set while it keeps its finished run's output for the archive.
	archiving bool
	// tainted is set if it may have served someone, whatever its agent says now.
	tainted  bool
	released bool
	// unproven says what an unused pod has yet to prove.
	unproven error
}

type poolFacts struct {
	now time.Time
	// pool is nil when it is gone. planned is nil too when it can have no pods, as obstacle may say.
	pool     *objects.Pool
	planned  *corev1.Pod
	obstacle error
	members  []member
	waiting  int
	state    *poolState
}

type poolStep struct {
	create  int
	release []*corev1.Pod
	// failure says why an unused pod broke, and trouble why one is slow to start.
	failure, trouble string
	// refusal is the kubelet's, of the image.
	refusal      error
	unused, warm int
	// reinstated is set if a pod that was released is wanted again.
	full, proving, reinstated bool
}

func (f poolFacts) decide() poolStep {
	var step poolStep
	var unused, spent []member
	leaving := 0
	for _, one := range f.members {
		switch {
		case one.pod.DeletionTimestamp != nil:
			leaving++
		case one.archiving:
		case one.spent:
			spent = append(spent, one)
		case one.used:
		case one.tainted || one.view.Status.GetRetired() || one.view.Breakage(one.pod) != "":
			step.discard(one)
			leaving++
		case f.planned == nil || runnerpod.Revision(one.pod) != runnerpod.Revision(f.planned):
			step.release = append(step.release, one.pod)
			leaving++
		default:
			unused = append(unused, one)
		}
	}
	if f.planned != nil {
		f.resize(&step, unused, spent, leaving)
	}
	return step
}

func (f poolFacts) resize(step *poolStep, unused, spent []member, leaving int) {
	wanted := max(f.replicas(), f.waiting)
	slices.SortFunc(unused, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.coldness(), b.coldness()), a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time))
	})
	for index, one := range unused {
		step.reinstated = step.reinstated || (one.released && index < wanted)
		switch {
		case index >= wanted:
			step.release = append(step.release, one.pod)
		case runnerpod.ImageRefusal(one.pod) != nil:
			step.refusal = runnerpod.ImageRefusal(one.pod)
		case one.unproven != nil:
			step.proving = true
			if f.now.Sub(one.view.Since) >= agentapi.ProofPatience {
				step.trouble = one.unproven.Error()
			}
		case one.view.Unused():
			step.warm++
		case runnerpod.Trouble(one.pod) != "" || one.view.Warning != "" || one.view.Silence >= sessions.BriefSilence:
			step.trouble = one.view.Waiting(one.pod).Error()
		}
	}
	step.unused = min(len(unused), wanted)
	coming := step.unused + len(f.state.unseen)
	// A slow store must not hold up the pool's other runs.
	counted := slices.DeleteFunc(slices.Clone(f.members), func(one member) bool { return one.archiving })
	room := int(f.pool.Spec.MaxPods) - len(counted) - len(f.state.unseen)
	step.full = room < wanted-coming
	// A pod that only keeps a finished run's output makes way for a run that waits.
	short := min(f.waiting-coming-max(room, 0)-leaving, len(spent))
	slices.SortFunc(spent, func(a, b member) int { return a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time) })
	for _, one := range spent[:max(short, 0)] {
		step.release = append(step.release, one.pod)
	}
	if step.failure == "" && !f.now.Before(f.state.retryAt) {
		step.create = max(0, min(wanted-coming, room, max(refillBatch, f.waiting)-(coming-step.warm)))
	}
}

// discard releases a pod that can never be offered. Its failure counts once.
func (s *poolStep) discard(one member) {
	s.release = append(s.release, one.pod)
	if one.view.Breakage(one.pod) != "" && !one.released && !one.tainted && !one.view.Status.GetRetired() && !one.view.KeyIsLost() {
		s.failure = runnerpod.Describe(one.pod) + " failed: " + one.view.Breakage(one.pod)
	}
}

func (m member) coldness() int {
	if m.view.Unused() && m.unproven == nil {
		return 0
	}
	return 1
}

func (f poolFacts) replicas() int {
	return int(ptr.Deref(f.pool.Spec.Replicas, 0))
}

func (f poolFacts) recheck(step poolStep) time.Duration {
	switch {
	case step.proving:
		return agentapi.ProofPatience
	case f.state.retryAt.After(f.now):
		return f.state.retryAt.Sub(f.now)
	default:
		return resync
	}
}

func (f poolFacts) conditions(step poolStep) []metav1.Condition {
	reason, message := f.readiness(step)
	if reason != v1alpha1.ReasonPodsStarting {
		return conditions.Readiness(reason, message)
	}
	return []metav1.Condition{
		conditions.New(v1alpha1.ConditionReady, false, v1alpha1.ReasonPending, message), conditions.New(v1alpha1.ConditionReconciling, true, reason, message),
	}
}

func (f poolFacts) readiness(step poolStep) (reason, message string) {
	switch problem := cmp.Or(f.obstacle, step.refusal, f.state.failure); {
	case f.planned != nil && step.warm >= max(f.replicas(), f.waiting):
		return v1alpha1.ReasonReady, ""
	case obstacle.IsRefused(problem):
		return v1alpha1.ReasonRefused, problem.Error()
	case problem != nil:
		return v1alpha1.ReasonPending, problem.Error()
	case step.trouble != "":
		return v1alpha1.ReasonPending, step.trouble
	case step.full:
		return v1alpha1.ReasonPending, fmt.Sprintf("the pool has its %d pods: raise spec.maxPods for more", f.pool.Spec.MaxPods)
	default:
		return v1alpha1.ReasonPodsStarting, "pods are starting"
	}
}
