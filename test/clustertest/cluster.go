// Package clustertest lets Ginkgo suites test clients against a real API server and the real streams
// API, with a scripted stand-in for the manager and its agents, behind a proxy that injects faults.
package clustertest

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/streams"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
	"github.com/commandrun/commandrun/test/kit"
)

// Cluster is an API server with the CRDs.
type Cluster struct {
	Config    *rest.Config
	Objects   client.WithWatch
	asManager client.Client
}

func must(err error) {
	ginkgo.GinkgoHelper()
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
}

// Start belongs in BeforeSuite.
func Start() *Cluster {
	logf.SetLogger(ginkgo.GinkgoLogr)
	environment := &envtest.Environment{
		CRDDirectoryPaths:     []string{kit.InRepository("config/crd/bases")},
		ErrorIfCRDPathMissing: true,
	}
	config, err := environment.Start()
	must(err)
	ginkgo.DeferCleanup(environment.Stop)
	kinds := runtime.NewScheme()
	must(scheme.AddToScheme(kinds))
	must(v1alpha1.AddToScheme(kinds))
	asCaller, err := client.NewWithWatch(config, client.Options{Scheme: kinds})
	must(err)
	asManager, err := client.New(config, client.Options{Scheme: objects.Scheme()})
	must(err)
	return &Cluster{Config: config, Objects: asCaller, asManager: asManager}
}

// Fault stands between a client and the cluster. It passes a request on by calling next.
type Fault func(response http.ResponseWriter, request *http.Request, next http.Handler)

// Stage is one spec's namespace.
type Stage struct {
	*Cluster
	Namespace string
	// Front reaches the cluster through the proxy: as its administrator, or with a bearer token.
	Front *rest.Config
	// Directory holds the files of every workspace.
	Directory string
	// Streams is the streams API's budget.
	Streams *budget.Budget

	ctx   context.Context
	front *httptest.Server
	agent *agent

	mutex    sync.Mutex
	fault    Fault
	requests []string
}

// NewStage belongs in BeforeEach.
func (c *Cluster) NewStage() *Stage {
	ctx, cancel := context.WithCancel(context.Background())
	namespace := &corev1.Namespace{GenerateName: "stage-"}
	must(c.Objects.Create(ctx, namespace))
	stage := &Stage{Cluster: c, Namespace: namespace.Name, Directory: ginkgo.GinkgoT().TempDir(), ctx: ctx}
	stage.Streams = budget.NewSet(budget.DefaultMemory, 0).Streams
	stage.agent = newAgent(stage.Directory)
	stage.front = httptest.NewServer(stage.proxy())
	stage.Front = &rest.Config{Host: stage.front.URL}
	ginkgo.DeferCleanup(func() {
		cancel()
		stage.DropConnections()
		stage.front.Close()
	})
	must(c.Objects.Create(ctx, &corev1.Pod{
		Namespace: stage.Namespace, Name: PodName,
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "runner", Image: "busybox:1.35"}}},
	}))
	return stage
}

func (s *Stage) proxy() http.Handler {
	administrator, caller := s.forwardAs(s.Config), s.forwardAs(rest.AnonymousClientConfig(s.Config))
	routes := streams.Routes(s.ctx, streams.Options{Cache: s.asManager, Live: s.asManager, Writer: s.asManager, Agents: s.agent, Budget: s.Streams})
	cluster := http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		switch {
		case IsStream(request):
			routes.ServeHTTP(response, request)
		case request.Header.Get("Authorization") != "":
			caller.ServeHTTP(response, request)
		default:
			administrator.ServeHTTP(response, request)
		}
	})
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		s.mutex.Lock()
		fault := s.fault
		s.requests = append(s.requests, request.Method+" "+request.URL.RequestURI())
		s.mutex.Unlock()
		if fault == nil {
			cluster(response, request)
		} else {
			fault(response, request, cluster)
		}
	})
}

func (s *Stage) forwardAs(config *rest.Config) http.Handler {
	address, err := url.Parse(config.Host)
	must(err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	must(err)
	return proxy
}

// IsStream reports whether request is for the streams API.
func IsStream(request *http.Request) bool {
	return strings.HasPrefix(request.URL.Path, streamapi.BasePath)
}

// StreamsOff is the Fault of an installation without the streams API.
func StreamsOff(response http.ResponseWriter, request *http.Request, next http.Handler) {
	if IsStream(request) {
		next = http.NotFoundHandler()
	}
	next.ServeHTTP(response, request)
}

// Inject replaces the fault.
func (s *Stage) Inject(fault Fault) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.fault = fault
}

// DropConnections breaks every watch and log.
func (s *Stage) DropConnections() { s.front.CloseClientConnections() }

// Count returns how many requests had that text in their method and address.
func (s *Stage) Count(text string) (count int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, request := range s.requests {
		if strings.Contains(request, text) {
			count++
		}
	}
	return count
}

// Runs lists the namespace's runs.
func (s *Stage) Runs() []v1alpha1.CommandRun {
	var list v1alpha1.CommandRunList
	must(s.Objects.List(s.ctx, &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// Workspaces lists the namespace's workspaces.
func (s *Stage) Workspaces() []v1alpha1.CommandWorkspace {
	var list v1alpha1.CommandWorkspaceList
	must(s.Objects.List(s.ctx, &list, client.InNamespace(s.Namespace)))
	return list.Items
}
