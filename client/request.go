package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var (
	// ErrNotInstalled means that the cluster does not know the CommandRun kinds.
	ErrNotInstalled = errors.New("CommandRun is not installed in this cluster")
	// ErrStreamsOff means that the installation serves no logs, attachments, files or ports.
	ErrStreamsOff = errors.New("the API " + streamapi.Group + " is switched off or uninstalled in this cluster, or the API server cannot reach it: kubectl cmdrun doctor says which")
)

const (
	runsResource       = "commandruns"
	workspacesResource = "commandworkspaces"
	maxErrorBytes      = 1 << 20
)

// target is what a request addresses: a collection, an object, or a subresource of the streams API.
type target struct {
	resource    string
	name        string
	subresource string
	query       url.Values
	// path, if set, stands for all but the query. It is for what lies outside the namespace.
	path string
}

func (t target) isStream() bool { return t.subresource != "" }

func (c *Client) newRequest(ctx context.Context, method string, to target, body io.Reader) (*http.Request, error) {
	if to.name != "" || to.isStream() || (method != http.MethodPost && to.query == nil) {
		if problems := validation.IsDNS1123Subdomain(to.name); len(problems) > 0 {
			return nil, fmt.Errorf("%q is not a valid name: use lower-case letters, digits, '-' and '.'", to.name)
		}
	}
	groupVersion := v1alpha1.GroupVersion.String()
	if to.isStream() {
		groupVersion = streamapi.GroupVersion
	}
	address := c.server.JoinPath("apis", groupVersion, "namespaces", c.namespace, to.resource, to.name, to.subresource) //nolint:gosec // The name is checked above.
	if to.path != "" {
		address = c.server.JoinPath(to.path) //nolint:gosec // It is no input.
	}
	address.RawQuery = to.query.Encode()
	return http.NewRequestWithContext(ctx, method, address.String(), body)
}

// send makes one attempt. It returns a response only for a status of 2xx or 101.
func (c *Client) send(request *http.Request, to target) (*http.Response, error) {
	transport, missing := c.objects, ErrNotInstalled
	if to.isStream() {
		var err error
		if transport, err = c.streams(); err != nil {
			return nil, err
		}
		missing = ErrStreamsOff
	}
	response, err := transport.Do(request) //nolint:gosec // The address is the caller's own API server.
	if err != nil {
		return nil, err
	}
	c.reached.Store(true)
	if response.StatusCode/100 != 2 && response.StatusCode != http.StatusSwitchingProtocols {
		defer closeQuietly(response.Body)
		return nil, failureOf(response, missing)
	}
	return response, nil
}

// failureOf returns missing for a 404 that is about the API itself and names no object.
func failureOf(response *http.Response, missing error) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    int32(response.StatusCode),
			Message: fmt.Sprintf("%s: %.200s", response.Status, strings.TrimSpace(string(body))),
		}
	}
	if status.Code == http.StatusNotFound && (status.Details == nil || status.Details.Name == "") {
		return missing
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func hasCode(err error, code int32) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code == code
}

// open makes one attempt at a GET whose body the caller reads and closes.
func (c *Client) open(ctx context.Context, to target, header http.Header) (io.ReadCloser, error) {
	request, err := c.newRequest(ctx, http.MethodGet, to, nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := c.send(request, to)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// sendOnce makes one attempt at a request with bytes both ways.
func (c *Client) sendOnce(ctx context.Context, method string, to target, body io.Reader) ([]byte, error) {
	request, err := c.newRequest(ctx, method, to, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", streamapi.BinaryContentType)
	response, err := c.send(request, to)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(response.Body)
	return io.ReadAll(response.Body)
}

// dial makes one attempt at a WebSocket.
func (c *Client) dial(ctx context.Context, to target) (*socket.Conn, error) {
	request, err := c.newRequest(ctx, http.MethodGet, to, nil)
	if err != nil {
		return nil, err
	}
	return socket.Dial(ctx, request.URL.String(), func(handshake *http.Request) (*http.Response, error) { return c.send(handshake, to) })
}

// exchange makes one attempt at a request with JSON both ways.
func exchange[T any](ctx context.Context, c *Client, method string, to target, body []byte) (*T, error) {
	if !to.isStream() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.requestTimeout)
		defer cancel()
	}
	request, err := c.newRequest(ctx, method, to, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.send(request, to)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(response.Body)
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBrokenOff, err)
	}
	result := new(T)
	return result, json.Unmarshal(answer, result)
}

// call is exchange with retries, for a request that may be repeated.
func call[T any](ctx context.Context, c *Client, method string, to target, body []byte) (*T, error) {
	return retry(ctx, c, requestPatience, func() (*T, error) { return exchange[T](ctx, c, method, to, body) })
}

// closeQuietly closes something that was only read.
func closeQuietly(closer io.Closer) { _ = closer.Close() }
