// Package controllers puts the controllers together: one for each kind, two for runner pods, and the
// archive's. All but the last observe, decide with a pure function and write once, and never wait for a command or a pod.
//
// They share three parts, each of which owns what it holds in memory: sessions with agents, the placement
// of runs, and the making and releasing of pods.
package controllers

import (
	"context"
	"errors"
	"math"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/commandrun/commandrun/controllers/archive"
	"github.com/commandrun/commandrun/controllers/commandpool"
	"github.com/commandrun/commandrun/controllers/commandrun"
	"github.com/commandrun/commandrun/controllers/commandworkspace"
	"github.com/commandrun/commandrun/controllers/network"
	"github.com/commandrun/commandrun/controllers/pod"
	"github.com/commandrun/commandrun/internal/manager/announcements"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/cloning"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/podevents"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/standing"
)

// Options configure the controllers.
type Options struct {
	Pods    runnerpod.Builder
	Network netpolicy.Config
	Keys    *keyring.Keyring
	Dial    sessions.DialFunc
	Clock   clock.PassiveClock
	Budgets budget.Set
	// Announcements, if set, is where new pods announce themselves. They reach it at AnnounceAddress.
	Announcements   net.Listener
	AnnounceAddress string
	// DefaultTTLSeconds applies to runs that set none; nil keeps them.
	DefaultTTLSeconds *int32
	// Streams makes agents keep full output for the streams API.
	Streams bool
	Archive archive.Settings
	// Enforcement says whether the cluster enforces NetworkPolicies.
	Enforcement func() enforcement.Finding
	// Installation returns the conditions that `doctor` reads.
	Installation func() []metav1.Condition
}

// Setup adds the controllers to a manager that has objects.Scheme and objects.CacheOptions. Sessions with
// agents last until ctx ends.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	store, budgets, now := objects.Store{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}, options.Budgets, options.Clock
	changes := &router{lifetime: ctx, store: store}
	dialer := sessions.Dialer{Keys: options.Keys, Dial: options.Dial}
	agents := sessions.NewRegistry(ctx, dialer, budgets, changes)
	archived := budget.New("archive", budget.Limits{PerNamespace: options.Archive.NamespaceBytes, Total: math.MaxInt64})
	guard := &isolation.Guard{Store: store, Sessions: agents, Network: options.Network, Enforcement: options.Enforcement, Clock: now}
	provisioner := pods.NewProvisioner(pods.Options{Store: store, Builder: options.Pods, Keys: options.Keys, Isolation: guard, Budgets: budgets})
	if options.Announcements != nil {
		server := &announcements.Server{Address: options.AnnounceAddress, Keys: options.Keys, Reviewer: store, Announced: agents.Announce}
		server.Start(ctx, options.Announcements)
		provisioner.Expect = server.Expect
	}
	releases := pods.NewReleases(changes.pods.Enqueue)
	placer := placement.New(placement.Options{Store: store, Sessions: agents, Pods: provisioner, Releases: releases, Isolation: guard, Clock: now}, changes.enqueue)
	changes.sessions, changes.placer = agents, placer
	copier := cloning.New(ctx, cloning.Options{
		Store: store, Sessions: agents, Agents: dialer, Pods: provisioner, Requests: budgets.Requests, Changed: changes.workspaces.Enqueue,
	})
	bindings := standing.New(store, options.Network.ManagerNamespace)
	return errors.Join(
		mgr.Add(bindings),
		objects.AddIndexes(ctx, mgr.GetFieldIndexer()),
		countObjects(ctx, mgr.GetCache(), budgets, archived),
		(&commandrun.Reconciler{
			Store: store, Sessions: agents, Placer: placer, Standing: bindings, Requests: budgets.Requests, Output: budgets.Output, Clock: now,
			DefaultTTLSeconds: options.DefaultTTLSeconds, Spool: options.Streams, ArchiveBytes: options.Archive.BytesPerStream(), Installation: options.Installation,
		}).SetupWithManager(mgr, &changes.runs),
		(&commandpool.Reconciler{
			Store: store, Sessions: agents, Placer: placer, Pods: provisioner, Releases: releases, Isolation: guard, Clock: now,
		}).SetupWithManager(mgr, &changes.pools),
		(&commandworkspace.Reconciler{
			Store: store, Sessions: agents, Placer: placer, Pods: provisioner, Releases: releases, Isolation: guard, Copier: copier, Requests: budgets.Requests, Clock: now,
		}).SetupWithManager(mgr, &changes.workspaces),
		(&pod.Reconciler{
			Store: store, Sessions: agents, Releases: releases, Events: podevents.NewReader(store.Live), Requests: budgets.Requests, Clock: now, Spool: options.Streams,
		}).SetupWithManager(mgr, &changes.pods, changes.podChanged),
		(&archive.Archiver{Settings: options.Archive, Store: store, Sessions: agents, Agents: dialer, Held: archived, Clock: now}).SetupWithManager(mgr),
		(&network.Reconciler{Store: store, Isolation: guard}).SetupWithManager(mgr),
	)
}
