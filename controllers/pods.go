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
	"github.com/commandrun/commandrun/internal/dispatch"
	"github.com/commandrun/commandrun/internal/netpolicy"
	"github.com/commandrun/commandrun/internal/obstacle"
	"github.com/commandrun/commandrun/internal/runnerpod"
)

// planPod returns the pod that an owner should have, without a name, or the obstacle to it.
func (c *core) planPod(ctx context.Context, request runnerpod.Request) (*corev1.Pod, error) {
	if err := c.checkNetworkMode(ctx, request.Namespace, request.Runner.Network); err != nil {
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

func (c *core) complete(ctx context.Context, request *runnerpod.Request) error {
	request.ManagerKey = c.Keys.Current()
	if name := request.Runner.PodTemplateName; name != "" {
		// A pool is planned for each of its runs, and corrects itself. Other owners get one chance.
		reader := c.live
		if request.Owner.Role == runnerpod.RolePool {
			reader = c.cached
		}
		template, err := usable[corev1.PodTemplate](ctx, reader, "PodTemplate", types.NamespacedName{Namespace: request.Namespace, Name: string(name)})
		if err != nil {
			return err
		}
		request.Template = &template.Template
	}
	var ranges corev1.LimitRangeList
	err := c.cached.List(ctx, &ranges, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy)
	// In a fixed order, or the same inputs could give pods of different revisions.
	slices.SortFunc(ranges.Items, func(a, b corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	request.LimitRanges = ranges.Items
	return err
}

func (c *core) checkNetworkMode(ctx context.Context, namespace string, network v1alpha1.Network) error {
	if network != v1alpha1.NetworkCluster {
		return nil
	}
	var current corev1.Namespace
	if err := c.live.Get(ctx, types.NamespacedName{Name: namespace}, &current); err != nil {
		return err
	}
	if current.Labels[v1alpha1.AllowClusterNetworkLabel] != "true" {
		return obstacle.Refused(fmt.Sprintf("network Cluster is not allowed in this namespace; an administrator can allow it with: kubectl label namespace %s %s=true",
			namespace, v1alpha1.AllowClusterNetworkLabel))
	}
	return nil
}

// createPod creates the policies first, so that the pod is never without them.
func (c *core) createPod(ctx context.Context, pod *corev1.Pod) error {
	if err := c.ensurePolicies(ctx, pod.Namespace); err != nil {
		return asObstacle("the pod's NetworkPolicy", err)
	}
	return asObstacle("the pod", client.IgnoreAlreadyExists(c.cached.Create(ctx, pod)))
}

// createOwnPod creates the one pod of a run or a workspace, and returns what to wait for.
func (c *core) createOwnPod(ctx context.Context, request runnerpod.Request) error {
	pod, err := c.planPod(ctx, request)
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
	case view.Silence >= briefSilence:
		message += fmt.Sprintf(": its agent does not answer: %v", view.Problem)
	}
	return obstacle.Waiting(message)
}
