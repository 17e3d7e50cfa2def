package controllers

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/objects"
)

// countObjects keeps the budgets and metrics that follow from what exists.
func countObjects(ctx context.Context, informers cache.Informers, budgets budget.Set, archived *budget.Budget) error {
	return errors.Join(
		onChange(ctx, informers, &corev1.Pod{}, func(before, now *corev1.Pod) {
			if before == nil {
				budgets.Pods.Add(now.Namespace, 1)
			} else if now == nil {
				budgets.Pods.Add(before.Namespace, -1)
			}
		}),
		onChange(ctx, informers, &objects.Run{}, func(before, now *objects.Run) {
			countArchive(archived, before, -1)
			countArchive(archived, now, 1)
			switch {
			case before == nil:
				metrics.StoredRuns.Inc()
				budgets.Output.Stored(now.Namespace, int64(now.OutputBytes))
			case now == nil:
				metrics.StoredRuns.Dec()
				budgets.Output.Deleted(before.Namespace, int64(before.OutputBytes))
			case now.OutputBytes != before.OutputBytes:
				budgets.Output.Stored(now.Namespace, int64(now.OutputBytes-before.OutputBytes))
			}
		}),
	)
}

func countArchive(archived *budget.Budget, run *objects.Run, sign int64) {
	if run != nil && run.ArchivedBytes > 0 {
		archived.Add(run.Namespace, sign*run.ArchivedBytes)
	}
	if run != nil && run.AwaitsArchive() {
		metrics.ArchiveWaiting.Add(float64(sign))
	}
}

// onChange gives changed nil for an object that did not exist before, or does not now.
func onChange[T client.Object](ctx context.Context, informers cache.Informers, kind T, changed func(before, now T)) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	typed := func(object any) T {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		value, _ := object.(T)
		return value
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { changed(typed(nil), typed(added)) },
		UpdateFunc: func(before, now any) { changed(typed(before), typed(now)) },
		DeleteFunc: func(deleted any) { changed(typed(deleted), typed(nil)) },
	})
	return err
}
