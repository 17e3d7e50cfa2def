package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// namespaceLifetime is how long a pool goes by what it last read of its namespace.
const namespaceLifetime = 2 * poolResync

// planPod returns the pod that an owner should have, without a name, or the obstacle to it.
func (c *core) planPod(ctx context.Context, namespace string, request runnerpod.Request) (_ *corev1.Pod, err error) {
	// A workspace gets its pod in any case once it has files, so that they can be copied out.
	if request.ClaimName == "" {
		if err := c.checkEnforcement(request.Runner.Network); err != nil {
			return nil, err
		}
	}
	if request.Namespace, err = c.readNamespace(ctx, namespace, request); err != nil {
		return nil, err
	}
	if err := c.complete(ctx, &request); err != nil {
		return nil, err
	}
	pod, err := c.Pods.Build(request)
	if err != nil {
		return nil, err
	}
	if pod.Labels[netpolicy.EgressLabel], err = c.egressOf(ctx, pod); err != nil {
		return nil, err
	}
	return pod, nil
}

func (c *core) checkEnforcement(network v1alpha1.Network) error {
	return enforcement.Rule{Finding: c.Enforcement(), Network: network}.Refusal()
}

func (c *core) complete(ctx context.Context, request *runnerpod.Request) error {
	request.ManagerKey = c.Keys.Current()
	if name := request.Runner.PodTemplateName; name != "" {
		// A pool is planned for each of its runs, and corrects itself. Other owners get one chance.
		reader := c.live
		if request.Owner.Role == runnerpod.RolePool {
			reader = c.cached
		}
		template, err := usable[corev1.PodTemplate](ctx, reader, "PodTemplate", types.NamespacedName{Namespace: request.Namespace.Name, Name: string(name)})
		if err != nil {
			return err
		}
		request.Template = &template.Template
	}
	var ranges corev1.LimitRangeList
	err := c.cached.List(ctx, &ranges, client.InNamespace(request.Namespace.Name), client.UnsafeDisableDeepCopy)
	// In a fixed order, or the same inputs could give pods of different revisions.
	slices.SortFunc(ranges.Items, func(a, b corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	request.LimitRanges = ranges.Items
	return err
}

func (c *core) readNamespace(ctx context.Context, name string, request runnerpod.Request) (runnerpod.Namespace, error) {
	wantsCluster := request.Runner.Network == v1alpha1.NetworkCluster
	// By the pool's UID, so that nothing is taken from an earlier namespace of that name.
	remembered, _ := c.namespaces.Get(request.Owner.UID)
	if namespace, known := remembered.(runnerpod.Namespace); known && !wantsCluster {
		return namespace, nil
	}
	var current corev1.Namespace
	if err := c.live.Get(ctx, types.NamespacedName{Name: name}, &current); err != nil {
		return runnerpod.Namespace{}, err
	}
	if wantsCluster && current.Labels[v1alpha1.AllowClusterNetworkLabel] != "true" {
		return runnerpod.Namespace{}, obstacle.Refused(fmt.Sprintf(
			"network Cluster is not allowed in this namespace; an administrator can allow it with: kubectl label namespace %s %s=true",
			name, v1alpha1.AllowClusterNetworkLabel))
	}
	namespace := runnerpod.NamespaceOf(&current)
	if request.Owner.Role == runnerpod.RolePool {
		c.namespaces.Set(request.Owner.UID, namespace, namespaceLifetime)
	}
	return namespace, nil
}

// createPod creates the policies first, so that the pod is never without them.
func (c *core) createPod(ctx context.Context, pod *corev1.Pod) error {
	if err := c.ensurePolicies(ctx, pod.Namespace); err != nil {
		return asObstacle("the pod's NetworkPolicy", err)
	}
	c.keepLimits(ctx, pod)
	return asObstacle("the pod", client.IgnoreAlreadyExists(c.cached.Create(ctx, pod)))
}

// keepLimits raises a pod's requests where admission would otherwise lower its limits to them. A dry run
// shows that, and is repeated for each pod only where it does.
func (c *core) keepLimits(ctx context.Context, pod *corev1.Pod) {
	if c.limitsAreKept.Load() || !runnerpod.HasHeadroom(pod) {
		return
	}
	admitted := pod.DeepCopy()
	// If it fails, so will the real request, which then says why.
	if c.cached.Create(ctx, admitted, client.DryRunAll) == nil {
		lowered := runnerpod.LoweredLimits(pod, admitted)
		runnerpod.RequestLimits(pod, lowered)
		c.limitsAreKept.Store(len(lowered) == 0)
	}
}

// createOwnPod creates the one pod of a run or a workspace, and returns what to wait for.
func (c *core) createOwnPod(ctx context.Context, namespace string, request runnerpod.Request) error {
	pod, err := c.planPod(ctx, namespace, request)
	if err != nil {
		return err
	}
	pod.Name = request.Owner.ChildName()
	if err := c.createPod(ctx, pod); err != nil {
		return err
	}
	return waitingForAgent(pod, dispatch.View{})
}

// asObstacle passes on what admission said, such as a quota, a LimitRange or Pod Security.
func asObstacle(what string, err error) error {
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return obstacle.Refused(fmt.Sprintf("%s was rejected: %v", what, err))
	case apierrors.IsForbidden(err):
		return obstacle.Waiting(fmt.Sprintf("%s cannot be created yet: %v", what, err))
	default:
		return err
	}
}

// waitingForAgent says why a pod has no agent to take work. While all goes well the message stays the
// same, and costs no further write.
func waitingForAgent(pod *corev1.Pod, view dispatch.View) obstacle.Waiting {
	message := "waiting for " + runnerpod.Describe(pod)
	switch trouble := runnerpod.Trouble(pod); {
	case pod.DeletionTimestamp != nil || view.Status.GetRetired():
		message += " to be replaced"
	case trouble != "":
		message += ": " + trouble
	case view.Warning != "":
		message += ": " + view.Warning
	case view.Silence >= briefSilence:
		message += fmt.Sprintf(": its agent does not answer: %v", view.Problem)
	}
	return obstacle.Waiting(message)
}
