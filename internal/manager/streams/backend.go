package streams

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/standing"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// backend finds the objects and the agents behind a request.
type backend struct {
	Options
	// serving ends when the manager stops.
	serving context.Context
}

// requestBytes is about what an open request holds in buffers and connections.
const requestBytes = 256 << 10

// admit serves a request if its namespace has room for one more.
func (b backend) admit(serve reporting) reporting {
	return func(response http.ResponseWriter, request *http.Request) error {
		giveBack, err := b.reserve(keyOf(request), requestBytes)
		if err != nil {
			return err
		}
		defer giveBack()
		return serve(response, request)
	}
}

func (b backend) reserve(key client.ObjectKey, bytes int64) (giveBack func(), _ error) {
	if !b.Budget.Take(key.Namespace, bytes) {
		return nil, newFailure(http.StatusTooManyRequests, key.Name,
			"the namespace "+key.Namespace+" has as many logs, attachments, forwarded connections and file transfers open as the manager has memory for: close some, or try again")
	}
	return func() { b.Budget.Add(key.Namespace, -bytes) }, nil
}

func keyOf(request *http.Request) client.ObjectKey {
	return client.ObjectKey{Namespace: request.PathValue("namespace"), Name: request.PathValue("name")}
}

// read fills object from reader. It must have that UID, unless uid is empty.
func read(ctx context.Context, reader client.Reader, key client.ObjectKey, uid types.UID, object client.Object) error {
	err := reader.Get(ctx, key, object)
	switch {
	case err == nil && uid != "" && object.GetUID() != uid:
		return newFailure(http.StatusNotFound, key.Name, fmt.Sprintf("%q was deleted, and another object has its name", key.Name))
	case err != nil && !apierrors.IsNotFound(err):
		// Not wrapped: the manager's own 401 or 403 must not read as the caller's.
		return fmt.Errorf("the manager cannot read %q: %s", key.Name, err.Error())
	}
	return err
}

// find asks the cache, and the API server for an object that is too new for the cache.
func find[T any, P objects.Pointer[T]](ctx context.Context, b backend, key client.ObjectKey, uid types.UID) (P, error) {
	if cached := P(new(T)); read(ctx, b.Cache, key, uid, cached) == nil {
		return cached, nil
	}
	live := P(new(T))
	return live, read(ctx, b.Live, key, uid, live)
}

// requestedRun is never an earlier run of the same name, which the cache may still hold.
func (b backend) requestedRun(request *http.Request) (*objects.Run, error) {
	if uid := request.URL.Query().Get(streamapi.ParamUID); uid != "" {
		return b.findRun(request.Context(), keyOf(request), types.UID(uid))
	}
	run := &objects.Run{}
	err := read(request.Context(), b.Live, keyOf(request), "", run)
	run.Shrink()
	return run, err
}

// startedRun is requestedRun for a question that has no answer before the run's status names its pod. A new run
// of a workspace has most likely started, and is about to be written.
func (b backend) startedRun(request *http.Request) (*objects.Run, error) {
	const patience = time.Second
	run, err := b.requestedRun(request)
	for since := time.Now(); err == nil && standing.MayCover(run) && time.Since(since) < patience; {
		if err = retries.Sleep(request.Context(), since); err == nil {
			run, err = b.findRun(request.Context(), keyOf(request), run.UID)
		}
	}
	return run, err
}

func (b backend) findRun(ctx context.Context, key client.ObjectKey, uid types.UID) (*objects.Run, error) {
	run, err := find[objects.Run](ctx, b, key, uid)
	run.Shrink()
	return run, err
}

// agentIn returns an error for which IsNotFound holds when the pod is gone or has ended.
func (b backend) agentIn(ctx context.Context, key client.ObjectKey, uid types.UID) (http.RoundTripper, *corev1.Pod, error) {
	pod, err := find[corev1.Pod](ctx, b, key, uid)
	if err != nil {
		return nil, nil, err
	}
	if runnerpod.HasEnded(pod) {
		return nil, nil, newFailure(http.StatusNotFound, key.Name, fmt.Sprintf("pod %s has ended", key.Name))
	}
	transport, err := b.Agents.Transport(pod)
	return transport, pod, err
}

// askAboutRun returns the answer of a run's agent if it is a success.
func (b backend) askAboutRun(ctx context.Context, run *objects.Run, what question) (*http.Response, error) {
	agent, _, err := b.agentIn(ctx, client.ObjectKey{Namespace: run.Namespace, Name: run.Status.PodName}, run.Status.PodUID)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotAsked, err)
	}
	what.path = streamapi.AgentRunPath(run.UID, what.path)
	return what.ask(ctx, agent, run.Name)
}

// question is a request to an agent that has no body.
type question struct {
	method, path string
	query        url.Values
	header       http.Header
	// needsAttach is set if only an agent that sends streamapi.AttachHeader knows it.
	needsAttach bool
}

var errNotAsked = errors.New("the agent cannot be asked")

func (q question) ask(ctx context.Context, agent http.RoundTripper, name string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, q.method, streamapi.AgentURL(q.path, q.query).String(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, q.header)
	answer, err := agent.RoundTrip(request)
	wanted := http.StatusOK
	if q.header.Get("Upgrade") != "" {
		wanted = http.StatusSwitchingProtocols
	} else if q.header.Get("Range") != "" {
		wanted = http.StatusPartialContent
	}
	if err != nil || answer.StatusCode == wanted {
		return answer, err
	}
	failure := agentFailure(answer, name)
	if q.needsAttach && answer.Header.Get(streamapi.AttachHeader) == "" {
		failure = earlierAgent(name)
	}
	return nil, failure
}

func earlierAgent(name string) *apierrors.StatusError {
	return newFailure(http.StatusNotImplemented, name,
		"the pod has the agent of an earlier release, which has no attachments, signals, ports or changes of files in place: it needs a new pod")
}

// isAbsent reports whether the agent no longer has what was asked for, or is no more itself.
func isAbsent(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsGone(err) }
