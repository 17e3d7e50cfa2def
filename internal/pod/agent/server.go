package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// handOverWait is how long a reader waits for a run that is bound but has not come yet.
	handOverWait     = 5 * time.Second
	maxLiveProcesses = 512
)

// Handler serves the agent. Its caller must admit only a manager.
func (a *Agent) Handler(files http.Handler) http.Handler {
	mux := http.NewServeMux()
	// Compression would cost more time than it saves, and a megabyte of memory.
	mux.Handle(agentapi.NewAgentHandler(a, connect.WithCompression("gzip", nil, nil)))
	mux.HandleFunc("GET "+streamapi.AgentRunsPath+"{uid}/log", a.serveLog)
	mux.HandleFunc("GET "+streamapi.AgentRunsPath+"{uid}/processes", a.serveProcesses)
	mux.HandleFunc("GET "+streamapi.AgentRunsPath+"{uid}/artifacts/{index}", a.serveArtifact)
	mux.HandleFunc("POST "+streamapi.AgentRunsPath+"{uid}/signal", a.serveSignal)
	sockets := make(socketLimit, maxSockets)
	mux.Handle("GET "+streamapi.AgentRunsPath+"{uid}/attach", sockets.admit(a.serveAttach))
	mux.HandleFunc("DELETE "+streamapi.AgentRunsPath+"{uid}/attach", a.serveHangUp)
	mux.Handle("GET "+streamapi.AgentPortsPath, sockets.admit(a.servePorts))
	mux.Handle(streamapi.AgentFilesPath, a.asOwner(files))
	mux.Handle(streamapi.AgentFilesPath+"/", a.asOwner(files))
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set(streamapi.AttachHeader, "true")
		mux.ServeHTTP(response, request)
	})
}

// asOwner admits requests for this pod's own workspace, and keeps it from being idle meanwhile.
func (a *Agent) asOwner(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if !a.beginTransfer(request.Header.Get(streamapi.OwnerHeader)) {
			http.Error(response, "the workspace's pod is starting or stopping", http.StatusServiceUnavailable)
			return
		}
		defer a.endTransfer()
		response.Header().Set(streamapi.UsersHeader, "true")
		if request.Method == http.MethodPut {
			ctx, interrupt := context.WithCancelCause(request.Context())
			defer interrupt(nil)
			upload := &guardedBody{ReadCloser: request.Body}
			defer a.host.Guard.Watch("", func(limits.Resource) {
				upload.diskIsFull.Store(true)
				interrupt(errDiskIsFull)
			})()
			request = request.WithContext(ctx)
			request.Body = upload
		}
		next.ServeHTTP(response, request)
	})
}

// locateFile is a files.Locator.
func (a *Agent) locateFile(runAs, path string) (users.Account, string, error) {
	a.mutex.Lock()
	assignment := a.assignment
	a.mutex.Unlock()
	user, err := a.host.User(runAs)
	if err == nil {
		path, err = a.host.Locate(assignment, user, path)
	}
	return user, path, err
}

var errDiskIsFull = fmt.Errorf("the pod is near its disk limit, past which it would be evicted: %w", syscall.ENOSPC)

// guardedBody fails an upload before it takes the pod past its disk limit.
type guardedBody struct {
	io.ReadCloser
	diskIsFull atomic.Bool
}

func (b *guardedBody) Read(buffer []byte) (int, error) {
	// Only once, so that the rest can be discarded.
	if b.diskIsFull.CompareAndSwap(true, false) {
		return 0, errDiskIsFull
	}
	return b.ReadCloser.Read(buffer)
}

func (a *Agent) beginTransfer(owner string) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.retired || !a.owner.GetWorkspace() || a.owner.GetUid() != owner {
		return false
	}
	a.busy++
	return true
}

func (a *Agent) endTransfer() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.endActivity()
}

func (a *Agent) serveProcesses(response http.ResponseWriter, request *http.Request) {
	held := a.findRun(response, request)
	if held == nil {
		return
	}
	processes := []streamapi.Process{}
	if held.execution != nil {
		for _, one := range held.execution.Processes(maxLiveProcesses) {
			processes = append(processes, streamapi.Process{
				PID: one.GetPid(), ParentPID: one.GetParentPid(), Command: one.GetCommand(), State: one.GetState(), WaitingOn: one.GetWaitingOn(),
			})
		}
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(processes)
}

// findRun answers the request itself when it returns nil.
func (a *Agent) findRun(response http.ResponseWriter, request *http.Request) *run {
	for patience := time.After(handOverWait); ; {
		held, arrival := a.lookUp(request.PathValue("uid"))
		switch {
		case held != nil:
			return held
		case arrival == nil:
			http.Error(response, "the pod no longer keeps this run's output", http.StatusGone)
			return nil
		}
		select {
		case <-arrival:
		case <-patience:
			http.Error(response, "the pod does not know this run", http.StatusNotFound)
			return nil
		}
	}
}

// lookUp returns the run; or a channel to wait on if it may still come; or neither.
func (a *Agent) lookUp(uid string) (*run, <-chan struct{}) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if log, retained := a.logs.Retained(uid); retained {
		return endedRun(log), nil
	}
	if held := cmp.Or(a.beingRead[uid], a.runs[uid]); held != nil && held.execution != nil {
		return held, nil
	}
	if a.runs[uid] != nil || a.past.includes(uid) {
		return nil, nil
	}
	if a.arrival == nil {
		a.arrival = make(chan struct{})
	}
	return nil, a.arrival
}

func (a *Agent) announceArrival() {
	if a.arrival != nil {
		close(a.arrival)
		a.arrival = nil
	}
}
