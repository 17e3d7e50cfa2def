package controllers_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/streams"
	"github.com/commandrun/commandrun/test/clustertest"
)

// front is a client that reaches the test's manager and its real agents, as the API server's aggregation would have it.
type front struct {
	// dials counts the connections of the streams API to agents.
	dials atomic.Int32
	*commandrun.Client
	url         string
	options     streams.Options
	stopManager func()

	mutex  sync.Mutex
	routes http.Handler
	stop   func()
}

func startManagerWithFront(changes ...func(*setup)) *front {
	GinkgoHelper()
	reader, err := client.New(cluster.Config, client.Options{Scheme: objects.Scheme()})
	Expect(err).NotTo(HaveOccurred())
	f := &front{options: streams.Options{Cache: reader, Live: reader, Writer: reader}, stop: func() {}}
	f.stopManager = startManager(append(changes, func(s *setup) {
		f.options.Archive = s.options.Archive.Bucket
		f.options.Budget = s.options.Budgets.Streams
		f.options.Agents = sessions.NewPool(sessions.Dialer{Keys: s.options.Keys, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			f.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, address)
		}})
	})...)
	f.restartStreams()

	address, err := url.Parse(cluster.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	objectsAPI := httputil.NewSingleHostReverseProxy(address)
	objectsAPI.ErrorLog = log.New(io.Discard, "", 0)
	objectsAPI.Transport, err = rest.TransportFor(cluster.Config)
	Expect(err).NotTo(HaveOccurred())
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		f.mutex.Lock()
		next := f.routes
		f.mutex.Unlock()
		if !clustertest.IsStream(request) {
			next = objectsAPI
		}
		next.ServeHTTP(response, request)
	}))
	f.url = server.URL
	f.Client, err = commandrun.New(&rest.Config{Host: server.URL}, ns.Name)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		f.Close()
		f.stop()
		server.CloseClientConnections()
		server.Close()
	})
	return f
}

// restartStreams cuts every stream as a manager's restart does.
func (f *front) restartStreams() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.stop()
	ctx, stop := context.WithCancel(context.Background())
	f.routes, f.stop = streams.Routes(ctx, f.options), stop
}

var _ = It("reuses a connection for file requests, and makes another for the next agent", func(ctx SpecContext) {
	newNamespace()
	f := startManagerWithFront()
	workspace := ns.Workspace(workspaceSpec{Runner: local})
	files := f.Files(workspace.Name)
	for range 20 {
		Expect(files.Append(ctx, "file", strings.NewReader("x"))).To(Succeed())
	}
	// A request can come just before the last one has given its connection back.
	Expect(f.dials.Load()).To(BeNumerically("<=", 2))
	kubelet.Kill(workspace.Status.PodUID, "Error")
	Expect(files.ReadRange(ctx, "file", 0, 100)).To(HaveLen(20))
})
