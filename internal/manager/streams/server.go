// Package streams serves the aggregated API streams.commandrun.dev: a run's log, processes, attachments,
// signals and artifacts, and a workspace's files and ports. Every manager replica serves it, and it keeps no state.
package streams

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/wire/bulk"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// drainTimeout is how long file transfers may go on after a stop. Logs and attachments end at once and resume.
const drainTimeout = 20 * time.Second

// pingPath answers anyone, with nothing. The API server has no credential when it calls a pod.
const pingPath = "/ping"

// +kubebuilder:rbac:namespace=system,groups="",resources=pods/proxy,verbs=get

// Agents reaches the agents of runner pods.
type Agents interface {
	// Transport sends any request to the pod's authenticated agent, whatever the URL's host.
	Transport(pod *corev1.Pod) (http.RoundTripper, error)
}

// Options are what the server needs from the manager.
type Options struct {
	BindAddress string
	// Namespace and ServiceName locate the Service that the APIService points to. The ClusterRole that
	// owns the APIService has the same name.
	Namespace   string
	ServiceName string
	// PodName is that of this replica.
	PodName string
	Config  *rest.Config
	// Cache and Live have objects.Scheme. The cache's runs are shrunk.
	Cache  client.Reader
	Live   client.Reader
	Writer client.Writer
	Agents Agents
	// Archive is nil without one.
	Archive *bucket.Bucket
	// Budget is the memory that open requests may hold.
	Budget *budget.Budget
}

// Server is the aggregated API, as a manager.Runnable.
type Server struct {
	options      Options
	access       *access
	certificate  *servingCertificate
	registration *registration
	listening    atomic.Bool
}

var _ interface {
	manager.Runnable
	manager.LeaderElectionRunnable
} = (*Server)(nil)

// New returns a server to add to a manager. It makes no request.
func New(options Options) (*Server, error) {
	if options.Namespace == "" || options.ServiceName == "" {
		return nil, errors.New("the streams API needs the namespace and the name of its Service")
	}
	config := rest.CopyConfig(options.Config)
	config.QPS = -1
	clients, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	access, err := newAccess(clients)
	if err != nil {
		return nil, fmt.Errorf("delegating access checks to the API server: %w", err)
	}
	_, port, err := net.SplitHostPort(options.BindAddress)
	if err != nil {
		return nil, err
	}
	certificate := &servingCertificate{options: options, now: time.Now}
	return &Server{options: options, access: access, certificate: certificate, registration: &registration{
		options: options, certificate: certificate, retries: newRetries(),
		reachable: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, checkInterval)
			defer cancel()
			_, err := clients.CoreV1().Pods(options.Namespace).ProxyGet("https", options.PodName, port, pingPath, nil).DoRaw(ctx)
			return err
		},
	}}, nil
}

// Problem says why the API is withdrawn, or returns nothing.
func (s *Server) Problem() string {
	return ptr.Deref(s.registration.problem.Load(), "")
}

// NeedLeaderElection is false, because every replica serves.
func (*Server) NeedLeaderElection() bool { return false }

// Ready is a check for /readyz.
func (s *Server) Ready(*http.Request) error {
	if !s.listening.Load() {
		return errors.New("the streams API is not listening")
	}
	if _, err := s.certificate.get(nil); err != nil {
		return err
	}
	return s.access.ready()
}

// Start serves until ctx ends.
func (s *Server) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("streams"))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.BindAddress)
	if err != nil {
		return fmt.Errorf("serving the streams API: %w", err)
	}
	go s.registration.maintain(ctx)
	s.access.start(ctx)
	server := s.httpServer(ctx)
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(bulk.Listener{Listener: listener, Buffers: bulk.Bounded}, "", "") }()
	s.listening.Store(true)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	s.listening.Store(false)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		_ = server.Close()
	}
	return err
}

func (s *Server) httpServer(ctx context.Context) *http.Server {
	// With HTTP/1.1 alone each stream has a connection of its own, and a slow reader stalls no other.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	guarded := s.access.guard(Routes(ctx, s.options))
	return &http.Server{
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if request.URL.Path != pingPath {
				guarded.ServeHTTP(response, request)
			}
		}),
		Protocols:         &protocols,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(log.FromContext(ctx).V(1)), slog.LevelInfo),
		TLSConfig: &tls.Config{
			MinVersion:                  tls.VersionTLS12,
			GetCertificate:              s.certificate.get,
			DynamicRecordSizingDisabled: true,
			// The authenticator verifies it, against a CA that can change.
			ClientAuth: tls.RequestClientCert,
		},
	}
}

// Routes returns the API without its access checks. Logs and sockets are cut when serving ends.
func Routes(serving context.Context, options Options) http.Handler {
	const (
		run       = streamapi.BasePath + "/namespaces/{namespace}/commandruns/{name}"
		workspace = streamapi.BasePath + "/namespaces/{namespace}/commandworkspaces/{name}"
	)
	cluster, mux := backend{options, serving}, http.NewServeMux()
	addDiscovery(mux)
	mux.Handle("GET "+run+"/log", until(serving, cluster.admit(cluster.serveLog)))
	mux.Handle("GET "+run+"/processes", cluster.admit(cluster.serveProcesses))
	mux.Handle("GET "+run+"/attach", until(serving, cluster.admit(cluster.serveAttach)))
	mux.Handle("POST "+run+"/signal", cluster.admit(cluster.serveSignal))
	mux.Handle("GET "+run+"/proxy/{endpoint...}", cluster.admit(cluster.serveArtifacts))
	mux.Handle("GET "+workspace+"/portforward", until(serving, cluster.admit(cluster.servePorts)))
	mux.Handle(workspace+"/proxy/{endpoint...}", cluster.admit(cluster.serveFiles))
	return mux
}

func until(serving context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		next.ServeHTTP(response, request.WithContext(ctx))
	})
}
