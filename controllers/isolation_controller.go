package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/netpolicy"
	"github.com/commandrun/commandrun/internal/obstacle"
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

func (c *core) egressOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	var policies networkingv1.NetworkPolicyList
	if err := c.cached.List(ctx, &policies, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	return netpolicy.Egress(pod.Labels, policies.Items)
}

// ensurePolicies makes or mends our NetworkPolicies in a namespace.
func (c *core) ensurePolicies(ctx context.Context, namespace string) error {
	for _, wanted := range c.Network.Policies(namespace) {
		current, err := cached[networkingv1.NetworkPolicy](ctx, c, client.ObjectKeyFromObject(&wanted))
		switch {
		case err != nil:
		case current == nil:
			err = client.IgnoreAlreadyExists(c.cached.Create(ctx, &wanted))
		case !equality.Semantic.DeepEqual(current.Spec, wanted.Spec):
			mended := current.DeepCopy()
			mended.Spec = wanted.Spec
			err = c.cached.Update(ctx, mended)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
