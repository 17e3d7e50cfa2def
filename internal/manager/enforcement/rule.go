// Package enforcement finds out whether the cluster enforces NetworkPolicies, and decides what a pod must
// prove before it gets a command.
//
// The cluster's state comes from pods of the manager's own. What one namespace's pods say must not open
// or stop the runs of another.
package enforcement

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// State is what the test pods found.
type State string

// The states. They are the reasons of the condition that `doctor` reads.
const (
	// Untested means that no pod is known to reach the probe port, so failing to reach it proves nothing.
	Untested State = v1alpha1.ReasonUntested
	// Inconclusive means that the port is up, but that no test pod can be closed off from it.
	Inconclusive State = "Inconclusive"
	Enforced     State = "Enforced"
	NotEnforced  State = "NotEnforced"
)

// Finding is the state with its cause.
type Finding struct {
	State  State
	Detail string
}

// patience is how long a network plugin gets to isolate a new pod where it is not known to do so at all.
const patience = 10 * time.Second

// Rule is what the pods of one kind must prove.
type Rule struct {
	Finding
	Network v1alpha1.Network
	// Opened is set when the namespace's own policies may let the pods reach the probe port.
	Opened bool
}

// Refusal says why such a pod can never get a command here, or returns nil.
func (r Rule) Refusal() error {
	if r.Network == v1alpha1.NetworkNone && r.State == NotEnforced {
		return obstacle.Refused("network None cannot be kept, because this cluster does not enforce NetworkPolicies: " +
			"install a network plugin that does, or use network Public, which then isolates nothing")
	}
	return nil
}

// Check returns what keeps a pod whose agent is connected from getting a command, or nil.
func (r Rule) Check(pod *corev1.Pod, view sessions.View, now time.Time) error {
	switch r.Network {
	case v1alpha1.NetworkCluster:
		return r.checkCluster(pod, view, now)
	case v1alpha1.NetworkNone:
		return r.checkNone(pod, view)
	default:
		return r.checkPublic(pod, view, now)
	}
}

// checkCluster lets the network plugin learn of a new pod first. Until it has, a server whose policy admits the
// pod's labels refuses it, and a migration would fail. Nothing can prove that, since no policy of ours applies.
func (r Rule) checkCluster(pod *corev1.Pod, view sessions.View, now time.Time) error {
	const learningTime = time.Second
	started := runnerpod.RunningSince(pod)
	if r.State == NotEnforced || (!started.IsZero() && now.Sub(started) > patience) || (!view.Addressed.IsZero() && now.Sub(view.Addressed) >= learningTime) {
		return nil
	}
	return view.Waiting(pod)
}

func (r Rule) checkNone(pod *corev1.Pod, view sessions.View) error {
	switch canProve := view.Can(agentapi.Capability_PROVE_ISOLATION); {
	case r.State == NotEnforced:
		return r.Refusal()
	case r.State == Untested:
		return obstacle.Waiting("waiting to learn whether this cluster can keep network None: " + r.Detail)
	// An agent that cannot prove it is from before an upgrade, so its policy has long been applied.
	case view.Isolated || (!canProve && r.State == Enforced):
		return nil
	case !canProve:
		return view.Require(agentapi.Capability_PROVE_ISOLATION, "prove that network None is kept")
	default:
		return unproven(pod, r.Network)
	}
}

func (r Rule) checkPublic(pod *corev1.Pod, view sessions.View, now time.Time) error {
	if view.Isolated || r.Opened || r.State == NotEnforced || !view.Can(agentapi.Capability_PROVE_ISOLATION) {
		return nil
	}
	if started := runnerpod.RunningSince(pod); r.State != Enforced && !started.IsZero() && now.Sub(started) > patience {
		return nil
	}
	return unproven(pod, v1alpha1.NetworkPublic)
}

func unproven(pod *corev1.Pod, network v1alpha1.Network) error {
	return obstacle.Waiting(fmt.Sprintf("waiting for the network plugin on the node %s to enforce network %s: %s can still reach what its NetworkPolicy denies",
		pod.Spec.NodeName, network, runnerpod.Describe(pod)))
}
