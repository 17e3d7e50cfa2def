package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// runsPerPage bounds the output that one list request brings into memory.
const runsPerPage = 100

// CacheOptions keep the manager's memory independent of the output that is stored, and of the
// cluster's other pods. No namespaces means all.
func CacheOptions(namespaces []string) (cache.Options, error) {
	isRunner, err := labels.NewRequirement(runnerpod.RoleLabel, selection.Exists, nil)
	if err != nil {
		return cache.Options{}, err
	}
	options := cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		NewInformer:      newInformer,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}: {Label: labels.NewSelector().Add(*isRunner)},
			&v1alpha1.CommandRun{}: {Transform: func(object any) (any, error) {
				if run, ok := object.(*v1alpha1.CommandRun); ok {
					slim(run)
				}
				return object, nil
			}},
		},
	}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options, nil
}

// slim drops what no reconciler needs, which for a finished run is all that can be large.
func slim(run *v1alpha1.CommandRun) {
	run.ManagedFields = nil
	if !run.Finished() {
		return
	}
	run.Annotations = nil
	run.Spec.Command, run.Spec.Script, run.Spec.Stdin, run.Spec.Env = nil, "", "", nil
	run.Status.Processes, run.Status.Waits = nil, nil
	for _, output := range []*v1alpha1.Output{run.Status.Stdout, run.Status.Stderr} {
		if output != nil {
			output.Text, output.Raw = "", nil
		}
	}
}

// newInformer lists runs in pages, slimming each. Where the API server cannot stream the first list, an
// informer would otherwise hold every stored result at once.
func newInformer(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if _, isRun := example.(*v1alpha1.CommandRun); isRun {
		whole := toolscache.ToListerWatcherWithContext(source)
		source = &toolscache.ListWatch{
			WatchFuncWithContext: whole.WatchWithContext,
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				// The limit is ignored for resource version "0".
				options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", runsPerPage
				page, err := whole.ListWithContext(ctx, options)
				if apierrors.IsResourceExpired(err) {
					// Told the cause, the pager would ask once without a limit, and take one page for the whole.
					return nil, errors.New("the list of runs expired between two pages")
				}
				if runs, ok := page.(*v1alpha1.CommandRunList); ok && err == nil {
					for index := range runs.Items {
						slim(&runs.Items[index])
					}
				}
				return page, err
			},
		}
	}
	return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
}

func countStoredRuns(ctx context.Context, informers cache.Informers) error {
	informer, err := informers.GetInformer(ctx, &v1alpha1.CommandRun{})
	if err != nil {
		return err
	}
	count := func(object any, sign float64) {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if run, ok := object.(*v1alpha1.CommandRun); ok {
			metrics.StoredRuns.Add(sign)
			metrics.StoredOutputBytes.Add(sign * float64(keptBytes(run.Status.Stdout)+keptBytes(run.Status.Stderr)))
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { count(added, 1) },
		UpdateFunc: func(before, now any) { count(before, -1); count(now, 1) },
		DeleteFunc: func(deleted any) { count(deleted, -1) },
	})
	return err
}

func keptBytes(output *v1alpha1.Output) int64 {
	if output == nil {
		return 0
	}
	return output.TotalBytes - output.OmittedBytes
}
