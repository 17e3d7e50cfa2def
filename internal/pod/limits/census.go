package limits

import (
	"slices"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/pod/process"
)

const (
	// notable is the growth in bytes from which a command is a suspect.
	notable = 4 * mebibyte
	// The history covers half a minute, or more where there are so many processes that a census is costly.
	censusInterval, restPerTask, historyLength = 500 * time.Millisecond, 2 * time.Millisecond, 60
)

type measure func(process.Consumption) int64

func tasks(used process.Consumption) int64  { return used.Tasks }
func memory(used process.Consumption) int64 { return used.MemoryBytes }
func onDisk(used process.Consumption) int64 { return used.DiskBytes }

// offDisk is what went to files in memory, and to pipes.
func offDisk(used process.Consumption) int64 { return used.WrittenBytes - used.DiskBytes }

type usage struct {
	process.Consumption
	group *process.Group
}

// census is what each command's processes use, by ID.
type census map[string]usage

func takeCensus(supervisor *process.Supervisor) census {
	taken := census{}
	for id, group := range supervisor.Groups() {
		taken[id] = usage{group.Consumption(), group}
	}
	return taken
}

// largest returns nil unless some group has at least that much.
func (c census) largest(of measure, least int64) *process.Group {
	return c.largestSince(nil, of, least)
}

func (c census) largestSince(before map[string]process.Consumption, of measure, least int64) (found *process.Group) {
	for id, now := range c {
		if growth := of(now.Consumption) - of(before[id]); growth >= least {
			found, least = now.group, growth
		}
	}
	return found
}

func (c census) total(of measure) (sum int64) {
	for _, one := range c {
		sum += of(one.Consumption)
	}
	return sum
}

// history tells the command that is growing from a large one that has long been there.
type history struct {
	// These belong to record. work is that at the latest census.
	latest map[string]process.Consumption
	work   work
	rest   time.Duration
	next   time.Time

	mutex sync.Mutex
	// past is the newest first.
	past []moment
}

// moment is an earlier census, with the bytes that files in memory took then.
type moment struct {
	groups map[string]process.Consumption
	shared int64
}

// record repeats the last census if no command has worked since.
func (h *history) record(supervisor *process.Supervisor, done work, shared int64) {
	began := time.Now()
	if began.Before(h.next) {
		return
	}
	if h.work.advance(done) {
		now := takeCensus(supervisor)
		h.latest, h.rest = map[string]process.Consumption{}, max(censusInterval, restPerTask*time.Duration(now.total(tasks)))
		for id, one := range now {
			h.latest[id] = one.Consumption
		}
	}
	h.next = began.Add(h.rest)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	// Fewer are kept of many groups, since the agent's memory is the pod's.
	const maxEntries = 8192
	h.past = slices.Insert(h.past[:min(len(h.past), historyLength-1, maxEntries/(1+len(h.latest)))], 0, moment{h.latest, shared})
}

// baselines are the moments to compare with, the latest first. They pass over the newest census, which may
// be too recent to show who is faster.
func (h *history) baselines() []moment {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	switch len(h.past) {
	case 0:
		return []moment{{}}
	case 1:
		return []moment{{shared: h.past[0].shared}}
	default:
		return slices.Clone(h.past[1:])
	}
}

// fastest returns the group that has grown most in the shortest time in which any has grown by that much.
func (h *history) fastest(now census, of measure, least int64) *process.Group {
	for _, before := range h.baselines() {
		if found := now.largestSince(before.groups, of, least); found != nil {
			return found
		}
	}
	return nil
}

// fastestInMemory is fastest for memory, of which shared bytes are files. Those belong to no process, so
// their growth is laid to whoever wrote most, and to no one if their writer has ended.
func (h *history) fastestInMemory(now census, shared int64) (culprit *process.Group, grew bool) {
	for _, before := range h.baselines() {
		inFiles := shared - before.shared
		if found := now.largestSince(before.groups, memory, max(notable, inFiles/2)); found != nil {
			return found, true
		} else if inFiles >= notable {
			return now.largestSince(before.groups, offDisk, inFiles/2), true
		}
	}
	return nil, false
}
