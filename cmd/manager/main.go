// Command manager runs the controllers and the streams API.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/commandrun/commandrun/controllers"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/streams"
	"github.com/commandrun/commandrun/internal/version"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// +kubebuilder:rbac:namespace=system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:namespace=system,groups="",resources=secrets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:namespace=system,groups="";events.k8s.io,resources=events,verbs=create;patch

func main() {
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "manager:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	s, err := parseFlags()
	if err != nil {
		return err
	}
	if s.showVersion {
		_, err := fmt.Fprintln(os.Stdout, version.String())
		return err
	}
	logger := zap.New(zap.UseFlagOptions(&s.logging))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	logger.Info("Starting", "version", version.String())
	go limitGarbage(ctx)

	mgr, err := newManager(s)
	if err != nil {
		return err
	}
	keys := keyring.New(mgr.GetAPIReader(), mgr.GetClient(), s.namespace)
	s.controllers.Keys, s.controllers.Dial, s.controllers.Clock = keys, (&net.Dialer{}).DialContext, clock.RealClock{}
	monitor := &enforcement.Monitor{
		Live: mgr.GetAPIReader(), Writer: mgr.GetClient(), Pods: s.controllers.Pods, Network: s.controllers.Network, PodName: s.podName,
	}
	s.controllers.Enforcement = monitor.Finding
	if s.controllers.Archive, err = openArchive(ctx, mgr.GetAPIReader(), s); err != nil {
		return err
	}
	server, err := addStreams(mgr, s)
	if err != nil {
		return err
	}
	s.controllers.AnnounceAddress = netip.AddrPortFrom(s.controllers.Network.ManagerAddresses[0], podlayout.AnnouncePort).String()
	if s.controllers.Announcements, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", podlayout.AnnouncePort)); err != nil {
		return err
	}
	s.controllers.Installation = installation{monitor, server, s.controllers.Archive.Bucket}.conditions
	if err := errors.Join(
		keys.Load(ctx),
		mgr.Add(keys),
		enforcement.OpenPort(ctx, fmt.Sprintf(":%d", podlayout.ProbePort)),
		mgr.Add(monitor),
		controllers.Setup(ctx, mgr, s.controllers),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("cache", cacheIsSynced(mgr)),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(s *settings) (ctrl.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	// The API server's own fairness limits us, and gzip takes longer than sending a result does.
	config.QPS, config.DisableCompression = -1, true
	cache, err := objects.CacheOptions(config, s.watchNamespaces)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(config, ctrl.Options{
		Scheme: objects.Scheme(), Cache: cache,
		LeaderElection: s.leaderElect, LeaderElectionID: "commandrun", LeaderElectionNamespace: s.namespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        s.healthAddress,
		PprofBindAddress:              s.pprofAddress,
		Metrics:                       metricsserver.Options{BindAddress: s.metricsAddress, SecureServing: true, FilterProvider: filters.WithAuthenticationAndAuthorization},
	})
}

func addStreams(mgr ctrl.Manager, s *settings) (*streams.Server, error) {
	if !s.controllers.Streams {
		return nil, nil
	}
	server, err := streams.New(streams.Options{
		BindAddress: s.streamsAddress, Namespace: s.namespace, ServiceName: s.streamsName, PodName: s.podName, Config: mgr.GetConfig(),
		Cache: mgr.GetCache(), Live: mgr.GetAPIReader(), Writer: mgr.GetClient(),
		Agents: sessions.NewPool(sessions.Dialer{Keys: s.controllers.Keys, Dial: s.controllers.Dial}), Budget: s.controllers.Budgets.Streams,
		Archive: s.controllers.Archive.Bucket,
	})
	if err != nil {
		return nil, err
	}
	return server, errors.Join(mgr.Add(server), mgr.AddReadyzCheck("streams", server.Ready))
}

func cacheIsSynced(mgr ctrl.Manager) healthz.Checker {
	return func(request *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(request.Context()) {
			return errors.New("the cache is not filled yet")
		}
		return nil
	}
}
