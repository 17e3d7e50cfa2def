// Package archive copies finished runs' output and artifacts to a store, and deletes them with their runs. It has
// workers of its own, so that no result waits for the store.
package archive

import (
	"errors"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// Settings are the chart's archive values.
type Settings struct {
	// Bucket is nil without an archive.
	Bucket *bucket.Bucket
	// MaxBytes bounds each stream, and a run's artifacts together. NamespaceBytes bounds all of a namespace's.
	MaxBytes, NamespaceBytes int64
	// MoveAfter is how long a status keeps long output.
	MoveAfter time.Duration
}

// BytesPerStream is 0 without an archive.
func (s Settings) BytesPerStream() int64 {
	if s.Bucket == nil {
		return 0
	}
	return s.MaxBytes
}

// Archiver is what the three controllers share.
type Archiver struct {
	Settings
	Store    objects.Store
	Sessions *sessions.Registry
	Agents   sessions.Dialer
	// Held counts each namespace's bytes in the archive.
	Held  *budget.Budget
	Clock clock.PassiveClock
}

// SetupWithManager adds the controllers. Without a bucket, all that is left is to end the waits for an earlier one.
func (a *Archiver) SetupWithManager(mgr manager.Manager) error {
	err := builder.ControllerManagedBy(mgr).Named("archive-upload").
		For(&objects.Run{}, builder.WithPredicates(reconciling.Only(func(run *objects.Run) bool { return run.AwaitsArchive() }))).
		WithOptions(options(6, 2)).
		Complete(uploader{a})
	if a.Bucket == nil {
		return err
	}
	moves := builder.ControllerManagedBy(mgr).Named("archive-move").
		For(&objects.Run{}, builder.WithPredicates(reconciling.Only(func(run *objects.Run) bool { return run.Movable }))).
		WithOptions(options(4, 2))
	return errors.Join(err, moves.Complete(mover{a}), (&sweeper{Archiver: a}).setupWithManager(mgr))
}

// options leave time for the largest upload, and for listing the whole bucket.
func options(workers, share int) controller.Options {
	chosen := reconciling.Options(workers, share)
	chosen.ReconciliationTimeout = 2 * time.Hour
	return chosen
}

func ownerOf(run *objects.Run) bucket.Owner {
	return bucket.Owner{NamespacedName: client.ObjectKeyFromObject(run), UID: run.UID}
}
