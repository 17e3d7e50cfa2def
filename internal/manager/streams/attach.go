package streams

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

func (b backend) serveAttach(response http.ResponseWriter, request *http.Request) error {
	key, query := keyOf(request), request.URL.Query()
	if query.Get(streamapi.ParamCheck) == "true" {
		return b.checkAttach(request.Context(), response, client.ObjectKey{Namespace: key.Namespace, Name: query.Get(streamapi.ParamWorkspace)})
	}
	wanted, err := streamapi.ParseAttachRequest(query)
	handshake, handshakeErr := handshakeOf(request)
	if err := errors.Join(err, handshakeErr); err != nil {
		return newFailure(http.StatusBadRequest, key.Name, err.Error())
	}
	run, err := b.requestedRun(request)
	if err != nil {
		return err
	}
	attach := question{method: http.MethodGet, path: "attach", query: wanted.Query(), header: handshake, needsAttach: true}
	run, answer, err := b.askOnceStarted(request.Context(), run, attach) //nolint:bodyclose // relay closes it.
	if err != nil {
		return err
	}
	if hungUp := b.relay(response, answer); hungUp && wanted.Output {
		b.reportHangUp(run, wanted)
	}
	return nil
}

// checkAttach lets a caller choose its run's input, which cannot be changed later. That the request got here says
// most of it. A workspace may still have the agent of an earlier release.
func (b backend) checkAttach(ctx context.Context, response http.ResponseWriter, key client.ObjectKey) error {
	workspace := &objects.Workspace{}
	if key.Name != "" && b.Cache.Get(ctx, key, workspace) == nil && workspace.Readiness().Reason == v1alpha1.ReasonReady {
		if agent, err := b.reachWorkspace(ctx, workspace); err == nil && !agent.knowsAttach {
			return earlierAgent(key.Name)
		}
	}
	response.WriteHeader(http.StatusNoContent)
	return nil
}

// askOnceStarted waits until the run has an agent that holds it. It returns the run as it is then.
func (b backend) askOnceStarted(ctx context.Context, run *objects.Run, what question) (*objects.Run, *http.Response, error) {
	for since := time.Now(); ; {
		err := errUnbound
		if run.Status.PodName != "" {
			var answer *http.Response
			if answer, err = b.askAboutRun(ctx, run, what); err == nil {
				return run, answer, nil
			}
		}
		_, isRefusal := errors.AsType[*apierrors.StatusError](err)
		switch notThere := isAbsent(err) || errors.Is(err, errUnbound); {
		case run.Finished() && (notThere || (!isRefusal && time.Since(since) > agentPatience)):
			return run, nil, newFailure(http.StatusGone, run.Name, fmt.Sprintf("run %s has ended: it is %s", run.Name, run.Reason()))
		// An agent that has not answered may have sent the signal.
		case !notThere && !errors.Is(err, errNotAsked) && (isRefusal || what.method != http.MethodGet):
			return run, nil, err
		}
		if retries.Sleep(ctx, since) != nil {
			return run, nil, apierrors.NewServiceUnavailable(fmt.Sprintf("run %s has not started: %s", run.Name, err))
		}
		if run, err = b.findRun(ctx, client.ObjectKeyFromObject(run), run.UID); err != nil {
			return run, nil, err
		}
	}
}

// reportHangUp lets the command run on sooner. A caller whose API server has gone away is not to blame, though.
func (b backend) reportHangUp(run *objects.Run, closed streamapi.AttachRequest) {
	ctx, cancel := context.WithTimeout(b.serving, agentPatience)
	defer cancel()
	pod := objects.Sibling(run, run.Status.PodName)
	if read(ctx, b.Live, pod, run.Status.PodUID, &corev1.Pod{}) != nil {
		return
	}
	// If this fails, the agent only waits longer.
	if answer, err := b.askAboutRun(ctx, run, question{method: http.MethodDelete, path: "attach", query: closed.Query()}); err == nil {
		_ = answer.Body.Close()
	}
}
