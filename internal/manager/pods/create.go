package pods

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// create makes the policies first, so that the pod is never without them. It then makes the pod in the quickest
// shape that admission takes, and returns its name.
func (p *Provisioner) create(ctx context.Context, built *corev1.Pod) (name string, err error) {
	if err := p.Isolation.EnsurePolicies(ctx, built.Namespace); err != nil {
		return "", AsObstacle("the pod's NetworkPolicy", err)
	}
	quick, err := p.hasten(ctx, built)
	if err != nil {
		return "", err
	}
	for _, pod := range []*corev1.Pod{quick, built} {
		if pod == nil || !p.keepResources(ctx, pod) {
			continue
		}
		if err = p.Store.Create(ctx, pod); err == nil {
			log.FromContext(ctx).Info("Pod created", "pod", pod.Name, "initContainers", len(pod.Spec.InitContainers))
		}
		// A LimitRange or a policy may object to helpers that request nothing.
		if err = AsObstacle("the pod", client.IgnoreAlreadyExists(err)); err == nil || !obstacle.IsOrNil(err) {
			return pod.Name, err
		}
	}
	return "", err
}

// hasten returns nil if the pod must start as it was built.
func (p *Provisioner) hasten(ctx context.Context, built *corev1.Pod) (*corev1.Pod, error) {
	var quotas corev1.ResourceQuotaList
	if err := p.Store.List(ctx, &quotas, client.InNamespace(built.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	quick := runnerpod.Hasten(built, quotas.Items)
	if quick != nil && p.Expect != nil && quick.Spec.RestartPolicy == corev1.RestartPolicyNever && !netpolicy.IsClosed(quick) {
		runnerpod.Announce(quick, p.Expect(quick))
	}
	return quick, nil
}

// keepResources raises a pod's requests where admission would otherwise lower its limits to them, and reports
// false if it would charge for the helpers. A dry run shows that, and is repeated for each pod only where it does.
func (p *Provisioner) keepResources(ctx context.Context, pod *corev1.Pod) (suitable bool) {
	if p.resourcesAreKept.Load() {
		return true
	}
	admitted := pod.DeepCopy()
	// If it fails, so will the real request, which then says why.
	if p.Store.Create(ctx, admitted, client.DryRunAll) != nil {
		return true
	}
	if runnerpod.ChargesForHelpers(admitted) {
		return false
	}
	lowered := runnerpod.LoweredLimits(pod, admitted)
	p.resourcesAreKept.Store(len(lowered) == 0 && runnerpod.HasHeadroom(pod) && runnerpod.IsHastened(pod))
	runnerpod.RequestLimits(pod, lowered)
	return true
}

// AsObstacle passes on what admission said, such as a quota, a LimitRange or Pod Security.
func AsObstacle(what string, err error) error {
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return obstacle.Refused(fmt.Sprintf("%s was rejected: %v", what, err))
	case apierrors.IsForbidden(err):
		return obstacle.Waiting(fmt.Sprintf("%s cannot be created yet: %v", what, err))
	default:
		return err
	}
}
