// Package isolation keeps runner pods under the right NetworkPolicies, and commands out of a pod until it
// has proved that they apply.
package isolation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// Guard holds no state.
type Guard struct {
	Store    objects.Store
	Sessions *sessions.Registry
	Network  netpolicy.Config
	// Enforcement says whether the cluster enforces NetworkPolicies.
	Enforcement func() enforcement.Finding
	Clock       clock.PassiveClock
}

func (g *Guard) policiesIn(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
	var policies networkingv1.NetworkPolicyList
	err := g.Store.List(ctx, &policies, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return policies.Items, err
}

// Egress returns the value that a pod's netpolicy.EgressLabel should have, and any refusal beside it.
func (g *Guard) Egress(ctx context.Context, pod *corev1.Pod) (string, error) {
	policies, err := g.policiesIn(ctx, pod.Namespace)
	if err != nil {
		return "", err
	}
	return netpolicy.Egress(pod.Labels, policies)
}

// EnsurePolicies makes or mends our NetworkPolicies in a namespace.
func (g *Guard) EnsurePolicies(ctx context.Context, namespace string) error {
	return netpolicy.Ensure(ctx, g.Store, g.Store, g.Network.Policies(namespace)...)
}

// Refusal says why this cluster cannot keep a network mode, or returns nil.
func (g *Guard) Refusal(network v1alpha1.Network) error {
	return enforcement.Rule{Finding: g.Enforcement(), Network: network}.Refusal()
}

// Rule returns what pods like this one must prove, or why they can get no command.
func (g *Guard) Rule(ctx context.Context, pod *corev1.Pod) (enforcement.Rule, error) {
	policies, err := g.policiesIn(ctx, pod.Namespace)
	if err == nil {
		_, err = netpolicy.Egress(pod.Labels, policies)
	}
	return enforcement.Rule{
		Finding: g.Enforcement(), Network: v1alpha1.Network(pod.Labels[runnerpod.NetworkLabel]), Opened: g.Network.OpeningProbePort(pod, policies) != "",
	}, err
}

// Require returns what keeps a command from a pod whose agent is connected, and asks the agent for any
// proof that is missing.
func (g *Guard) Require(ctx context.Context, pod *corev1.Pod, view sessions.View) error {
	rule, err := g.Rule(ctx, pod)
	if err != nil {
		return err
	}
	if err = rule.Check(pod, view, g.Clock.Now()); !obstacle.IsWaiting(err) {
		return err
	}
	if !view.Isolated && rule.Network != v1alpha1.NetworkCluster {
		g.Sessions.Link(client.ObjectKeyFromObject(pod)).AskForProof(g.Network.ProbeAddresses())
	}
	// A proof that comes at once is not worth a write.
	if g.Clock.Since(view.Since) < agentapi.ProofPatience {
		return view.Waiting(pod)
	}
	return err
}
