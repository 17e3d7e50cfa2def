// Package attach connects callers to a running command. It passes their input on, and holds the command back
// where they would otherwise miss output. Both go on from the right byte after a lost connection.
package attach

import (
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Patience says how long a command is held back for a reader that is not connected.
type Patience struct {
	// Arrival is for one that the run has announced.
	Arrival time.Duration
	// Outage is for a lost connection, and HangUp for one that the manager saw the caller's side close.
	Outage, HangUp time.Duration
}

// DefaultPatience outlasts a restart of every manager.
var DefaultPatience = Patience{Arrival: 15 * time.Second, Outage: 2 * time.Minute, HangUp: 10 * time.Second}

// Pod is what the hubs of one pod share.
type Pod struct {
	Patience Patience

	mutex sync.Mutex
	// shared is how much of sharedBytes is taken.
	shared int
}

// NewPod returns a pod without hubs.
func NewPod() *Pod {
	return &Pod{Patience: DefaultPatience}
}

// Hub is one run's side of its attachments.
type Hub struct {
	Stdout, Stderr *Output

	pod   *Pod
	order *agentapi.Start
	done  chan struct{}

	mutex sync.Mutex
	// changed is broadcast after every change of what the mutex guards, in the outputs too.
	changed       sync.Cond
	callers       map[string]*caller
	input         input
	ended, closed bool
	overdue       *time.Timer
}

// NewHub returns the hub of a run that is about to start, and whose masked output goes to log.
func (p *Pod) NewHub(order *agentapi.Start, log spool.Log) *Hub {
	h := &Hub{pod: p, order: order, done: make(chan struct{}), callers: map[string]*caller{}}
	h.changed.L = &h.mutex
	h.Stdout, h.Stderr = newOutput(h, streamapi.Stdout, log.Stdout), newOutput(h, streamapi.Stderr, log.Stderr)
	if order.GetAwaitReader() {
		defer h.change()()
		h.callers[awaitedCaller] = &caller{Output: true}
		h.expire(h.callers[awaitedCaller], p.Patience.Arrival)
	}
	return h
}

// change locks the hub until the function that it returns is called.
func (h *Hub) change() (done func()) {
	h.mutex.Lock()
	return func() {
		h.mutex.Unlock()
		h.changed.Broadcast()
	}
}

func (h *Hub) isTerminal() bool { return h.order.GetInput() == agentapi.Start_TERMINAL }

func (h *Hub) output(stream streamapi.Stream) *Output {
	if stream == streamapi.Stderr {
		return h.Stderr
	}
	return h.Stdout
}

// End says that the command has ended with this result, and that all its output is here.
func (h *Hub) End(result *agentapi.Report) {
	defer h.change()()
	inResult := h.Stdout.isAllIn(result.GetStdout()) && h.Stderr.isAllIn(result.GetStderr())
	h.ended = true
	for id, one := range h.callers {
		needless := id == awaitedCaller && inResult
		if needless || (one.conn == nil && !one.Output) {
			h.remove(one, "")
		}
	}
	if h.closeIfUnused(); !h.closed {
		h.overdue = time.AfterFunc(streamapi.MaxReadAfterEnd, func() {
			defer h.change()()
			for _, one := range h.callers {
				h.remove(one, "the command ended an hour ago, and its output is no longer kept")
			}
		})
	}
}

// Done is closed once the command has ended and its callers have left.
func (h *Hub) Done() <-chan struct{} { return h.done }

func (h *Hub) closeIfUnused() {
	if !h.ended || h.closed || len(h.callers) > 0 {
		return
	}
	h.closed = true
	h.Stdout.free(h.pod)
	h.Stderr.free(h.pod)
	if !h.input.isBeingWritten {
		h.input.free(h.pod)
	}
	if h.overdue != nil {
		h.overdue.Stop()
	}
	close(h.done)
}
