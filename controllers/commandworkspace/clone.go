package commandworkspace

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// pinSource records which workspace a clone is made of, and the spec that follows from it. It always returns an
// error: what to wait for, if nothing failed.
func (r *Reconciler) pinSource(ctx context.Context, clone *objects.Workspace, status *v1alpha1.CommandWorkspaceStatus) error {
	if !r.Requests.Spend(clone.Namespace, 1) {
		return budget.ErrRequests
	}
	// The cache may still have an earlier workspace of that name.
	source, err := objects.Get[objects.Workspace](ctx, r.Store.Live, objects.Sibling(clone, clone.Spec.CloneFrom))
	switch {
	case err != nil:
		return err
	case source == nil || source.DeletionTimestamp != nil:
		return obstacle.Waiting(fmt.Sprintf("waiting for its source %q, which does not exist", clone.Spec.CloneFrom))
	case source.UID == clone.UID:
		return obstacle.Refused("cloneFrom names the workspace itself")
	case source.Unreadable != nil || (source.Spec.CloneFrom != "" && source.Status.Clone == nil):
		return obstacle.Waiting(fmt.Sprintf("waiting for its source %q to be ready", source.Name))
	}
	spec, err := complete(*clone.Spec.DeepCopy(), &source.Spec)
	if err != nil {
		return err
	}
	status.Clone = &v1alpha1.Clone{SourceUID: source.UID, Spec: spec}
	return obstacle.Waiting("waiting for its pod")
}

// complete fills in what a clone's spec leaves open. The clone keeps all that the source does.
func complete(spec v1alpha1.CommandWorkspaceSpec, source *v1alpha1.CommandWorkspaceSpec) (v1alpha1.CommandWorkspaceSpec, error) {
	if spec.PoolName == "" {
		if spec.PodTemplateName == "" && spec.Workload == nil {
			if spec.PodTemplateName, spec.Workload = source.PodTemplateName, source.Workload; spec.Image == "" {
				spec.Image, spec.PoolName = source.Image, source.PoolName
			}
		}
		spec.RunAs, spec.Network = cmp.Or(spec.RunAs, source.RunAs), cmp.Or(spec.Network, source.Network)
		spec.Resources, spec.Storage = cmp.Or(spec.Resources, source.Resources), cmp.Or(spec.Storage, source.Storage)
	}
	if spec.WorkingDir = cmp.Or(spec.WorkingDir, source.WorkingDir); len(spec.Env) == 0 {
		spec.Env = source.Env
	}
	spec.KeepPaths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.KeepPaths, runnerpod.KeepPathsOf(source)))))
	isFurther := func(kept string) bool { return !podlayout.IsWithin(path.Clean(kept), podlayout.WorkspaceDir) }
	switch {
	case len(spec.KeepPaths) > maxCloneKeepPaths:
		return spec, obstacle.Refused(fmt.Sprintf("with those of its source it would have more than %d keepPaths", maxCloneKeepPaths))
	case spec.PoolName != "" && (spec.RunAs != "" || spec.Network != "" || spec.Resources != nil || spec.Storage != nil ||
		slices.ContainsFunc(runnerpod.KeepPathsOf(&spec), isFurther)):
		return spec, obstacle.Refused(fmt.Sprintf("it would take a warm pod of the pool %q, which can have no other runAs, network, resources, "+
			"storage or kept directories: give the clone an image or a podTemplateName", spec.PoolName))
	}
	return spec, nil
}

// maxCloneKeepPaths keeps the spec of a clone of a clone of a clone from growing without end.
const maxCloneKeepPaths = 32

// awaitsCopy reports whether the workspace is a clone that does not have its source's files yet.
func (f workspaceFacts) awaitsCopy() bool {
	clone := f.workspace.Status.Clone
	return clone != nil && !clone.Copied && clone.Failure == ""
}

// decideOnCopy reports whether the copy is whole. The status says so in the write that records the pod, since
// runs go to a recorded pod, and since another pod would not have the files.
func (f workspaceFacts) decideOnCopy(step *workspaceStep) (whole bool) {
	clone := f.workspace.Status.Clone.DeepCopy()
	switch problem := f.copy.Obstacle; {
	case problem == nil:
		clone.Copied, clone.Notices, clone.MaskedSecrets = true, f.copy.Notices, f.copy.MaskedSecrets
	case obstacle.IsRefused(problem):
		clone.Failure = conditions.OneLine(fmt.Sprintf("its source %q could not be copied: %v", f.workspace.Spec.CloneFrom, problem), 1536)
		step.reason, step.message = v1alpha1.ReasonRefused, clone.Failure
	default:
		step.message, step.isCopying = problem.Error(), true
	}
	step.status.Clone = clone
	return clone.Copied
}
