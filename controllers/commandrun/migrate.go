package commandrun

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
)

// migrator gives the results of earlier releases a status.verdict, so that selectors find them. It has one
// worker of its own, so that many of them delay no run.
type migrator struct{ store objects.Store }

func lacksVerdict(run *objects.Run) bool {
	return run.Finished() && run.Status.Verdict == "" && !run.StatusUnreadable
}

func (m migrator) setupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("migrate").
		For(&objects.Run{}, builder.WithPredicates(reconciling.Only(lacksVerdict))).
		WithOptions(reconciling.Options(1, 1)).
		Complete(m)
}

// Reconcile implements reconcile.Reconciler.
func (m migrator) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	run, err := objects.Get[objects.Run](ctx, m.store, request.NamespacedName)
	if run == nil || !lacksVerdict(run) {
		return reconcile.Result{}, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"verdict":%q}}`, run.ResourceVersion, run.Reason())
	return reconcile.Result{}, objects.IgnoreStale(m.store.Status().Patch(ctx, run.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}
