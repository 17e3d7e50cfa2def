package streams

import (
	"fmt"
	"io"
	"net/http"
)

// maxProcessListBytes bounds what the manager relays from a pod that it does not trust.
const maxProcessListBytes = 16 << 20

func (b backend) serveProcesses(response http.ResponseWriter, request *http.Request) error {
	run, err := b.requestedRun(request)
	if err != nil {
		return err
	}
	if run.Finished() || run.Status.PodName == "" {
		return newFailure(http.StatusConflict, run.Name, fmt.Sprintf("run %s is not running: it is %s", run.Name, run.Reason()))
	}
	answer, err := b.askAboutRun(request.Context(), run, "processes", nil)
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
