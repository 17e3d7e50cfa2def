package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// openArchived tells a caller nothing about the store but that it fails.
func (b backend) openArchived(ctx context.Context, run *objects.Run, key string, offset int64) (io.ReadCloser, error) {
	if b.Archive == nil {
		return nil, newFailure(http.StatusGone, run.Name, "it is in an archive that has been switched off: an administrator can set the chart's archive.url again")
	}
	content, err := b.Archive.Open(ctx, key, offset)
	switch {
	case errors.Is(err, bucket.ErrMissing):
		return nil, newFailure(http.StatusGone, run.Name, fmt.Sprintf("the archive lacks the object %s: it was deleted there, or archive.url has changed", key))
	case errors.Is(err, bucket.ErrFailed):
		log.FromContext(b.serving).Error(err, "Cannot read from the archive")
		// The store's own client has tried again already.
		return nil, newFailure(http.StatusFailedDependency, run.Name, bucket.ErrFailed.Error()+": try again later")
	}
	return content, err
}

// awaitArchive is for a pod that no longer has a run, most likely because the archive has just taken it.
func (b backend) awaitArchive(ctx context.Context, run *objects.Run) {
	for since := time.Now(); time.Since(since) < agentPatience; {
		cached, err := b.findRun(ctx, client.ObjectKeyFromObject(run), run.UID)
		if err != nil || (cached.Finished() && (!cached.AwaitsArchive() || verdict.KnowsStoreFails(&cached.CommandRun))) || retries.Sleep(ctx, since) != nil {
			return
		}
	}
}

// isShelved reports whether a finished run's workspace was told to keep its output.
func isShelved(run *objects.Run) bool {
	return run.Spec.WorkspaceName != "" && run.Spec.Output.RetainSeconds == nil && meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived) == nil
}

// askLaterPod asks the pod that has the storage of a run's workspace now, and resumes the workspace for that.
func (b backend) askLaterPod(ctx context.Context, run *objects.Run, what question) (*http.Response, error) {
	key := objects.Sibling(run, run.Spec.WorkspaceName)
	workspace, err := find[objects.Workspace](ctx, b, key, run.Status.WorkspaceUID)
	if err != nil {
		return nil, err
	}
	if workspace.Spec.Storage == nil || v1alpha1.IsStalled(workspace.Readiness().Reason) {
		return nil, newFailure(http.StatusGone, run.Name, "the workspace has lost the pod that kept the output")
	}
	agent, err := b.awaitWorkspace(ctx, key)
	if err != nil {
		return nil, err
	}
	what.path = streamapi.AgentRunPath(run.UID, what.path)
	return what.ask(ctx, agent, run.Name)
}
