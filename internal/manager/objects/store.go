package objects

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// Store reads from the cache, and writes. What it returns is shared and must not be changed.
type Store struct {
	client.Client
	Live client.Reader
}

// Indexes of the cache. Those of runs leave out the finished, but for those that used a pool's pod or await the archive.
const (
	byPod       = "pod"
	byWorkspace = "workspace"
	byOwner     = "owner"
)

// AddIndexes adds what the store's lists need.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	runsBy := func(index string, value func(*Run) (string, bool)) error {
		return indexer.IndexField(ctx, &Run{}, index, func(object client.Object) []string {
			if run, ok := object.(*Run); ok {
				if key, wanted := value(run); wanted && key != "" {
					return []string{key}
				}
			}
			return nil
		})
	}
	return errors.Join(
		runsBy(byPod, func(run *Run) (string, bool) { return run.Status.PodName, !run.Finished() || run.Spec.PoolName != "" }),
		runsBy(byWorkspace, func(run *Run) (string, bool) {
			return string(run.Spec.WorkspaceName), !run.Finished() || run.AwaitsArchive()
		}),
		indexer.IndexField(ctx, &corev1.Pod{}, byOwner, func(object client.Object) []string { return []string{OwnerOf(object).key()} }),
	)
}

// RunsOn returns the unfinished runs that are bound to a pod, and for a pool's pod the finished one too.
func (s Store) RunsOn(ctx context.Context, pod *corev1.Pod) ([]Run, error) {
	var runs RunList
	err := s.List(ctx, &runs, client.InNamespace(pod.Namespace), client.MatchingFields{byPod: pod.Name}, client.UnsafeDisableDeepCopy)
	return runs.Items, err
}

// HasActiveRuns reports whether any run that names the workspace is unfinished, or needs its pod for the archive.
func (s Store) HasActiveRuns(ctx context.Context, workspace *Workspace) (bool, error) {
	var runs RunList
	err := s.List(ctx, &runs, client.InNamespace(workspace.Namespace), client.MatchingFields{byWorkspace: workspace.Name}, client.Limit(1), client.UnsafeDisableDeepCopy)
	return len(runs.Items) > 0, err
}

// PodsOf returns the pods of every owner that has had the name.
func (s Store) PodsOf(ctx context.Context, owner Ref) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.List(ctx, &pods, client.InNamespace(owner.Namespace), client.MatchingFields{byOwner: owner.key()}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// WriteStatus stores a run's status unless the run has changed since it was read, and returns the run as stored.
func (s Store) WriteStatus(ctx context.Context, run *Run, status v1alpha1.CommandRunStatus) (*Run, error) {
	// The API server ignores the spec here, and would only spend time decoding it.
	update := &Run{ObjectMeta: *run.ObjectMeta.DeepCopy(), Status: status}
	return update, s.Status().Update(ctx, update)
}

// Remove deletes an object unless it has changed since it was read.
func (s Store) Remove(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return s.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())})
}

// Pointer is a pointer to an object of the kind T.
type Pointer[T any] interface {
	*T
	client.Object
}

// Get returns nil for an object that the reader does not have. A cache may not have seen it yet.
func Get[T any, P Pointer[T]](ctx context.Context, reader client.Reader, name types.NamespacedName) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, name, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// GetByUID also returns nil for another object of that name.
func GetByUID[T any, P Pointer[T]](ctx context.Context, reader client.Reader, name types.NamespacedName, uid types.UID) (P, error) {
	if object, err := Get[T, P](ctx, reader, name); err != nil || (object != nil && object.GetUID() == uid) {
		return object, err
	}
	return nil, nil
}

// Existing returns nil only for an object that is certainly gone. Whatever cannot be undone rests on
// this and not on the cache, which may be behind.
func Existing[T any, P Pointer[T]](ctx context.Context, store Store, name types.NamespacedName, uid types.UID) (P, error) {
	if object, err := GetByUID[T, P](ctx, store, name, uid); err != nil || object != nil {
		return object, err
	}
	return GetByUID[T, P](ctx, store.Live, name, uid)
}

// IgnoreStale drops the errors of a write that rested on an old version, since the newer one brings an
// event of its own.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Ref names a run, a pool or a workspace.
type Ref struct {
	Role runnerpod.Role
	types.NamespacedName
}

// NewRef returns a reference.
func NewRef[Name ~string](role runnerpod.Role, namespace string, name Name) Ref {
	return Ref{Role: role, Namespace: namespace, Name: string(name)}
}

// OwnerOf names a pod's owner.
func OwnerOf(pod client.Object) Ref {
	owner := runnerpod.OwnerOf(pod)
	return NewRef(owner.Role, pod.GetNamespace(), owner.Name)
}

func (r Ref) key() string {
	return string(r.Role) + "/" + r.Name
}

// Sibling names another object in the namespace of this one.
func Sibling[Name ~string](object client.Object, name Name) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: string(name)}
}
