package agent

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/commandrun/commandrun/internal/pod/files"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// releaseLog keeps a released run's output and artifacts for as long as the order says.
func (a *Agent) releaseLog(held *run, order *agentapi.Release) {
	retain := time.Duration(order.GetRetainMillis()) * time.Millisecond
	if retain <= 0 || held.execution == nil || held.forgotten {
		held.log.Close()
		return
	}
	a.logs.Retain(order.GetUid(), held.log, retain)
	if order.GetShelve() {
		// A suspension must wait for the copy.
		a.busy++
		go a.shelve(order.GetUid(), held.log)
	}
}

func (a *Agent) shelve(uid string, log spool.Log) {
	defer a.endTransfer()
	// What the shelf does not take stays retained.
	if shelf, err := a.shelf(); err == nil && shelf.Put(uid, log) {
		a.logs.Drop(uid)
	}
}

func (a *Agent) forget(order *agentapi.Forget) {
	uid := order.GetUid()
	if delete(a.awaited, uid); order.GetKeepOutput() {
		return
	}
	if held := cmp.Or(a.runs[uid], a.beingRead[uid]); held != nil {
		held.forgotten = true
		return
	}
	a.logs.Drop(uid)
	if a.owner.GetWorkspace() {
		go func() {
			if shelf, err := a.shelf(); err == nil {
				shelf.Remove(uid)
			}
		}()
	}
}

func endedRun(log spool.Log) *run {
	ended := make(chan struct{})
	close(ended)
	return &run{log: log, ended: ended}
}

// findShelved returns nil for a run of which the agent has more than the shelf does. The caller closes the log.
func (a *Agent) findShelved(uid string) *run {
	if held, _ := a.lookUp(uid); held != nil || !a.servesWorkspace() {
		return nil
	}
	if shelf, err := a.shelf(); err == nil {
		if log, found := shelf.Open(uid); found {
			return endedRun(log)
		}
	}
	return nil
}

func (a *Agent) servesWorkspace() bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	// A container that has only just restarted has no owner yet.
	return a.owner.GetWorkspace() || !a.fresh
}

func (a *Agent) serveArtifact(response http.ResponseWriter, request *http.Request) {
	held := a.findRun(response, request)
	if held == nil {
		return
	}
	index, err := strconv.Atoi(request.PathValue("index"))
	if err != nil || index < 0 || index >= len(held.log.Artifacts) {
		http.Error(response, "the run has no such artifact", http.StatusNotFound)
		return
	}
	content, _ := held.log.Artifacts[index].Head()
	response.Header().Set("Content-Type", streamapi.BinaryContentType)
	http.ServeContent(files.LargeWrites{ResponseWriter: response}, request, "", time.Time{}, content)
}
