package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// Indexes of the cache. Those of runs hold only the unfinished, however many results are stored.
const (
	byPod       = "pod"
	byWorkspace = "workspace"
	byOwner     = "owner"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	activeRunsBy := func(index string, value func(*v1alpha1.CommandRun) string) error {
		return indexer.IndexField(ctx, &v1alpha1.CommandRun{}, index, func(object client.Object) []string {
			if run, ok := object.(*v1alpha1.CommandRun); ok && !run.Finished() && value(run) != "" {
				return []string{value(run)}
			}
			return nil
		})
	}
	return errors.Join(
		activeRunsBy(byPod, func(run *v1alpha1.CommandRun) string { return run.Status.PodName }),
		activeRunsBy(byWorkspace, func(run *v1alpha1.CommandRun) string { return string(run.Spec.WorkspaceName) }),
		indexer.IndexField(ctx, &corev1.Pod{}, byOwner, func(object client.Object) []string {
			return []string{ownerKey(ownerParty(object))}
		}),
	)
}

func ownerKey(owner line.Party) string {
	return string(owner.Role) + "/" + owner.Name
}

func (c *core) activeRuns(ctx context.Context, namespace, index, value string) ([]v1alpha1.CommandRun, error) {
	var runs v1alpha1.CommandRunList
	err := c.cached.List(ctx, &runs, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return runs.Items, err
}

// podsOf returns the pods of every owner that has had the name.
func (c *core) podsOf(ctx context.Context, owner line.Party) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.cached.List(ctx, &pods, client.InNamespace(owner.Namespace), client.MatchingFields{byOwner: ownerKey(owner)}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

type pointerTo[T any] interface {
	*T
	client.Object
}

// get returns nil for an object that the reader does not have.
func get[T any, P pointerTo[T]](ctx context.Context, reader client.Reader, name types.NamespacedName) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, name, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// cached returns nil for an object that is gone, or that the cache has not seen yet.
func cached[T any, P pointerTo[T]](ctx context.Context, c *core, name types.NamespacedName) (P, error) {
	return get[T, P](ctx, c.cached, name)
}

// existing returns nil only for an object that is certainly gone. Whatever cannot be undone rests on
// this and not on the cache, which may be behind.
func existing[T any, P pointerTo[T]](ctx context.Context, c *core, name types.NamespacedName, uid types.UID) (P, error) {
	for _, reader := range []client.Reader{c.cached, c.live} {
		if object, err := get[T, P](ctx, reader, name); err != nil || (object != nil && object.GetUID() == uid) {
			return object, err
		}
	}
	return nil, nil
}

// remove deletes an object unless it has changed since it was read.
func (c *core) remove(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return ignoreStale(c.cached.Delete(ctx, object, unchanged))
}

// ignoreStale drops the errors of a write that rested on an old version, since the newer one brings an
// event of its own.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// again is the result of a reconcile that wants another after a while, or none if that is zero.
func again(after time.Duration, err error) (reconcile.Result, error) {
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

func (c *core) link(pod *corev1.Pod) *dispatch.Link {
	return c.fleet.Link(client.ObjectKeyFromObject(pod))
}

// view never shows the agent of an earlier pod with the same name.
func (c *core) view(pod *corev1.Pod) dispatch.View {
	if view := c.link(pod).View(); view.PodUID == pod.UID {
		return view
	}
	return dispatch.View{}
}

func sibling[Name ~string](object client.Object, name Name) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: string(name)}
}

func party[Name ~string](role runnerpod.Role, namespace string, name Name) line.Party {
	return line.Party{Role: role, NamespacedName: types.NamespacedName{Namespace: namespace, Name: string(name)}}
}

func ownerParty(pod client.Object) line.Party {
	owner := runnerpod.OwnerOf(pod)
	return party(owner.Role, pod.GetNamespace(), owner.Name)
}

func asOwner(role runnerpod.Role, object client.Object) runnerpod.Owner {
	return runnerpod.Owner{Role: role, Name: object.GetName(), UID: object.GetUID()}
}

// tenantOf returns the run or workspace that a pod serves. For a pool's pod, only its agent knows.
func tenantOf(pod *corev1.Pod, view dispatch.View) (tenant runnerpod.Owner, claimed bool) {
	if tenant = runnerpod.OwnerOf(pod); tenant.Role != runnerpod.RolePool {
		return tenant, true
	}
	claim := view.Status.GetOwner()
	tenant = runnerpod.Owner{Role: runnerpod.RoleRun, Name: claim.GetName(), UID: types.UID(claim.GetUid())}
	if claim.GetWorkspace() {
		tenant.Role = runnerpod.RoleWorkspace
	}
	return tenant, claim != nil
}

// serves reports whether the agent is the tenant's and takes its work.
func serves(view dispatch.View, tenant client.Object) bool {
	return view.Open() && view.Status.GetOwner().GetUid() == string(tenant.GetUID())
}
