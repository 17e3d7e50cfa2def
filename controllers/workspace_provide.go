package controllers

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

const errStorageLost = obstacle.Refused("the claim that held its files was deleted: delete the workspace and create it anew")

// providePod takes the next step towards a pod. It always returns an error: what to wait for, if
// nothing failed.
func (r *workspaceReconciler) providePod(ctx context.Context, workspace *v1alpha1.CommandWorkspace, status *v1alpha1.CommandWorkspaceStatus) error {
	if workspace.Labels[restoredLabel] != "" && status.ClaimUID == "" {
		return obstacle.Refused("it was restored from a backup without its status, and cannot tell which claim had its files; " +
			"to start it empty: kubectl label -n " + workspace.Namespace + " cmdws " + workspace.Name + " " + restoredLabel + "-")
	}
	if workspace.Spec.PoolName != "" {
		return r.adoptFromPool(ctx, workspace)
	}
	if workspace.Spec.Storage != nil {
		if err := r.ensureClaim(ctx, workspace, status); err != nil {
			return err
		}
	}
	return r.createOwnPod(ctx, workspace.Namespace, runnerpod.Request{
		Owner: asOwner(runnerpod.RoleWorkspace, workspace), Runner: workspace.Spec.Runner, ClaimName: status.ClaimName,
	})
}

// ensureClaim makes a claim only for a workspace that has never had one.
func (r *workspaceReconciler) ensureClaim(ctx context.Context, workspace *v1alpha1.CommandWorkspace, status *v1alpha1.CommandWorkspaceStatus) error {
	owner := asOwner(runnerpod.RoleWorkspace, workspace)
	claim, err := get[corev1.PersistentVolumeClaim](ctx, r.live, sibling(workspace, owner.ChildName()))
	switch {
	case err != nil:
		return err
	case status.ClaimUID != "" && (claim == nil || claim.UID != status.ClaimUID || claim.DeletionTimestamp != nil):
		return errStorageLost
	case claim == nil:
		if err := r.checkEnforcement(workspace.Spec.Network); err != nil {
			return err
		}
		claim = &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: workspace.Namespace, Name: owner.ChildName(), OwnerReferences: []metav1.OwnerReference{owner.Reference()}},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				StorageClassName: workspace.Spec.Storage.StorageClassName,
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: workspace.Spec.Storage.Size}},
			},
		}
		if err := r.cached.Create(ctx, claim); err != nil {
			return asObstacle("the claim", err)
		}
	}
	if status.ClaimUID == claim.UID {
		return nil
	}
	// The claim is recorded before any pod can write to it, so that its loss cannot go unnoticed.
	status.ClaimName, status.ClaimUID = claim.Name, claim.UID
	return obstacle.Waiting("waiting for the claim " + claim.Name)
}

// adoptFromPool claims a warm pod through its agent, and marks it as the workspace's once the agent has agreed.
func (r *workspaceReconciler) adoptFromPool(ctx context.Context, workspace *v1alpha1.CommandWorkspace) error {
	owner := asOwner(runnerpod.RoleWorkspace, workspace)
	waiting := obstacle.Waiting(fmt.Sprintf("waiting for a pod of the pool %q", workspace.Spec.PoolName))
	pods, err := r.podsOf(ctx, party(runnerpod.RolePool, workspace.Namespace, workspace.Spec.PoolName))
	if err != nil {
		return err
	}
	for index := range pods {
		if pod := &pods[index]; pod.DeletionTimestamp == nil && serves(r.view(pod), workspace) {
			adopted := pod.DeepCopy()
			owner.Assign(adopted)
			return cmp.Or(r.cached.Patch(ctx, adopted, client.MergeFrom(pod)), error(waiting))
		}
	}
	chosen, err := r.takeFromPool(ctx, runnerpod.RoleWorkspace, workspace, workspace.Spec.PoolName)
	if err != nil {
		return err
	}
	r.order(chosen.pod, chosen.view, claimOrder(owner, true))
	return waiting
}
