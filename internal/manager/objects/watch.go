package objects

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"reflect"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
)

// All namespaces share one watch, so whatever is behind a flood of large objects waits until they are
// decoded. client-go scans each event a dozen times, which is slower than the API server can send them.
// This file lets it make the request, and then reads the answer in one scan.

// bodyKey is that of a context's *io.ReadCloser, in which the transport leaves the answer.
type bodyKey struct{}

type bodyKeeper struct{ http.RoundTripper }

func (k bodyKeeper) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := k.RoundTripper.RoundTrip(request)
	body, wanted := request.Context().Value(bodyKey{}).(*io.ReadCloser)
	if wanted && err == nil && response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == runtime.ContentTypeJSON {
		*body, response.Body = response.Body, http.NoBody
	}
	return response, err
}

// watchClient has a dialer and so a connection of its own, where writes do not delay the watches.
func watchClient(config *rest.Config) (*http.Client, error) {
	config = rest.CopyConfig(config)
	config.Dial = (&net.Dialer{}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return bodyKeeper{next} })
	return rest.HTTPClientFor(config)
}

func watchQuickly(ctx context.Context, source toolscache.WatcherWithContext, options metav1.ListOptions, example ownKind) (watch.Interface, error) {
	var body io.ReadCloser
	events, err := source.WatchWithContext(context.WithValue(ctx, bodyKey{}, &body), options)
	if body == nil {
		return events, err
	} else if err != nil {
		_ = body.Close()
		return nil, err
	}
	events.Stop()
	const bufferBytes = 64 << 10
	decoder := eventDecoder{body, bufio.NewReaderSize(body, bufferBytes), reflect.TypeOf(example).Elem()}
	return watch.NewStreamWatcher(decoder, apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

// ownKind is a *Run, a *Pool or a *Workspace.
type ownKind interface {
	runtime.Object
	json.Unmarshaler
}

// eventDecoder reads one event from each line.
type eventDecoder struct {
	body  io.Closer
	lines *bufio.Reader
	kind  reflect.Type
}

func (d eventDecoder) Close() { _ = d.body.Close() }

func (d eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	line, err := d.lines.ReadBytes('\n')
	if err != nil {
		return "", nil, err
	}
	action, content, err := splitEvent(line)
	if err != nil {
		return "", nil, err
	}
	if action == watch.Error {
		status := &metav1.Status{}
		return action, status, json.Unmarshal(content, status)
	}
	object, _ := reflect.TypeAssert[ownKind](reflect.New(d.kind))
	return action, object, object.UnmarshalJSON(content)
}

var eventStart = regexp.MustCompile(`^\{"type":"(ADDED|MODIFIED|DELETED)","object":`)

// splitEvent needs no scan for an event that is written as Kubernetes writes it.
func splitEvent(line []byte) (watch.EventType, []byte, error) {
	if match := eventStart.FindSubmatch(line[:min(len(line), 32)]); match != nil {
		return watch.EventType(match[1]), bytes.TrimSuffix(line[len(match[0]):], []byte("}\n")), nil
	}
	var event metav1.WatchEvent
	err := json.Unmarshal(line, &event)
	return watch.EventType(event.Type), event.Object.Raw, err
}
