package commandworkspace

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

const errStorageLost = obstacle.Refused("the claim that held its files was deleted: delete the workspace and create it anew")

// providePod takes the next step towards a pod. It always returns an error: what to wait for, if
// nothing failed.
func (r *Reconciler) providePod(ctx context.Context, workspace *objects.Workspace, status *v1alpha1.CommandWorkspaceStatus) error {
	if workspace.Labels[objects.RestoredLabel] != "" && status.ClaimUID == "" {
		return obstacle.Refused("it was restored from a backup without its status, and cannot tell which claim had its files; " +
			"to start it empty: kubectl label -n " + workspace.Namespace + " cmdws " + workspace.Name + " " + objects.RestoredLabel + "-")
	}
	if workspace.Spec.CloneFrom != "" && status.Clone == nil {
		return r.pinSource(ctx, workspace, status)
	}
	if spec := &workspace.Spec; spec.PodTemplateName != "" || spec.Workload != nil || spec.PoolName != "" {
		if err := objects.AwaitRelease(workspace, objects.ReleasePause, r.Clock.Now()); err != nil {
			return err
		}
	}
	if workspace.Spec.PoolName != "" {
		return r.adoptFromPool(ctx, workspace)
	}
	if workspace.Spec.Storage != nil {
		if err := r.ensureClaim(ctx, workspace, status); err != nil {
			return err
		}
	}
	return r.Pods.CreateOwn(ctx, workspace, podRequest(workspace, status))
}

func podRequest(workspace *objects.Workspace, status *v1alpha1.CommandWorkspaceStatus) runnerpod.Request {
	request := runnerpod.Request{
		Owner: runnerpod.AsOwner(runnerpod.RoleWorkspace, workspace), Runner: workspace.Spec.Runner, Workload: workspace.Spec.Workload,
		KeepPaths: runnerpod.KeepPathsOf(&workspace.Spec), ClaimName: status.ClaimName,
	}
	if storage := workspace.Spec.Storage; storage != nil {
		request.ClaimBytes = storage.Size.Value()
	}
	return request
}

// ensureClaim makes a claim only for a workspace that has never had one.
func (r *Reconciler) ensureClaim(ctx context.Context, workspace *objects.Workspace, status *v1alpha1.CommandWorkspaceStatus) error {
	owner := runnerpod.AsOwner(runnerpod.RoleWorkspace, workspace)
	if !r.Requests.Spend(workspace.Namespace, 1) {
		return budget.ErrRequests
	}
	claim, err := objects.Get[corev1.PersistentVolumeClaim](ctx, r.Store.Live, objects.Sibling(workspace, owner.ChildName()))
	switch {
	case err != nil:
		return err
	case status.ClaimUID != "" && (claim == nil || claim.UID != status.ClaimUID || claim.DeletionTimestamp != nil):
		return errStorageLost
	case claim == nil:
		if err := r.Isolation.Refusal(workspace.Spec.Network); err != nil {
			return err
		}
		claim = &corev1.PersistentVolumeClaim{
			Namespace: workspace.Namespace, Name: owner.ChildName(), OwnerReferences: []metav1.OwnerReference{owner.Reference()},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				StorageClassName: workspace.Spec.Storage.StorageClassName,
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: workspace.Spec.Storage.Size}},
			},
		}
		if err := r.Store.Create(ctx, claim); err != nil {
			return pods.AsObstacle("the claim", err)
		}
	}
	if status.ClaimUID == claim.UID {
		return nil
	}
	// The claim is recorded before any pod can write to it, so that its loss cannot go unnoticed.
	status.ClaimName, status.ClaimUID = claim.Name, claim.UID
	return obstacle.Waiting("waiting for the claim " + claim.Name)
}

// adoptFromPool takes a warm pod through its agent, and marks it as the workspace's once the agent has agreed.
func (r *Reconciler) adoptFromPool(ctx context.Context, workspace *objects.Workspace) error {
	owner := runnerpod.AsOwner(runnerpod.RoleWorkspace, workspace)
	waiting := obstacle.Waiting(fmt.Sprintf("waiting for a pod of the pool %q", workspace.Spec.PoolName))
	members, err := r.Store.PodsOf(ctx, objects.NewRef(runnerpod.RolePool, workspace.Namespace, workspace.Spec.PoolName))
	if err != nil {
		return err
	}
	for index := range members {
		pod := &members[index]
		if view := r.Sessions.View(pod); pod.DeletionTimestamp == nil && view.Serves(workspace.UID) && r.Placer.IsUnusedBesides(ctx, pod, view, workspace) {
			adopted := pod.DeepCopy()
			owner.Mark(adopted)
			return cmp.Or(r.Store.Patch(ctx, adopted, client.MergeFrom(pod)), error(waiting))
		}
	}
	chosen, err := r.Placer.TakeFromPool(ctx, runnerpod.RoleWorkspace, workspace, workspace.Spec.PoolName)
	if err != nil {
		return err
	}
	r.Sessions.Send(chosen.Pod, chosen.View, sessions.AssignOrder(&workspace.CommandWorkspace, true))
	return waiting
}
