package agent

import (
	"net/http"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// maxSockets bounds a pod's attachments and forwarded connections together.
const maxSockets = 256

// socketLimit has an entry for each that is open.
type socketLimit chan struct{}

func (l socketLimit) admit(serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		select {
		case l <- struct{}{}:
			defer func() { <-l }()
			serve(response, request)
		default:
			http.Error(response, "the pod has as many attachments and forwarded connections as it may: close some", http.StatusTooManyRequests)
		}
	})
}

// findExecution answers the request itself when it returns nil.
func (a *Agent) findExecution(response http.ResponseWriter, request *http.Request) *execution.Execution {
	held := a.findRun(response, request)
	if held == nil {
		return nil
	}
	if held.execution == nil {
		http.Error(response, "the command has ended", http.StatusGone)
	}
	return held.execution
}

func (a *Agent) serveAttach(response http.ResponseWriter, request *http.Request) {
	if found := a.findExecution(response, request); found != nil {
		found.Hub.ServeHTTP(response, request)
	}
}

func (a *Agent) serveHangUp(response http.ResponseWriter, request *http.Request) {
	if closed, err := streamapi.ParseAttachRequest(request.URL.Query()); err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
	} else if found := a.findExecution(response, request); found != nil {
		found.Hub.NoteHangUp(closed)
	}
}

func (a *Agent) serveSignal(response http.ResponseWriter, request *http.Request) {
	if signal, err := execution.ParseSignal(request.URL.Query().Get(streamapi.ParamSignal)); err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
	} else if found := a.findExecution(response, request); found != nil && !found.Signal(request.Context(), signal) {
		http.Error(response, "the command has ended", http.StatusGone)
	}
}
