package clustertest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/pod/files"
	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// PodName is the pod of every run and workspace.
const PodName = "runner"

const pollInterval = 2 * time.Millisecond

// agent serves the logs of Commands, and real files. Like that of an earlier release, it has no attachments.
type agent struct {
	server       *httptest.Server
	commands     sync.Map
	changesFiles atomic.Bool
}

// AllowFileChanges has the agent say that it can append, move and remove, as that of an earlier release does not.
func (s *Stage) AllowFileChanges() { s.agent.changesFiles.Store(true) }

func newAgent(directory string) *agent {
	a, mux := &agent{}, http.NewServeMux()
	served := files.Handler(func(_, path string) (users.Account, string, error) {
		if !filepath.IsAbs(path) {
			path = directory + "/" + path
		}
		return users.Own(), path, nil
	})
	mux.HandleFunc("/", func(response http.ResponseWriter, request *http.Request) {
		if a.changesFiles.Load() {
			response.Header().Set(streamapi.AttachHeader, "true")
		}
		served.ServeHTTP(response, request)
	})
	mux.HandleFunc(streamapi.AgentRunsPath+"{uid}/{what}", a.serveRun)
	a.server = httptest.NewServer(mux)
	ginkgo.DeferCleanup(a.server.Close)
	return a
}

func (a *agent) Transport(*corev1.Pod) (http.RoundTripper, error) { return a, nil }

func (a *agent) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "http", a.server.Listener.Addr().String()
	return a.server.Client().Transport.RoundTrip(request)
}

func (a *agent) serveRun(response http.ResponseWriter, request *http.Request) {
	if request.PathValue("what") == "attach" {
		http.NotFound(response, request)
		return
	}
	held, _ := a.commands.Load(request.PathValue("uid"))
	command, ok := held.(*Command)
	if !ok {
		http.Error(response, "the output is no longer kept", http.StatusGone)
		return
	}
	if request.PathValue("what") == "processes" {
		_ = json.NewEncoder(response).Encode(Processes)
		return
	}
	wanted, _ := streamapi.ParseLogRequest(request.URL.Query())
	cursor := &streamapi.Cursor{LogRequest: wanted, Sink: frameSink{response}}
	for request.Context().Err() == nil {
		last := streamapi.FrameCaughtUp
		if command.send(cursor) {
			last = streamapi.FrameEnd
		}
		if last == streamapi.FrameEnd || !wanted.Follow {
			_, _ = response.Write(streamapi.Frame{Kind: last}.Append(nil))
			return
		}
		_ = http.NewResponseController(response).Flush()
		time.Sleep(pollInterval)
	}
}

type frameSink struct{ response http.ResponseWriter }

func (f frameSink) Data(stream streamapi.Stream, _ int64, data []byte) error {
	header := streamapi.Frame{Kind: streamapi.FrameData, Stream: stream, Length: int64(len(data))}
	_, err := f.response.Write(append(header.Append(nil), data...))
	return err
}

func (frameSink) Masked(streamapi.Stream, int64) error { return nil }

func (f frameSink) Gap(stream streamapi.Stream, _, length int64) error {
	_, err := f.response.Write(streamapi.Frame{Kind: streamapi.FrameGap, Stream: stream, Length: length}.Append(nil))
	return err
}
