package placement

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/placement/line"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

func (p *Placer) placeInWorkspace(ctx context.Context, run *objects.Run) (Place, error) {
	place, err := p.workspacePlace(ctx, run)
	host, _ := run.Host()
	seat := p.lines.Take(host, runnerpod.RoleRun, run, func(seats line.Seats, _ string) string {
		if err != nil || seats[place.Pod.Name] >= v1alpha1.MaxConcurrentRuns {
			return ""
		}
		return place.Pod.Name
	})
	if err == nil && seat == "" {
		err = obstacle.Waiting(fmt.Sprintf("waiting its turn in the workspace %q, which takes %d runs at once", host.Name, v1alpha1.MaxConcurrentRuns))
	}
	return place, err
}

func (p *Placer) workspacePlace(ctx context.Context, run *objects.Run) (Place, error) {
	workspace, err := p.WorkspaceOf(ctx, run)
	if err != nil {
		return Place{}, err
	}
	run.Status.WorkspaceUID = workspace.UID
	ready := workspace.Readiness()
	if p.isStalledFor(ready, run) {
		return Place{}, obstacle.Refused(obstacle.Explained(fmt.Sprintf("the workspace %q takes no runs", workspace.Name), ready.Message))
	}
	// Only a pod that the workspace has recorded may get files, or its loss could go unnoticed.
	pod, err := objects.GetByUID[corev1.Pod](ctx, p.Store, objects.Sibling(run, workspace.Status.PodName), workspace.Status.PodUID)
	if err != nil {
		return Place{}, err
	}
	if pod != nil && pod.DeletionTimestamp == nil {
		if view := p.Sessions.View(pod); view.Serves(workspace.UID) {
			return Place{pod, view}, p.Isolation.Require(ctx, pod, view)
		}
	}
	return Place{}, obstacle.Waiting(obstacle.Explained(fmt.Sprintf("waiting for the workspace %q", workspace.Name), ready.Message))
}

// WorkspaceOf never moves a run on to a later workspace of the same name, which has other files.
func (p *Placer) WorkspaceOf(ctx context.Context, run *objects.Run) (*objects.Workspace, error) {
	name := objects.Sibling(run, run.Spec.WorkspaceName)
	if run.Status.WorkspaceUID != "" {
		workspace, err := objects.Existing[objects.Workspace](ctx, p.Store, name, run.Status.WorkspaceUID)
		if err == nil && (workspace == nil || workspace.DeletionTimestamp != nil) {
			err = obstacle.Refused(fmt.Sprintf("the workspace %q was deleted before the command started", name.Name))
		}
		return workspace, err
	}
	workspace, err := objects.Get[objects.Workspace](ctx, p.Store, name)
	if err == nil && (workspace == nil || workspace.DeletionTimestamp != nil) {
		err = obstacle.Waiting(fmt.Sprintf("waiting for the workspace %q, which does not exist", name.Name))
	}
	return workspace, err
}

// isStalledFor gives a refused workspace a moment to look again, as a new run makes it do: the user may
// just have applied the fix.
func (p *Placer) isStalledFor(ready metav1.Condition, run *objects.Run) bool {
	return v1alpha1.IsStalled(ready.Reason) &&
		(ready.Reason != v1alpha1.ReasonRefused || p.Clock.Now().After(objects.After(run.CreationTimestamp.Time, time.Second)))
}
