// Package network keeps each runner pod under the right NetworkPolicies as those of its namespace change,
// ours included.
package network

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

	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
)

// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch

// Reconciler reconciles runner pods.
type Reconciler struct {
	Store     objects.Store
	Isolation *isolation.Guard
}

// SetupWithManager adds the controller.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("network").
		For(&corev1.Pod{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&networkingv1.NetworkPolicy{}, reconciling.AllInNamespace(r.Store, &corev1.PodList{})).
		WithOptions(reconciling.Options(4, 2)).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, err := objects.Get[corev1.Pod](ctx, r.Store, request.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, err
	}
	egress, err := r.Isolation.Egress(ctx, pod)
	if !obstacle.IsOrNil(err) {
		return reconcile.Result{}, err
	}
	if pod.Labels[netpolicy.EgressLabel] != egress {
		relabelled := pod.DeepCopy()
		relabelled.Labels[netpolicy.EgressLabel] = egress
		if err := r.Store.Patch(ctx, relabelled, client.MergeFrom(pod)); err != nil {
			return reconcile.Result{}, objects.IgnoreStale(err)
		}
	}
	if err = r.Isolation.EnsurePolicies(ctx, pod.Namespace); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, objects.IgnoreStale(err)
}
