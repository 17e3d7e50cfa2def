package archive

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
)

const (
	sweepInterval = time.Hour
	// checkInterval is how often the store is asked whether it answers.
	checkInterval = 10 * time.Second
)

// The name of any other request is a location.
var sweepRequest = reconcile.Request{}

// sweeper removes the objects of deleted runs. Starting from the bucket too, it needs no finalizer and misses
// nothing that happened while no manager ran.
type sweeper struct {
	*Archiver
	locations reconciling.Trigger
	// swept is when the last sweep ended. Only the sweep's own request touches it.
	swept time.Time
}

func (s *sweeper) setupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("archive-sweep").
		Watches(&objects.Run{}, handler.Funcs{DeleteFunc: func(_ context.Context, deleted event.DeleteEvent, _ reconciling.Queue) {
			// One that is marked neither way can have objects only if an upload was not recorded. A sweep finds those.
			if run, ok := deleted.Object.(*objects.Run); ok && (run.Location != "" || run.AwaitsArchive()) {
				s.noteDeleted(run)
			}
		}}).
		WatchesRawSource(source.Func(func(ctx context.Context, queue reconciling.Queue) error {
			queue.Add(sweepRequest)
			return s.locations.Start(ctx, queue)
		})).
		WithOptions(options(4, 2)).
		Complete(s)
}

// noteDeleted leaves alone a location that came with a restored status: it may be a living run's in another cluster.
func (s *sweeper) noteDeleted(run *objects.Run) {
	location := cmp.Or(run.Location, s.Bucket.LocationOf(ownerOf(run)))
	if owner, _ := bucket.OwnerOf(location); owner.UID == run.UID {
		s.locations.Enqueue(types.NamespacedName{Namespace: run.Namespace, Name: location})
	}
}

// Reconcile implements reconcile.Reconciler.
func (s *sweeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if request == sweepRequest {
		return reconciling.Requeue(checkInterval, s.sweep(ctx))
	}
	if s.Bucket.Problem() != "" {
		return reconciling.Requeue(checkInterval, nil)
	}
	owner, _ := bucket.OwnerOf(request.Name)
	run, err := objects.Get[objects.Run](ctx, s.Store.Live, owner.NamespacedName)
	if err != nil || (run != nil && owns(run, owner, request.Name)) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, s.Bucket.Remove(ctx, request.Name)
}

// owns is also true of a run that was restored with its status, and so has a new UID.
func owns(run *objects.Run, owner bucket.Owner, location string) bool {
	return run.UID == owner.UID || run.Location == location || (run.Status.Archive != nil && run.Status.Archive.Location == location)
}

func (s *sweeper) sweep(ctx context.Context) error {
	if s.Clock.Since(s.swept) < sweepInterval {
		return s.Bucket.Check(ctx)
	}
	err := s.Bucket.EachLocation(ctx, func(location string) {
		owner, valid := bucket.OwnerOf(location)
		// The cache refuses a namespace that this manager does not serve.
		if run, err := objects.Get[objects.Run](ctx, s.Store, owner.NamespacedName); valid && err == nil && (run == nil || !owns(run, owner, location)) {
			s.locations.Enqueue(types.NamespacedName{Namespace: owner.Namespace, Name: location})
		}
	})
	if err == nil {
		s.swept = s.Clock.Now()
	}
	return err
}
