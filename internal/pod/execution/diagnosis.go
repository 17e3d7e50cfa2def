package execution

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	maxRecordedProcesses = 32
	maxRecordedWaits     = 16
	maxDistinctWaits     = 1024
	maxCommandBytes      = 256
	maxQuotedBytes       = 512
	sampleInterval       = 100 * time.Millisecond
	// describeLimit bounds what a diagnosis may add to a deadline: /proc can block on a stuck process.
	describeLimit = 250 * time.Millisecond
)

// Processes says what the command's first processes are doing now.
func (e *Execution) Processes(limit int) []*agentapi.Process {
	tree := e.tree.Load()
	if tree == nil {
		return nil
	}
	described := make(chan []process.Description, 1)
	go func() { described <- tree.Describe(limit) }()
	select {
	case all := <-described:
		return e.redactProcesses(all)
	case <-time.After(describeLimit):
		return nil
	}
}

func (e *Execution) redactProcesses(all []process.Description) []*agentapi.Process {
	redacted := make([]*agentapi.Process, len(all))
	for index, one := range all {
		redacted[index] = &agentapi.Process{
			Pid: int32(one.PID), ParentPid: int32(one.ParentPID), State: one.State, OnNetwork: one.Network,
			Name:      e.host.redact(one.Name, maxCommandBytes),
			Command:   e.host.redact(one.CommandLine, maxCommandBytes),
			WaitingOn: e.host.redact(one.On, maxCommandBytes),
		}
	}
	return redacted
}

type waitKey struct{ name, waitingOn string }

// sample counts what the processes wait on, if the order asks for it, until finish is called.
func (e *Execution) sample() (finish func() []*agentapi.Wait) {
	if !e.order.GetSampleWaits() {
		return func() []*agentapi.Wait { return nil }
	}
	stop, counted := make(chan struct{}), make(chan map[waitKey]*agentapi.Wait)
	go func() {
		waits := map[waitKey]*agentapi.Wait{}
		for ticks := time.Tick(sampleInterval); ; {
			select {
			case <-ticks:
				tally(waits, e.Processes(maxRecordedProcesses))
			case <-stop:
				counted <- waits
				return
			}
		}
	}()
	return func() []*agentapi.Wait {
		close(stop)
		waits := slices.SortedFunc(maps.Values(<-counted), func(a, b *agentapi.Wait) int {
			return cmp.Or(cmp.Compare(b.GetSamples(), a.GetSamples()), cmp.Compare(a.GetName(), b.GetName()))
		})
		return waits[:min(len(waits), maxRecordedWaits)]
	}
}

func tally(waits map[waitKey]*agentapi.Wait, processes []*agentapi.Process) {
	for _, one := range processes {
		key := waitKey{one.GetName(), cmp.Or(one.GetWaitingOn(), one.GetState())}
		if waits[key] == nil && len(waits) < maxDistinctWaits {
			waits[key] = &agentapi.Wait{Name: key.name, WaitingOn: key.waitingOn}
		}
		if wait := waits[key]; wait != nil {
			wait.Samples++
		}
	}
}
