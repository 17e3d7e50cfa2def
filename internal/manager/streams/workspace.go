package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// workspacePatience is as long as a run waits for its pod by default.
const workspacePatience = 5 * time.Minute

var errNotReady = errors.New("is not ready")

// workspaceAgent sends requests to the agent that holds a workspace.
type workspaceAgent struct {
	transport http.RoundTripper
	owner     types.UID
	// knowsUsers is false for an agent that would ignore runAs and ~. mayBeRoot is that of its pod.
	knowsUsers, mayBeRoot bool
	// knowsAttach is set for one that sends streamapi.AttachHeader.
	knowsAttach bool
}

func (a workspaceAgent) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(streamapi.OwnerHeader, string(a.owner))
	return a.transport.RoundTrip(request)
}

// awaitWorkspace returns an agent that has just answered, because an upload cannot be sent twice.
func (b backend) awaitWorkspace(ctx context.Context, key client.ObjectKey) (workspaceAgent, error) {
	workspace, err := find[objects.Workspace](ctx, b, key, "")
	for since := time.Now(); err == nil; {
		agent, unready := b.reachWorkspace(ctx, workspace)
		if !errors.Is(unready, errNotReady) {
			return agent, unready
		}
		if time.Since(since) > workspacePatience {
			return agent, newFailure(http.StatusConflict, key.Name, unready.Error())
		}
		if err = retries.Sleep(ctx, since); err == nil {
			// By its UID, or a waiting upload could land in a later workspace of that name.
			workspace, err = find[objects.Workspace](ctx, b, key, workspace.UID)
		}
	}
	return workspaceAgent{}, err
}

func (b backend) reachWorkspace(ctx context.Context, workspace *objects.Workspace) (workspaceAgent, error) {
	ready := workspace.Readiness()
	agent, err := workspaceAgent{owner: workspace.UID}, errors.New(cmp.Or(ready.Message, "the manager has not seen it yet"))
	switch {
	case v1alpha1.IsStalled(ready.Reason):
		return agent, newFailure(http.StatusConflict, workspace.Name,
			fmt.Sprintf("workspace %s is %s: %s", workspace.Name, ready.Reason, ready.Message))
	case ready.Reason == v1alpha1.ReasonSuspended:
		err = errors.Join(err, workspace.Resume(ctx, b.Writer))
	case ready.Reason == v1alpha1.ReasonReady:
		var pod *corev1.Pod
		if agent.transport, pod, err = b.agentIn(ctx, objects.Sibling(workspace, workspace.Status.PodName), workspace.Status.PodUID); err == nil {
			agent.mayBeRoot = runnerpod.MayBeRoot(pod)
			var header http.Header
			header, err = agent.probe(ctx, workspace.Name)
			agent.knowsUsers, agent.knowsAttach = header.Get(streamapi.UsersHeader) != "", header.Get(streamapi.AttachHeader) != ""
		}
	}
	if err != nil {
		return agent, fmt.Errorf("workspace %s %w: %s", workspace.Name, errNotReady, err.Error())
	}
	return agent, nil
}

// probe also counts as activity, so the workspace is not suspended before the transfer begins.
func (a workspaceAgent) probe(ctx context.Context, name string) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, streamapi.AgentURL(streamapi.FilesStatPath, nil).String(), nil)
	if err != nil {
		return nil, err
	}
	answer, err := a.RoundTrip(request) //nolint:bodyclose // agentFailure closes it.
	if err != nil {
		return nil, err
	}
	if failure := agentFailure(answer, name); answer.StatusCode == http.StatusServiceUnavailable {
		return nil, failure
	}
	return answer.Header, nil
}
