package streams

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// fileEndpoints are all that a caller can reach of an agent's files.
var fileEndpoints = append([]string{streamapi.AgentFilesPath, streamapi.FilesStatPath, streamapi.FilesListPath, streamapi.FilesTarPath}, streamapi.FileChangePaths...)

func (b backend) serveFiles(response http.ResponseWriter, request *http.Request) error {
	key, endpoint := keyOf(request), "/"+request.PathValue("endpoint")
	if !slices.Contains(fileEndpoints, endpoint) {
		return newFailure(http.StatusNotFound, key.Name, "a workspace's proxy serves files, and below that stat, list, tar, append, mkdir, move and remove")
	}
	if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost}, request.Method) {
		return newFailure(http.StatusMethodNotAllowed, key.Name, "files are read with GET, and changed with PUT or POST: to remove one, use files/remove")
	}
	agent, err := b.awaitWorkspace(request.Context(), key)
	if err == nil && !agent.knowsAttach && slices.Contains(streamapi.FileChangePaths, endpoint) {
		err = earlierAgent(key.Name)
	} else if err == nil {
		err = b.checkUser(request, agent)
	}
	if err != nil {
		return err
	}
	proxy := httputil.ReverseProxy{
		Transport:      agent,
		BufferPool:     copyBuffers,
		ErrorLog:       log.New(io.Discard, "", 0),
		Rewrite:        func(hop *httputil.ProxyRequest) { addressToAgent(hop, endpoint) },
		ModifyResponse: func(answer *http.Response) error { return vetAnswer(answer, key.Name) },
		ErrorHandler:   func(response http.ResponseWriter, _ *http.Request, err error) { writeFailure(response, err) },
	}
	proxy.ServeHTTP(response, request)
	return nil
}

// checkUser refuses what a run could not do either, but leaves the files of a root workspace readable.
func (b backend) checkUser(request *http.Request, agent workspaceAgent) error {
	key, query := keyOf(request), request.URL.Query()
	path, runAs := query.Get(streamapi.ParamPath), query.Get(streamapi.ParamRunAs)
	if !agent.knowsUsers && (runAs != "" || podlayout.StartsAtHome(path)) {
		return newFailure(http.StatusConflict, key.Name, "the workspace's pod has the agent of an earlier release, which knows neither runAs nor ~: it needs a new pod")
	}
	if !agent.mayBeRoot || (runAs == "" && request.Method == http.MethodGet) {
		return nil
	}
	var namespace corev1.Namespace
	if err := read(request.Context(), b.Live, client.ObjectKey{Name: key.Namespace}, "", &namespace); err != nil || runnerpod.NamespaceOf(&namespace).AllowsRoot() {
		return err
	}
	return newFailure(http.StatusForbidden, key.Name, runnerpod.RootRefusal(key.Namespace, "the workspace's pod can act as root").Error())
}

// addressToAgent passes on none of the caller's identity.
func addressToAgent(hop *httputil.ProxyRequest, endpoint string) {
	hop.Out.URL, hop.Out.Host = streamapi.AgentURL(endpoint, hop.In.URL.Query()), ""
	hop.Out.Header = only(hop.In.Header, "Range")
	if hop.In.Method == http.MethodPost {
		hop.Out.Method = http.MethodPut
	}
}

// vetAnswer lets no pod serve a caller a page from the API server's address.
func vetAnswer(answer *http.Response, name string) error {
	if answer.StatusCode/100 != 2 {
		return agentFailure(answer, name)
	}
	isJSON := answer.Header.Get("Content-Type") == "application/json"
	answer.Header = only(answer.Header, "Content-Length", "Content-Range", "Accept-Ranges")
	answer.Header.Set("Content-Type", streamapi.BinaryContentType)
	if isJSON {
		answer.Header.Set("Content-Type", "application/json")
	}
	return nil
}

func only(header http.Header, names ...string) http.Header {
	kept := http.Header{}
	for _, name := range names {
		if value := header.Get(name); value != "" {
			kept.Set(name, value)
		}
	}
	return kept
}

const copyBufferBytes = 128 << 10

type bufferPool struct{ pool sync.Pool }

var copyBuffers = &bufferPool{}

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[copyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBufferBytes)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[copyBufferBytes]byte)(buffer)) }
