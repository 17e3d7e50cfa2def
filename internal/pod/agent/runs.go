package agent

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	// snapshotDelay is short enough to catch what a command prints just before it exhausts the memory
	// and takes the container with it, and long enough that a quick command sends only its result.
	snapshotDelay = 10 * time.Millisecond
	// All runs of a pod share these: how much their snapshots hold, and how fast they are renewed.
	snapshotBytes, snapshotBytesPerSecond = 1 << 20, 200_000
)

// run is a run that the agent holds. Its fields other than report, released and forgotten never change.
type run struct {
	// execution is nil for a run that ended without starting.
	execution *execution.Execution
	log       spool.Log
	ended     chan struct{}
	report    *agentapi.Report
	// released is the order that has to wait for its readers.
	released *agentapi.Release
	// forgotten is set if its log is not to be retained, whatever that order says.
	forgotten bool
}

func (r *run) stop(cause agentapi.Ending_Cause) {
	if r.execution != nil {
		r.execution.Stop(cause)
	}
}

func (a *Agent) start(order *agentapi.Start) {
	ref := order.GetRun()
	if a.knows(ref) {
		return
	}
	if refusal := a.assign(order.GetAssign()); refusal != "" {
		a.holdUnstarted(ref, agentapi.Ending_REFUSED, refusal)
		return
	}
	log := a.logs.NewLog()
	if order.GetArchiveBytes() > 0 {
		log = a.logs.NewArchivedLog(order.GetArchiveBytes(), len(order.GetArtifacts()))
	} else if !order.GetSpool() {
		log.Close()
	}
	held := &run{execution: a.host.New(order, log), log: log, ended: make(chan struct{})}
	held.report = held.execution.Snapshot()
	a.runs[ref.GetUid()] = held
	a.busy++
	a.announceArrival()
	go a.sendSnapshots(held)
	go a.execute(held)
}

func (a *Agent) abort(ref *agentapi.RunRef) {
	if a.knows(ref) {
		a.runs[ref.GetUid()].stop(agentapi.Ending_ABORTED)
	} else {
		a.holdUnstarted(ref, agentapi.Ending_NEVER_STARTED, "")
	}
}

// knows reports whether the run has been here. If it has been released, the sender has a stale view or
// the stored result is lost, so the agent holds it again as a run whose outcome is unknown.
func (a *Agent) knows(ref *agentapi.RunRef) bool {
	if a.runs[ref.GetUid()] == nil && a.past.mayInclude(ref) {
		a.holdUnstarted(ref, agentapi.Ending_UNKNOWN, "the agent has already dealt with this run and no longer holds its result")
	}
	return a.runs[ref.GetUid()] != nil
}

func (a *Agent) holdUnstarted(ref *agentapi.RunRef, cause agentapi.Ending_Cause, detail string) {
	held := &run{log: a.logs.NewLog(), ended: make(chan struct{})}
	a.runs[ref.GetUid()] = held
	a.end(held, &agentapi.Report{Run: ref, Ending: &agentapi.Ending{Cause: cause, Detail: detail}})
}

func (a *Agent) execute(held *run) {
	result := held.execution.Run()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if isClosed(held.execution.Hub.Done()) {
		a.endActivity()
	} else {
		// Announced before the result, at which a manager would delete the pod.
		a.beingRead[result.GetRun().GetUid()] = held
		a.announceReading()
		go a.awaitReaders(result.GetRun().GetUid(), held)
	}
	a.end(held, result)
}

func (a *Agent) awaitReaders(uid string, held *run) {
	<-held.execution.Hub.Done()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	delete(a.beingRead, uid)
	a.announceReading()
	a.endActivity()
	if held.released != nil {
		a.releaseLog(held, held.released)
	}
}

// announceReading is not for a workspace, which its readers keep by counting as activity.
func (a *Agent) announceReading() {
	if !a.owner.GetWorkspace() {
		a.announce(statusTopic)
	}
}

func (a *Agent) end(held *run, result *agentapi.Report) {
	held.report = result
	close(held.ended)
	a.announce(result.GetRun().GetUid())
}

// sendSnapshots keeps the manager's copy of the output recent, for when the pod dies.
func (a *Agent) sendSnapshots(held *run) {
	// The first one is due without output too: it tells a manager that the run has started.
	for pause := snapshotDelay; ; {
		select {
		case <-held.ended:
			return
		case <-time.After(pause):
		}
		output := held.execution.NextOutput()
		snapshot := held.execution.Snapshot()
		sharing := a.publish(held, snapshot)
		due := time.Now().Add(time.Duration(sharing*proto.Size(snapshot)) * time.Second / snapshotBytesPerSecond)
		select {
		case <-held.ended:
			return
		case <-output:
		}
		pause = max(snapshotDelay, time.Until(due))
	}
}

// publish returns among how many runs it has shared the room.
func (a *Agent) publish(held *run, snapshot *agentapi.Report) (sharing int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	sharing = max(1, a.busy)
	for _, stream := range []*agentapi.Excerpt{snapshot.GetStdout(), snapshot.GetStderr()} {
		if share := snapshotBytes / sharing / 2; len(stream.GetHead())+len(stream.GetTail()) > share {
			stream.Shrink(capture.Limit{Head: share / 2, Tail: share / 2})
		}
	}
	if held.report.GetEnding() == nil {
		held.report = snapshot
		a.announce(snapshot.GetRun().GetUid())
	}
	return sharing
}

func (a *Agent) release(order *agentapi.Release) {
	held := a.runs[order.GetUid()]
	if held == nil || held.report.GetEnding() == nil {
		return
	}
	delete(a.runs, order.GetUid())
	a.past.add(held.report.GetRun())
	if order.GetAwaitsArchive() && !held.forgotten {
		a.awaited[order.GetUid()] = struct{}{}
	}
	if a.beingRead[order.GetUid()] == held {
		held.released = order
	} else {
		a.releaseLog(held, order)
	}
	a.announce(order.GetUid())
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (r *run) nextOutput() <-chan struct{} {
	if r.execution == nil {
		return nil
	}
	return r.execution.NextOutput()
}
