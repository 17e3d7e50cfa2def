// Package placement finds a run its pod, and a workspace a pool's pod. It owns the lines in which they wait.
package placement

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/placement/line"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// Options are what a Placer needs.
type Options struct {
	Store     objects.Store
	Sessions  *sessions.Registry
	Pods      *pods.Provisioner
	Releases  *pods.Releases
	Isolation *isolation.Guard
	Clock     clock.PassiveClock
}

// Placer places runs and workspaces.
type Placer struct {
	Options
	lines *line.Lines
}

// Place is a pod and its authenticated agent.
type Place struct {
	Pod  *corev1.Pod
	View sessions.View
}

// New returns a placer with empty lines. enqueue tells something that its turn has come, or a pool or a
// workspace that its line has changed. It must not block.
func New(options Options, enqueue func(objects.Ref)) *Placer {
	return &Placer{Options: options, lines: line.New(enqueue)}
}

// PlaceRun returns where a run may start now, or the obstacle. It notes the run's workspace in its status.
func (p *Placer) PlaceRun(ctx context.Context, run *objects.Run) (place Place, err error) {
	if spec := &run.Spec; spec.PodTemplateName != "" || spec.Workload != nil || spec.PoolName != "" {
		if err := objects.AwaitRelease(run, min(objects.ReleasePause, objects.Seconds(spec.StartTimeoutSeconds)/2), p.Clock.Now()); err != nil {
			return place, err
		}
	}
	switch {
	case run.Spec.WorkspaceName != "":
		place, err = p.placeInWorkspace(ctx, run)
	case run.Spec.PoolName != "":
		place, err = p.TakeFromPool(ctx, runnerpod.RoleRun, run, run.Spec.PoolName)
	default:
		place, err = p.placeInOwnPod(ctx, run)
	}
	if err == nil && (run.Spec.RunAs != "" || strings.HasPrefix(run.Spec.WorkingDir, "~")) {
		err = place.View.Require(agentapi.Capability_USERS, "take runAs, or ~ in workingDir")
	}
	if err == nil && (run.Spec.Input != "" || run.Spec.Output.IsUnmasked()) {
		err = place.View.Require(agentapi.Capability_ATTACH, "take input or output.mask")
	}
	if err == nil && len(run.Spec.Artifacts) > 0 {
		err = place.View.Require(agentapi.Capability_ARCHIVE, "keep artifacts")
	}
	if err == nil {
		err = p.Pods.RequireRoot(ctx, place.Pod)
	}
	return place, err
}

// Hold records the place that a bound run already has.
func (p *Placer) Hold(run *objects.Run) {
	if host, shared := run.Host(); shared {
		p.lines.Hold(host, runnerpod.RoleRun, run, run.Status.PodName)
	}
}

// Leave gives up a run's or a workspace's place in line, or in a pod.
func (p *Placer) Leave(party objects.Ref) {
	p.lines.Leave(party)
	if party.Role == runnerpod.RoleRun {
		p.Releases.Set(party, p.Clock.Now())
	}
}

// Advance lets the front of a pool's or a workspace's line try again.
func (p *Placer) Advance(host objects.Ref) { p.lines.Advance(host) }

// Demand returns how many wait for a pool, and how many have a place in each of its pods.
func (p *Placer) Demand(pool objects.Ref) (waiting int, seats map[string]int) {
	return p.lines.Demand(pool)
}
