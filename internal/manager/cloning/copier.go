// Package cloning copies a workspace's kept directories into the pod of its clone. Each copy has a goroutine,
// so that no reconcile waits for one.
package cloning

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/pods"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// copiesPerNamespace bounds what one namespace's copies take of the manager's time and memory.
const copiesPerNamespace = 4

const errCopying = obstacle.Waiting("copying the files of its source")

var retries = backoff.Policy{First: 20 * time.Millisecond, Longest: 5 * time.Second, Factor: 1.2}

// Options are what a Copier needs.
type Options struct {
	Store    objects.Store
	Sessions *sessions.Registry
	Agents   sessions.Dialer
	Pods     *pods.Provisioner
	Requests *budget.Rate
	// Changed is told of each clone whose Progress is new.
	Changed func(types.NamespacedName)
}

// Progress is how far a copy is.
type Progress struct {
	// Obstacle is nil once the copy is whole, and a refusal if it never will be.
	Obstacle      error
	Notices       []string
	MaskedSecrets string
}

// Copier holds the copies that are under way, or not yet in a status.
type Copier struct {
	Options
	lifetime context.Context
	turns    *budget.Budget

	mutex sync.Mutex
	jobs  map[types.NamespacedName]*job
}

type job struct {
	pod      types.UID
	stop     func()
	progress Progress
}

// New returns a copier whose copies end with lifetime.
func New(lifetime context.Context, options Options) *Copier {
	turns := budget.New("clones", budget.Limits{PerNamespace: copiesPerNamespace, Total: math.MaxInt64})
	return &Copier{Options: options, lifetime: lifetime, turns: turns, jobs: map[types.NamespacedName]*job{}}
}

// Ensure starts the copy into a clone's pod, unless it has been started.
func (c *Copier) Ensure(clone *objects.Workspace, pod *corev1.Pod) Progress {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	name := client.ObjectKeyFromObject(clone)
	if known := c.jobs[name]; known != nil && known.pod == pod.UID {
		return known.progress
	} else if known != nil {
		known.stop()
	}
	ctx, stop := context.WithCancel(c.lifetime)
	started := &job{pod: pod.UID, stop: stop, progress: Progress{Obstacle: errCopying}}
	c.jobs[name] = started
	go c.run(ctx, &transfer{Copier: c, clone: clone, pod: pod, report: func(progress Progress) { c.report(name, started, progress) }})
	return started.progress
}

// Forget ends a workspace's copy, if it has one.
func (c *Copier) Forget(name types.NamespacedName) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if known := c.jobs[name]; known != nil {
		known.stop()
		delete(c.jobs, name)
	}
}

func (c *Copier) run(ctx context.Context, attempt *transfer) {
	for since := time.Now(); ; {
		progress := attempt.copyAll(ctx)
		if ctx.Err() != nil {
			return
		}
		if !obstacle.IsOrNil(progress.Obstacle) {
			progress.Obstacle = obstacle.Waiting("the copy broke off, and is being made again: " + progress.Obstacle.Error())
		}
		if attempt.report(progress); !obstacle.IsWaiting(progress.Obstacle) || retries.Sleep(ctx, since) != nil {
			return
		}
	}
}

func (c *Copier) report(name types.NamespacedName, of *job, progress Progress) {
	c.mutex.Lock()
	isNew := !errors.Is(progress.Obstacle, of.progress.Obstacle)
	of.progress = progress
	c.mutex.Unlock()
	if isNew {
		c.Changed(name)
	}
}
