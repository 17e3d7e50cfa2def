package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// isolationReconciler keeps each runner pod under the right NetworkPolicies as those of its namespace
// change, ours included.
type isolationReconciler struct {
	*core
}

func setUpIsolation(mgr manager.Manager, shared *core) error {
	return builder.ControllerManagedBy(mgr).Named("isolation").
		For(&corev1.Pod{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&networkingv1.NetworkPolicy{}, wakeNamespace(shared, &corev1.PodList{})).
		WithOptions(controllerOptions(4)).
		Complete(&isolationReconciler{shared})
}

func (r *isolationReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, err := cached[corev1.Pod](ctx, r.core, request.NamespacedName)
	if pod == nil {
		return again(0, err)
	}
	egress, err := r.egressOf(ctx, pod)
	if !obstacle.IsOrNil(err) {
		return again(0, err)
	}
	if pod.Labels[netpolicy.EgressLabel] != egress {
		relabelled := pod.DeepCopy()
		relabelled.Labels[netpolicy.EgressLabel] = egress
		if err := r.cached.Patch(ctx, relabelled, client.MergeFrom(pod)); err != nil {
			return again(0, ignoreStale(err))
		}
	}
	if err = r.ensurePolicies(ctx, pod.Namespace); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return again(0, nil)
	}
	return again(0, ignoreStale(err))
}

func (c *core) policiesIn(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
	var policies networkingv1.NetworkPolicyList
	err := c.cached.List(ctx, &policies, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return policies.Items, err
}

func (c *core) egressOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	policies, err := c.policiesIn(ctx, pod.Namespace)
	if err != nil {
		return "", err
	}
	return netpolicy.Egress(pod.Labels, policies)
}

// ensurePolicies makes or mends our NetworkPolicies in a namespace.
func (c *core) ensurePolicies(ctx context.Context, namespace string) error {
	return netpolicy.Ensure(ctx, c.cached, c.cached, c.Network.Policies(namespace)...)
}

// isolationRule returns what pods like this one must prove, or why they can get no command.
func (c *core) isolationRule(ctx context.Context, pod *corev1.Pod) (enforcement.Rule, error) {
	policies, err := c.policiesIn(ctx, pod.Namespace)
	if err == nil {
		_, err = netpolicy.Egress(pod.Labels, policies)
	}
	return enforcement.Rule{
		Finding: c.Enforcement(), Network: v1alpha1.Network(pod.Labels[runnerpod.NetworkLabel]), Opened: c.Network.OpeningProbePort(pod, policies) != "",
	}, err
}

// requireIsolation returns what keeps a command from a pod whose agent is connected, and asks the agent
// for any proof that is missing.
func (c *core) requireIsolation(rule enforcement.Rule, pod *corev1.Pod, view dispatch.View) error {
	err := rule.Check(pod, view, c.Clock.Now())
	if !obstacle.IsWaiting(err) {
		return err
	}
	if !view.Isolated {
		c.link(pod).AskForProof(c.Network.ProbeAddresses())
	}
	// A proof that comes at once is not worth a write.
	if c.Clock.Since(view.Since) < agentapi.ProofPatience {
		return waitingForAgent(pod, view)
	}
	return err
}

func (c *core) requireOwnIsolation(ctx context.Context, pod *corev1.Pod, view dispatch.View) error {
	rule, err := c.isolationRule(ctx, pod)
	if err != nil {
		return err
	}
	return c.requireIsolation(rule, pod, view)
}
