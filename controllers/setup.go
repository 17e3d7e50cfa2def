// Package controllers holds one reconciler for each kind, and two for runner pods. Each observes,
// decides with a pure function and writes once; none waits for a command or for a pod.
package controllers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/fairqueue"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/line"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandruns;commandworkspaces,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=commandrun.dev,resources=commandpools,verbs=get;list;watch
// +kubebuilder:rbac:groups=commandrun.dev,resources=commandruns/status;commandpools/status;commandworkspaces/status,verbs=update;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=podtemplates;limitranges,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create
// +kubebuilder:rbac:groups="",resources=secrets;configmaps;namespaces,verbs=get
// +kubebuilder:rbac:groups="",resources=events,verbs=list
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options configure the controllers.
type Options struct {
	Pods    runnerpod.Builder
	Network netpolicy.Config
	Keys    *keyring.Keyring
	Dial    dispatch.DialFunc
	Clock   clock.PassiveClock
	// DefaultTTLSeconds applies to runs that set none; nil keeps them.
	DefaultTTLSeconds *int32
	// Streams makes agents keep full output for the streams API.
	Streams bool
	// Enforcement says whether the cluster enforces NetworkPolicies.
	Enforcement func() enforcement.Finding
	// StreamsProblem says why the streams API is withdrawn, or returns nothing. It may be nil.
	StreamsProblem func() string
}

// core is what the reconcilers share.
type core struct {
	Options
	// cached reads from the informers, and writes. What it returns is shared and must not be changed.
	cached client.Client
	live   client.Reader
	fleet  *dispatch.Fleet
	lines  *line.Lines
	wakers *wakers
	// namespaces spares a pool's runs a request each.
	namespaces *utilcache.Expiring
	// limitsAreKept is set once admission is known to leave a pod's limits alone.
	limitsAreKept atomic.Bool
}

// Setup adds the controllers to a manager whose cache has the options of CacheOptions. Sessions with
// agents last until ctx ends.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	shared := &core{Options: options, cached: mgr.GetClient(), live: mgr.GetAPIReader(), wakers: &wakers{}, namespaces: utilcache.NewExpiring()}
	shared.lines = line.New(shared.wakers.wake)
	shared.fleet = dispatch.NewFleet(dispatch.Dialer{Keys: options.Keys, Dial: options.Dial}, agentListener{ctx, shared})
	return errors.Join(
		addIndexes(ctx, mgr.GetFieldIndexer()),
		countStoredRuns(ctx, mgr.GetCache()),
		setUpRuns(mgr, shared),
		setUpRunners(ctx, mgr, shared),
		setUpIsolation(mgr, shared),
		setUpPools(mgr, shared),
		setUpWorkspaces(mgr, shared),
	)
}

func controllerOptions(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		NewQueue:                fairqueue.New,
		// The default backs off for a quarter of an hour, far past a run's start timeout.
		RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		ReconciliationTimeout: 30 * time.Second,
	}
}
