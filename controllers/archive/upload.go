package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	errSwitchedOff   = obstacle.Refused("the archive has been switched off")
	errNamespaceFull = obstacle.Refused("this namespace has as much in the archive as archive.namespaceLimit allows: delete finished runs")
	errTooLarge      = obstacle.Refused("a run's artifacts may hold only archive.maxBytes together")
)

// uploader takes what only a finished run's pod has.
type uploader struct{ *Archiver }

// Reconcile implements reconcile.Reconciler.
func (u uploader) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached, err := objects.Get[objects.Run](ctx, u.Store, request.NamespacedName)
	if cached == nil || !cached.AwaitsArchive() {
		return reconcile.Result{}, err
	}
	// The sweeper finds out when the store is back, so that a thousand waiting runs need not each.
	if u.Bucket != nil && u.Bucket.Problem() != "" && verdict.KnowsStoreFails(&cached.CommandRun) {
		return reconciling.Requeue(checkInterval, nil)
	}
	run, err := objects.GetByUID[objects.Run](ctx, u.Store.Live, request.NamespacedName, cached.UID)
	if run == nil || !run.AwaitsArchive() || run.StatusUnreadable {
		return reconcile.Result{}, err
	}
	next := run.DeepCopy()
	cause, err := u.upload(ctx, next)
	if errors.Is(err, bucket.ErrFailed) && !verdict.KnowsStoreFails(&run.CommandRun) {
		verdict.NoteStoreFailure(&run.CommandRun, u.Clock.Now())
		_, noteErr := u.Store.WriteStatus(ctx, run, run.Status)
		err = errors.Join(err, objects.IgnoreStale(noteErr))
	}
	if err != nil {
		return reconcile.Result{}, errors.Join(err, u.removeIfDeleted(ctx, ownerOf(run)))
	}
	verdict.EndArchiving(&next.CommandRun, cause, u.Clock.Now())
	return reconcile.Result{}, u.record(ctx, next)
}

// upload notes in the run what it has stored. cause says why output is missing, unless that is for its size.
func (u uploader) upload(ctx context.Context, run *objects.Run) (cause string, _ error) {
	pod := podReader{Archiver: u.Archiver, run: run}
	for _, stream := range streamapi.Outputs {
		output := statuslog.Output(&run.CommandRun, stream)
		if output.OmittedBytes == 0 {
			continue
		}
		size := min(output.TotalBytes, u.MaxBytes)
		if err := u.putStream(ctx, run, stream, size, func(to io.Writer) error { return pod.copyStream(ctx, to, stream, size) }); obstacle.IsRefused(err) {
			cause = cmp.Or(cause, err.Error())
		} else if err != nil {
			return "", err
		}
	}
	left := u.MaxBytes
	for index, artifact := range slices.Clone(run.Status.Artifacts) {
		if artifact.Problem != "" {
			continue
		}
		var err error = errTooLarge
		if artifact.Bytes <= left {
			key := func(location string) string { return bucket.ArtifactKey(location, index) }
			_, err = u.put(ctx, run, key, artifact.Bytes, func(to io.Writer) error { return pod.copyArtifact(ctx, to, index, artifact.Bytes) })
		}
		switch {
		case obstacle.IsRefused(err):
			run.Status.Artifacts[index] = v1alpha1.Artifact{Path: artifact.Path, Problem: err.Error()}
		case err != nil:
			return "", err
		default:
			left -= artifact.Bytes
		}
	}
	return cause, nil
}

func (a *Archiver) putStream(ctx context.Context, run *objects.Run, stream streamapi.Stream, size int64, fill func(io.Writer) error) error {
	stored, err := a.put(ctx, run, func(location string) string { return bucket.StreamKey(location, stream) }, size, fill)
	switch {
	case err != nil:
	case stream == streamapi.Stderr:
		run.Status.Archive.StderrBytes = stored
	default:
		run.Status.Archive.StdoutBytes = stored
	}
	return err
}

// put leaves an object that exists as it is. Objects appear whole, so it is that of an earlier attempt.
func (a *Archiver) put(ctx context.Context, run *objects.Run, key func(location string) string, size int64, fill func(io.Writer) error) (int64, error) {
	if a.Bucket == nil {
		return 0, errSwitchedOff
	}
	archive := cmp.Or(run.Status.Archive, &v1alpha1.Archive{Location: a.Bucket.LocationOf(ownerOf(run))})
	stored, err := a.Bucket.Size(ctx, key(archive.Location))
	if errors.Is(err, bucket.ErrMissing) {
		if !a.Held.HasRoom(run.Namespace, size) {
			return 0, errNamespaceFull
		}
		stored, err = a.Bucket.Put(ctx, key(archive.Location), fill)
	}
	if err == nil {
		run.Status.Archive = archive
	}
	return stored, err
}

// record writes a status. After a conflict, the newer version brings another attempt, which finds the objects.
func (a *Archiver) record(ctx context.Context, run *objects.Run) error {
	if _, err := a.Store.WriteStatus(ctx, run, run.Status); err != nil {
		return errors.Join(objects.IgnoreStale(err), a.removeIfDeleted(ctx, ownerOf(run)))
	}
	return nil
}

// removeIfDeleted is for a run that may have been deleted during its upload, and swept before that ended.
func (a *Archiver) removeIfDeleted(ctx context.Context, owner bucket.Owner) error {
	run, err := objects.GetByUID[objects.Run](ctx, a.Store.Live, owner.NamespacedName, owner.UID)
	if run != nil || err != nil || a.Bucket == nil {
		return err
	}
	if err := a.Bucket.Remove(ctx, a.Bucket.LocationOf(owner)); err != nil {
		return fmt.Errorf("the next sweep will remove the deleted run's objects: %w", err)
	}
	return nil
}
