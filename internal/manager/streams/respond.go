package streams

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// reporting is a handler that returns an error only before it has begun its answer.
type reporting func(http.ResponseWriter, *http.Request) error

func (serve reporting) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	if err := serve(response, request); err != nil {
		writeFailure(response, err)
	}
}

// writeFailure answers with a Status, which every Kubernetes client understands. An error without
// one is a failure to reach something, so the caller may try again.
func writeFailure(response http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		failure = apierrors.NewServiceUnavailable(err.Error())
	}
	status := failure.ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	writeObject(response, int(status.Code), &status)
}

func writeObject[T any](response http.ResponseWriter, code int, object T) {
	response.Header().Set("Content-Type", "application/json")
	response.WriteHeader(code)
	_ = json.NewEncoder(response).Encode(object)
}

func document[T any](object T) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		writeObject(response, http.StatusOK, object)
	})
}

// newFailure names an object in its details: a 404 without one means that the API is switched off.
func newFailure(code int, name, message string) *apierrors.StatusError {
	reasons := map[int]metav1.StatusReason{
		http.StatusBadRequest:         metav1.StatusReasonBadRequest,
		http.StatusForbidden:          metav1.StatusReasonForbidden,
		http.StatusNotFound:           metav1.StatusReasonNotFound,
		http.StatusMethodNotAllowed:   metav1.StatusReasonMethodNotAllowed,
		http.StatusConflict:           metav1.StatusReasonConflict,
		http.StatusTooManyRequests:    metav1.StatusReasonTooManyRequests,
		http.StatusGone:               metav1.StatusReasonGone,
		http.StatusServiceUnavailable: metav1.StatusReasonServiceUnavailable,
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    int32(code),
		Reason:  reasons[code],
		Message: message,
		Details: &metav1.StatusDetails{Group: streamapi.Group, Name: name},
	}}
}

// agentFailure reads and closes an agent's refusal, which is one line of text. No pod may redirect a caller, or
// make it doubt its credentials.
func agentFailure(answer *http.Response, name string) *apierrors.StatusError {
	defer func() { _ = answer.Body.Close() }()
	code := answer.StatusCode
	if code < http.StatusBadRequest || code == http.StatusUnauthorized {
		code = http.StatusBadGateway
	}
	line, _ := io.ReadAll(io.LimitReader(answer.Body, 16<<10))
	return newFailure(code, name, strings.TrimSpace(string(line)))
}
