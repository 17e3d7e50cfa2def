package cloning

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// stallTimeout leaves the clone's agent time to empty a large directory, and to sync its volume.
	stallTimeout               = 5 * time.Minute
	maxAnswerBytes             = 256 << 10
	maxNotices, maxNoticeBytes = 8, 300
)

// transfer makes the attempts at one copy.
type transfer struct {
	*Copier
	clone  *objects.Workspace
	pod    *corev1.Pod
	report func(Progress)
}

// end is an agent, with the workspace that it must be serving.
type end struct {
	http.RoundTripper
	owner types.UID
	pod   *corev1.Pod
}

func (t *transfer) copyAll(ctx context.Context) (progress Progress) {
	source, err := t.readySource(ctx)
	if err != nil {
		return Progress{Obstacle: err}
	}
	if !t.turns.Take(source.Namespace, 1) {
		return Progress{Obstacle: obstacle.Waiting(fmt.Sprintf("waiting its turn, since a namespace makes %d clones at once", copiesPerNamespace))}
	}
	defer t.turns.Add(source.Namespace, -1)
	from, to, err := t.connect(ctx, source)
	if err != nil {
		return Progress{Obstacle: err}
	}
	t.report(Progress{Obstacle: errCopying})
	plan := runnerpod.PlanClone(&source.Spec, from.pod, to.pod)
	if unkept := t.Sessions.View(from.pod).Status.GetNotice(); unkept != "" {
		progress.note("only kept directories were copied, and the source says: " + unkept)
	}
	for _, directory := range plan.Shared {
		progress.note(directory + " was not copied, since the template mounts a volume there that is not this workspace's own")
	}
	for _, directory := range plan.Directories {
		notices, err := copyDirectory(ctx, from, to, url.Values{streamapi.ParamPath: {directory}, streamapi.ParamMount: plan.Mounts})
		if err != nil {
			return Progress{Obstacle: err}
		}
		for _, notice := range notices {
			progress.note("in " + directory + ", " + notice)
		}
	}
	// A run may have been given another Secret during the copy.
	latest, err := objects.GetByUID[objects.Workspace](ctx, t.Store.Live, client.ObjectKeyFromObject(source), source.UID)
	progress.Obstacle, progress.MaskedSecrets = err, objects.JoinSecrets(cmp.Or(latest, source).MaskedSecrets())
	return progress
}

func (p *Progress) note(notice string) {
	if len(p.Notices) < maxNotices {
		p.Notices = append(p.Notices, conditions.OneLine(notice, maxNoticeBytes))
	}
}

func (t *transfer) readySource(ctx context.Context) (*objects.Workspace, error) {
	name := objects.Sibling(t.clone, t.clone.Spec.CloneFrom)
	source, err := objects.Existing[objects.Workspace](ctx, t.Store, name, t.clone.Status.Clone.SourceUID)
	if err != nil {
		return nil, err
	}
	if source == nil || source.DeletionTimestamp != nil {
		return nil, obstacle.Refused("it was deleted before its files were copied")
	}
	switch ready := source.Readiness(); {
	case ready.Reason == v1alpha1.ReasonReady:
		return source, nil
	case v1alpha1.IsStalled(ready.Reason):
		return nil, obstacle.Refused(fmt.Sprintf("it is %s: %s", ready.Reason, ready.Message))
	case ready.Reason == v1alpha1.ReasonSuspended:
		err = objects.IgnoreStale(source.Resume(ctx, t.Store))
	}
	return nil, cmp.Or(err, error(obstacle.Waiting(fmt.Sprintf("waiting for its source %q to be ready", source.Name))))
}

func (t *transfer) connect(ctx context.Context, source *objects.Workspace) (from, to end, err error) {
	const requests = 4
	if !t.Requests.Spend(source.Namespace, requests) {
		return from, to, budget.ErrRequests
	}
	if from, err = t.endIn(ctx, source, source.Status.PodName, source.Status.PodUID); err != nil {
		return from, to, err
	}
	// The copy has what only root could read there.
	if err = t.Pods.RequireRoot(ctx, from.pod); err == nil {
		to, err = t.endIn(ctx, t.clone, t.pod.Name, t.pod.UID)
	}
	return from, to, err
}

// endIn reads the pod itself, since the cache has no mounts.
func (t *transfer) endIn(ctx context.Context, workspace *objects.Workspace, name string, uid types.UID) (end, error) {
	pod, err := objects.GetByUID[corev1.Pod](ctx, t.Store.Live, objects.Sibling(workspace, name), uid)
	if pod == nil {
		return end{}, cmp.Or(err, fmt.Errorf("the pod %s is gone", name))
	}
	transport, err := t.Agents.Transport(pod)
	return end{transport, workspace.UID, pod}, err
}

func copyDirectory(ctx context.Context, from, to end, query url.Values) (notices []string, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(stallTimeout, cancel)
	defer stall.Stop()
	packed, err := from.ask(ctx, http.MethodGet, query, nil)
	if err != nil {
		return nil, err
	}
	defer packed.Body.Close()
	if packed.StatusCode == http.StatusNoContent {
		return nil, nil
	}
	answer, err := to.ask(ctx, http.MethodPut, query, watchedReader{packed.Body, stall})
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	var unpacked streamapi.Unpacked
	err = json.NewDecoder(io.LimitReader(answer.Body, maxAnswerBytes)).Decode(&unpacked)
	return unpacked.Notices, err
}

// ask returns only a success.
func (e end) ask(ctx context.Context, method string, query url.Values, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, streamapi.AgentURL(streamapi.FilesClonePath, query).String(), body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(streamapi.OwnerHeader, string(e.owner))
	answer, err := e.RoundTrip(request)
	if err != nil || answer.StatusCode/100 == 2 {
		return answer, err
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(answer.Body, 1<<10))
	switch cause := strings.TrimSpace(string(text)); answer.StatusCode {
	case http.StatusNotFound:
		return nil, obstacle.Refused(fmt.Sprintf("the pod %s has the agent of an earlier release, which cannot make clones: use kubectl cmdrun cp", e.pod.Name))
	case http.StatusConflict:
		return nil, obstacle.Refused(cause)
	default:
		return nil, errors.New(cause)
	}
}

// watchedReader puts a timer off for as long as bytes come.
type watchedReader struct {
	io.Reader
	stall *time.Timer
}

func (r watchedReader) Read(buffer []byte) (int, error) {
	r.stall.Reset(stallTimeout)
	return r.Reader.Read(buffer)
}
