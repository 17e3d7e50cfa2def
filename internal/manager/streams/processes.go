package streams

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// maxProcessListBytes bounds what the manager relays from a pod that it does not trust.
const maxProcessListBytes = 16 << 20

func (b backend) serveProcesses(response http.ResponseWriter, request *http.Request) error {
	run, err := b.startedRun(request)
	if err != nil {
		return err
	}
	if run.Finished() || run.Status.PodName == "" {
		return notRunning(run)
	}
	answer, err := b.askAboutRun(request.Context(), run, question{method: http.MethodGet, path: "processes"})
	if isAbsent(err) {
		return newFailure(http.StatusConflict, run.Name, fmt.Sprintf("run %s is not running", run.Name))
	} else if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	response.Header().Set("Content-Type", "application/json")
	if _, err := io.Copy(response, http.MaxBytesReader(nil, answer.Body, maxProcessListBytes)); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// serveSignal waits a moment for a run that has only just been created.
func (b backend) serveSignal(response http.ResponseWriter, request *http.Request) error {
	run, err := b.requestedRun(request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(request.Context(), agentPatience)
	defer cancel()
	query := url.Values{streamapi.ParamSignal: {request.URL.Query().Get(streamapi.ParamSignal)}}
	run, answer, err := b.askOnceStarted(ctx, run, question{method: http.MethodPost, path: "signal", query: query, needsAttach: true})
	if apierrors.IsGone(err) || (err != nil && run.Status.PodName == "" && ctx.Err() != nil) {
		return notRunning(run)
	} else if err != nil {
		return err
	}
	_ = answer.Body.Close()
	response.WriteHeader(http.StatusNoContent)
	return nil
}

func notRunning(run *objects.Run) error {
	return newFailure(http.StatusConflict, run.Name, fmt.Sprintf("run %s is not running: it is %s", run.Name, run.Reason()))
}
