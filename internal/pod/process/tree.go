package process

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// ErrUntracked means that the command may have run, but its exit could not be observed.
var ErrUntracked = errors.New("the process that launches the command was killed before it could report")

// Exit is how a command's first process ended. Status means nothing when Err is set.
type Exit struct {
	Status unix.WaitStatus
	Err    error
	At     time.Time
}

// Usage is what a tree's ended processes consumed.
type Usage struct {
	CPU             time.Duration
	PeakMemoryBytes int64
}

func (u Usage) plus(child *unix.Rusage) Usage {
	return Usage{
		CPU:             u.CPU + time.Duration(child.Utime.Nano()+child.Stime.Nano()),
		PeakMemoryBytes: max(u.PeakMemoryBytes, child.Maxrss<<10),
	}
}

// Tree is a command and all its descendants.
type Tree struct {
	supervisor *Supervisor
	shepherd   *shepherd
	launch     *launch
	// Begun is just before the command is executed, and begunTicks the same by the clock of /proc.
	Begun      time.Time
	begunTicks uint64

	leaderPID atomic.Int64
	// orphaned is set once the shepherd is dead and the agent has adopted its children.
	orphaned               atomic.Bool
	started, exited, empty latch

	mutex sync.Mutex
	exit  Exit
	usage Usage
}

func newTree(supervisor *Supervisor, shepherd *shepherd, launch *launch) *Tree {
	return &Tree{
		supervisor: supervisor, shepherd: shepherd, launch: launch, Begun: time.Now(), begunTicks: ticksSinceBoot(),
		started: newLatch(), exited: newLatch(), empty: newLatch(),
	}
}

// AwaitStart reports whether the command may have been executed, once that is known.
func (t *Tree) AwaitStart() bool {
	<-t.started.done
	exit, _ := t.Outcome()
	_, failed := errors.AsType[*StartError](exit.Err)
	return !failed
}

// Exited is closed when the command's first process has ended.
func (t *Tree) Exited() <-chan struct{} { return t.exited.done }

// Outcome returns the exit, which is zero until Exited is closed, and the usage so far.
func (t *Tree) Outcome() (Exit, Usage) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.exit, t.usage
}

// Release gives the shepherd to another command, or ends it if processes are left. The tree must not be
// signalled afterwards.
func (t *Tree) Release() {
	if !t.empty.isSet() {
		go t.supervisor.keep(t)
		return
	}
	t.launch.cleanUp()
	t.supervisor.forget(t)
	t.supervisor.keepSpare(t.shepherd)
}

// leader is the command's first process while it lives, and otherwise 0.
func (t *Tree) leader() int {
	if t.exited.isSet() {
		return 0
	}
	return int(t.leaderPID.Load())
}

func (t *Tree) handle(news event) {
	switch news.Kind {
	case eventStarted:
		t.leaderPID.Store(int64(news.PID))
		t.started.set()
	case eventFailed:
		t.noteExit(Exit{Err: t.launch.explain(news.Errno)}, Usage{})
	case eventExited:
		t.noteExit(Exit{Status: news.Status}, news.Usage)
	case eventEmpty:
		t.mutex.Lock()
		t.usage = news.Usage
		t.mutex.Unlock()
		t.empty.set()
	case eventReady:
	}
}

func (t *Tree) noteExit(exit Exit, usage Usage) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.exited.isSet() {
		exit.At = time.Now()
		t.exit, t.usage = exit, usage
		t.started.set()
		t.exited.set()
	}
}

// adopt takes over from a dead shepherd. A quick command can kill it before it has told us the PID;
// the command is then the oldest session leader among the tree's processes.
func (t *Tree) adopt() {
	t.orphaned.Store(true)
	if t.started.isSet() {
		return
	}
	var oldest stat
	for member := range t.members() {
		if member.pid == member.session && (oldest.pid == 0 || member.startTicks < oldest.startTicks) {
			oldest = member
		}
	}
	if oldest.parent == t.supervisor.self {
		t.handle(event{Kind: eventStarted, PID: oldest.pid})
	} else {
		t.noteExit(Exit{Err: ErrUntracked}, Usage{})
	}
}

// noteIfEmpty stands in for a dead shepherd's last event.
func (t *Tree) noteIfEmpty() {
	for range t.members() {
		return
	}
	t.noteExit(Exit{Err: ErrUntracked}, Usage{})
	t.empty.set()
}

// latch is an event that happens once.
type latch struct {
	done chan struct{}
	set  func()
}

func newLatch() latch {
	done := make(chan struct{})
	return latch{done: done, set: sync.OnceFunc(func() { close(done) })}
}

func (l latch) isSet() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l latch) await(limit time.Duration) bool {
	select {
	case <-l.done:
		return true
	case <-time.After(limit):
		return l.isSet()
	}
}
