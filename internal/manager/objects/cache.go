package objects

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

const (
	// RestoredLabel is on objects that Velero has restored, without their status.
	RestoredLabel = "velero.io/restore-name"
	// MaxValueBytes is the longest of a workspace's own annotations that the cache keeps, and maxOtherBytes
	// the longest of any other. Of a longer one it keeps the end.
	MaxValueBytes, maxOtherBytes = 8 << 10, 256
	// pageSize bounds what one list request brings into memory.
	pageSize = 25
)

// CacheOptions keep the manager's memory independent of the size of objects, and of the cluster's other
// pods. No namespaces means all.
func CacheOptions(config *rest.Config, namespaces []string) (cache.Options, error) {
	isRunner, err := labels.NewRequirement(runnerpod.RoleLabel, selection.Exists, nil)
	if err != nil {
		return cache.Options{}, err
	}
	watching, err := watchClient(config)
	if err != nil {
		return cache.Options{}, err
	}
	options := cache.Options{
		HTTPClient: watching,
		DefaultTransform: func(object any) (any, error) {
			if typed, ok := object.(runtime.Object); ok {
				shrink(typed)
			}
			return object, nil
		},
		NewInformer: newInformer,
		ByObject:    map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: labels.NewSelector().Add(*isRunner)}},
	}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options, nil
}

// shrink leaves objects that may be patched, and never updated: an update would store what is left.
func shrink(object runtime.Object) {
	switch typed := object.(type) {
	case *Run:
		typed.Shrink()
	case *Workspace:
		shrinkMetadata(&typed.ObjectMeta, v1alpha1.ResumeAnnotation, v1alpha1.MaskedSecretsAnnotation)
	case *corev1.Pod:
		runnerpod.Shrink(typed)
	case metav1.ObjectMetaAccessor:
		if metadata, ok := typed.GetObjectMeta().(*metav1.ObjectMeta); ok {
			shrinkMetadata(metadata)
		}
	}
}

func shrinkMetadata(metadata *metav1.ObjectMeta, annotations ...string) {
	only := func(all map[string]string, keys ...string) (kept map[string]string) {
		for key, value := range all {
			if slices.Contains(keys, key) || slices.Contains(releaseMarks, key) || key == v1alpha1.ReleaseAnnotation {
				if kept == nil {
					kept = map[string]string{}
				}
				kept[key] = strings.Clone(keptOf(key, value))
			}
		}
		return kept
	}
	metadata.Labels, metadata.Annotations = only(metadata.Labels, RestoredLabel, v1alpha1.UsableLabel), only(metadata.Annotations, annotations...)
	metadata.ManagedFields, metadata.Finalizers, metadata.OwnerReferences = nil, nil, nil
}

func keptOf(key, value string) string {
	if key == v1alpha1.MaskedSecretsAnnotation || key == v1alpha1.ResumeAnnotation {
		return value[max(0, len(value)-MaxValueBytes):]
	}
	return value[max(0, len(value)-maxOtherBytes):]
}

// newInformer lists in pages, shrinking each. Where the API server cannot stream the first list, an
// informer would otherwise hold every whole object at once.
func newInformer(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if own, isOwn := example.(ownKind); isOwn {
		whole := toolscache.ToListerWatcherWithContext(source)
		source = &toolscache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return watchQuickly(ctx, whole, options, own)
			},
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return listPage(ctx, whole, options)
			},
		}
	}
	return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
}

func listPage(ctx context.Context, source toolscache.ListerWithContext, options metav1.ListOptions) (runtime.Object, error) {
	// The limit is ignored for resource version "0".
	options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", pageSize
	page, err := source.ListWithContext(ctx, options)
	if apierrors.IsResourceExpired(err) {
		// Told the cause, the pager would ask once without a limit, and take one page for the whole.
		return nil, errors.New("the list expired between two pages")
	} else if err != nil {
		return nil, err
	}
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		shrink(item)
		return nil
	})
}
