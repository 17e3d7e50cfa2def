// Package limits ends the command that is about to take its pod past a limit. Left to the kernel or the
// kubelet, that would cost every run in the container, or the pod with its files.
package limits

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/pod/process"
)

const (
	mebibyte = 1 << 20
	// The guard looks again before anything that grows this fast could reach a limit.
	fastestBytesPerSecond       = 2 << 30
	shortestPause, longestPause = 2 * time.Millisecond, time.Second
	// forkPause is as long as processes may multiply unseen.
	forkPause = 100 * time.Millisecond
	// DefaultMaxTasks bounds a pod's processes and threads where its node does not.
	DefaultMaxTasks = 8192
)

// Resource is what a pod can run out of.
type Resource string

// The resources, as they read in a sentence.
const (
	Memory    Resource = "memory"
	Disk      Resource = "disk space"
	Processes Resource = "process IDs"
)

// Config is what the guard knows about its container.
type Config struct {
	Cgroup Cgroup
	// DiskBytes is the limit of what is written below DiskPaths, or 0. "/" stands for the image's own files.
	DiskBytes int64
	DiskPaths []string
	// HasFiles is set if an earlier container may have written there.
	HasFiles bool
	MaxTasks int64
}

// Guard watches for as long as a command has a process.
type Guard struct {
	config     Config
	supervisor *process.Supervisor
	// killedKept is told of processes that were ended long after their command.
	killedKept func(name string, lacking Resource)
	history    history
	memory     ceiling
	disk       diskUse
	wakes      []chan struct{}
	// headroom and shared are the memory as of the work that checkCgroup has checked.
	checked          work
	headroom, shared int64

	mutex sync.Mutex
	// active is in the order of their start.
	active []*activity
}

// activity is a running command, or an upload.
type activity struct {
	id    string
	blame func(Resource)
}

// NewGuard returns a guard that is at rest.
func NewGuard(config Config, supervisor *process.Supervisor, killedKept func(name string, lacking Resource)) *Guard {
	g := &Guard{config: config, supervisor: supervisor, killedKept: killedKept}
	g.disk.start(config)
	// Measuring the disk may take seconds, in which memory must still be watched.
	for _, check := range []func() time.Duration{g.checkCgroup, g.checkDisk} {
		wake := make(chan struct{}, 1)
		g.wakes = append(g.wakes, wake)
		go g.repeat(wake, check)
	}
	return g
}

// repeat sleeps first, so that a quick command is over before anything is read.
func (g *Guard) repeat(wake <-chan struct{}, check func() (pause time.Duration)) {
	const firstPause = 10 * time.Millisecond
	for range wake {
		for time.Sleep(firstPause); g.supervisor.IsBusy() || len(g.activities()) > 0; {
			time.Sleep(check())
		}
	}
}

// Watch calls blame if the command with that ID is about to be killed, or if an upload must stop. It
// may still do so during finish, for one that filled the disk and ended at once.
func (g *Guard) Watch(id string, blame func(Resource)) (finish func()) {
	watched := &activity{id, blame}
	g.mutex.Lock()
	g.active = append(g.active, watched)
	g.mutex.Unlock()
	for _, wake := range g.wakes {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	return func() {
		if headroom, _ := g.disk.estimate(); headroom <= 0 || g.disk.urgent.Load() {
			g.checkDisk()
		}
		g.mutex.Lock()
		defer g.mutex.Unlock()
		g.active = slices.DeleteFunc(g.active, func(other *activity) bool { return other == watched })
	}
}

func (g *Guard) activities() []*activity {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return slices.Clone(g.active)
}

func (g *Guard) checkCgroup() time.Duration {
	done := workIn(g.config.Cgroup)
	if g.checked.advance(done) {
		g.checkTasks()
		g.headroom, g.shared = g.checkMemory()
	}
	g.history.record(g.supervisor, done, g.shared)
	return min(pauseFor(g.headroom), forkPause)
}

func (g *Guard) checkTasks() {
	if g.config.MaxTasks > 0 && g.config.Cgroup.tasks() > g.config.MaxTasks {
		now := takeCensus(g.supervisor)
		const manyTasks = 64
		g.end(cmp.Or(g.history.fastest(now, tasks, manyTasks), now.largest(tasks, 1)), Processes)
	}
}

func (g *Guard) checkMemory() (headroom, shared int64) {
	limit := g.config.Cgroup.memoryLimit()
	if limit == 0 {
		return math.MaxInt64, 0
	}
	margin := min(32*mebibyte, limit/8)
	held, shared := g.config.Cgroup.memoryHeld()
	if held >= g.memory.level(limit, margin, held) {
		now := takeCensus(g.supervisor)
		culprit, grew := g.history.fastestInMemory(now, shared)
		if !grew {
			culprit = now.largest(memory, margin)
		}
		g.end(culprit, Memory)
		held, _ = g.config.Cgroup.memoryHeld()
		g.memory.raiseAbove(limit, held)
	}
	return g.memory.level(limit, margin, held) - held, shared
}

func (g *Guard) end(culprit *process.Group, lacking Resource) {
	if culprit == nil {
		return
	}
	active := g.activities()
	if index := slices.IndexFunc(active, func(one *activity) bool { return one.id == culprit.ID }); index >= 0 {
		active[index].blame(lacking)
	} else {
		g.killedKept(culprit.Name, lacking)
	}
	g.supervisor.KillGroup(culprit)
}

// MakeRoom is for a command that could not start at the node's process limit, which the container cannot
// see. It ends the largest of what earlier commands have left, if all that outweighs the running ones.
func (g *Guard) MakeRoom() (made bool) {
	const wanted = 64
	now, running := takeCensus(g.supervisor), int64(0)
	for _, one := range g.activities() {
		running += now[one.id].Tasks
		delete(now, one.id)
	}
	if now.total(tasks) <= max(running, wanted) {
		return false
	}
	for freed := int64(0); freed < wanted; {
		culprit := now.largest(tasks, 1)
		freed += now[culprit.ID].Tasks
		delete(now, culprit.ID)
		g.end(culprit, Processes)
	}
	return true
}

func pauseFor(headroom int64) time.Duration {
	return min(max(timeToFill(headroom), shortestPause), longestPause)
}

func timeToFill(bytes int64) time.Duration {
	return time.Duration(float64(bytes) / fastestBytesPerSecond * float64(time.Second))
}

// ceiling is the use at which the guard acts. Ending a command does not remove its files, so it then moves
// up a little, or the command that removes them would be ended too.
type ceiling struct {
	raised int64
}

func (c *ceiling) level(limit, margin, used int64) int64 {
	if used < limit-margin {
		c.raised = 0
	}
	return max(limit-margin, c.raised)
}

func (c *ceiling) raiseAbove(limit, used int64) {
	c.raised = used + mebibyte + max(0, limit-used)/8
}
