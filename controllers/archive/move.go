package archive

import (
	"context"
	"io"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// failurePause spares a failing store, and the API server, an attempt for each of many results every few seconds.
const failurePause = time.Minute

// mover takes the output of older results out of etcd, where it would slow every new run.
type mover struct{ *Archiver }

// Reconcile implements reconcile.Reconciler.
func (m mover) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached, err := objects.Get[objects.Run](ctx, m.Store, request.NamespacedName)
	if cached == nil || !cached.Movable || cached.StatusUnreadable {
		return reconcile.Result{}, err
	}
	if left := objects.After(cached.FinishedAt(), m.MoveAfter).Sub(m.Clock.Now()); left > 0 {
		return reconciling.Requeue(left, nil)
	}
	if m.Bucket.Problem() != "" || !m.Held.HasRoom(cached.Namespace, int64(cached.OutputBytes)) {
		return reconciling.Requeue(failurePause, nil)
	}
	run, err := objects.GetByUID[objects.Run](ctx, m.Store.Live, request.NamespacedName, cached.UID)
	if run == nil {
		return reconcile.Result{}, err
	}
	if err = m.move(ctx, run); obstacle.IsRefused(err) {
		return reconciling.Requeue(failurePause, nil)
	}
	return reconcile.Result{}, err
}

func (m mover) move(ctx context.Context, run *objects.Run) error {
	movable := slices.DeleteFunc(slices.Clone(streamapi.Outputs), func(stream streamapi.Stream) bool { return !statuslog.IsMovable(&run.CommandRun, stream) })
	if len(movable) == 0 {
		return nil
	}
	for _, stream := range movable {
		output := statuslog.Output(&run.CommandRun, stream)
		if output.OmittedBytes > 0 {
			continue
		}
		head, tail, err := statuslog.Split(output)
		if err == nil {
			err = m.putStream(ctx, run, stream, output.TotalBytes, func(to io.Writer) error {
				_, err := to.Write(slices.Concat(head, tail))
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	if err := verdict.MoveOutput(&run.CommandRun, m.Clock.Now()); err != nil {
		return err
	}
	return m.record(ctx, run)
}
