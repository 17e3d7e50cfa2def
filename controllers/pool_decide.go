package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// refillBatch is how many pods may be starting at once, beyond those that someone waits for.
	refillBatch  = 10
	poolStarting = "pods are starting"
)

// member is one of a pool's pods.
type member struct {
	runner
	// used is set from a pod's reservation on, and spent once its run has finished.
	used, spent bool
	// unproven says what an unused pod has yet to prove.
	unproven error
}

type poolFacts struct {
	now time.Time
	// pool is nil when it is gone. planned is nil too when it can have no pods, as obstacle may say.
	pool     *v1alpha1.CommandPool
	planned  *corev1.Pod
	obstacle error
	members  []member
	waiting  int
	memory   *poolMemory
}

type poolStep struct {
	create int
	// retire are asked to refuse further claims; remove certainly serve no one.
	retire, remove []member
	// failure says why an unused pod broke, and trouble why one is slow to start.
	failure, trouble string
	unused, warm     int
	full, proving    bool
}

func (f poolFacts) decide() poolStep {
	var step poolStep
	var unused, spent []member
	leaving := 0
	for _, one := range f.members {
		switch {
		case one.pod.DeletionTimestamp != nil:
			leaving++
		case one.spent:
			spent = append(spent, one)
		case one.used:
		case one.view.Status.GetRetired() || one.breakage() != "":
			step.discard(one, f.memory.used[one.pod.Name])
			leaving++
		case f.planned == nil || runnerpod.Revision(one.pod) != runnerpod.Revision(f.planned):
			step.dismiss(one, false)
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
		switch {
		case index >= wanted:
			step.dismiss(one, true)
		case one.unproven != nil:
			step.proving = true
			if f.now.Sub(one.view.Since) >= agentapi.ProofPatience {
				step.trouble = one.unproven.Error()
			}
		case one.view.Unused():
			step.warm++
		case runnerpod.Trouble(one.pod) != "" || one.view.Warning != "" || one.view.Silence >= briefSilence:
			step.trouble = waitingForAgent(one.pod, one.view).Error()
		}
	}
	step.unused = min(len(unused), wanted)
	coming := step.unused + len(f.memory.unseen)
	room := int(f.pool.Spec.MaxPods) - len(f.members) - len(f.memory.unseen)
	step.full = room < wanted-coming
	// A pod that only keeps a finished run's output makes way for a run that waits.
	short := min(f.waiting-coming-max(room, 0)-leaving, len(spent))
	slices.SortFunc(spent, func(a, b member) int { return a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time) })
	step.remove = append(step.remove, spent[:max(short, 0)]...)
	if step.failure == "" && !f.now.Before(f.memory.retryAt) {
		step.create = max(0, min(wanted-coming, room, max(refillBatch, f.waiting)-(coming-step.warm)))
	}
}

// dismiss gets rid of an unused pod without a race. One that has an agent, or is on offer and about to
// have one, may be claimed at any moment, by another leader too, so the agent must agree first.
func (s *poolStep) dismiss(one member, onOffer bool) {
	_, reachable := runnerpod.EndpointOf(one.pod)
	starting := one.view.Problem != nil && !runnerpod.HasStarted(one.pod)
	if !reachable || (starting && (!onOffer || runnerpod.Trouble(one.pod) != "")) {
		s.remove = append(s.remove, one)
	} else {
		s.retire = append(s.retire, one)
	}
}

func (s *poolStep) discard(one member, hasServed bool) {
	s.remove = append(s.remove, one)
	if !one.view.Status.GetRetired() && !hasServed && !keyIsLost(one.view) {
		s.failure = runnerpod.Describe(one.pod) + " failed: " + one.breakage()
	}
}

// breakage says why a pod can never be offered, or returns nothing.
func (m member) breakage() string {
	switch {
	case m.view.Connected && !m.view.Status.GetFresh():
		return "its container has restarted"
	case m.view.Silence >= longSilence || keyIsLost(m.view):
		return cmp.Or(runnerpod.Trouble(m.pod), fmt.Sprintf("its agent does not answer: %v", m.view.Problem))
	default:
		return runnerpod.Failure(m.pod)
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

func (f poolFacts) readiness(step poolStep) (reason, message string) {
	switch problem := cmp.Or(f.obstacle, f.memory.failure); {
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
		return v1alpha1.ReasonPending, poolStarting
	}
}
