// Package execution runs one command from its order to its result: it drains the output, holds the
// deadlines and decides what ended it.
package execution

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

// Execution is one run of one command.
type Execution struct {
	// Hub has its attached callers.
	Hub *attach.Hub

	host           *Host
	order          *agentapi.Start
	place          place
	stdout, stderr *stream
	artifacts      []*spool.Spool
	// input is that of the latest attempt, if a caller feeds it.
	input liveInput
	// begun is closed once the command has a tree, or never will.
	begun     chan struct{}
	noteBegun func()
	signaling sync.Mutex
	stops     chan agentapi.Ending_Cause
	tree      atomic.Pointer[process.Tree]
	// blamed is the limit that the command was about to pass, if any.
	blamed atomic.Pointer[agentapi.Ending_Cause]

	mutex sync.Mutex
	// started is provisional until the command is executed: getting that far is not on its clock.
	started, lastOutput time.Time
	changed             chan struct{}
}

// New prepares an execution whose full output goes to log. The order's secrets are masked from now
// on, in every run of the pod.
func (h *Host) New(order *agentapi.Start, log spool.Log) *Execution {
	h.secrets.hold(order.GetEnv())
	e := &Execution{host: h, order: order, artifacts: log.Artifacts, started: time.Now(), stops: make(chan agentapi.Ending_Cause, 1)}
	e.Hub, e.begun = h.Attachments.NewHub(order, log), make(chan struct{})
	e.noteBegun = sync.OnceFunc(func() { close(e.begun) })
	limit := capture.Limit{Head: int(order.GetHeadBytes()), Tail: int(order.GetTailBytes())}
	e.stdout = newStream(limit, log.Stdout, e.Hub.Stdout, h.secrets.current, e.noteOutput)
	e.stderr = newStream(limit, log.Stderr, e.Hub.Stderr, h.secrets.current, e.noteOutput)
	return e
}

// Run executes the command and returns its result. It is called once.
func (e *Execution) Run() *agentapi.Report {
	defer e.host.secrets.letGo(e.order.GetEnv())
	ending := e.execute()
	e.noteBegun()
	if ending.GetCause() != agentapi.Ending_START_FAILED {
		e.keepArtifacts(ending)
	}
	if e.order.GetInput() != agentapi.Start_STORED {
		ending.InputBytes = new(e.Hub.Input().Bytes)
	}
	result := e.Snapshot()
	result.Ending = ending
	e.Hub.End(result)
	return result
}

// Stop ends the command for the given cause, unless something else has ended it first.
func (e *Execution) Stop(cause agentapi.Ending_Cause) {
	select {
	case e.stops <- cause:
	default:
	}
}

// Snapshot returns the output so far, while the command runs.
func (e *Execution) Snapshot() *agentapi.Report {
	started, _ := e.times()
	return &agentapi.Report{
		Run: e.order.GetRun(), StartedUnixNanos: started.UnixNano(),
		Stdout: e.stdout.excerpt(), Stderr: e.stderr.excerpt(),
	}
}

// NextOutput returns a channel that is closed when more output comes.
func (e *Execution) NextOutput() <-chan struct{} {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return e.changed
}

func (e *Execution) noteOutput() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.lastOutput = time.Now()
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}

func (e *Execution) noteStart(tree *process.Tree) {
	e.tree.Store(tree)
	e.noteBegun()
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.started = tree.Begun
}

func (e *Execution) times() (started, lastOutput time.Time) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.started, e.lastOutput
}

func (e *Execution) execute() *agentapi.Ending {
	var ending *agentapi.Ending
	var err error
	if e.place, err = e.host.placeOf(e.order); err == nil {
		ending, err = e.attempt()
	}
	if failure, failed := errors.AsType[*process.StartError](err); failed && failure.AtProcessLimit && e.host.Guard.MakeRoom() {
		e.stdout.reopen()
		e.stderr.reopen()
		ending, err = e.attempt()
	}
	if err != nil {
		ending = failedStart(err)
	}
	ending.Notices = e.place.notices
	if news := e.host.news.Swap(nil); news != nil {
		ending.Detail = strings.TrimPrefix(ending.GetDetail()+". "+*news, ". ")
	}
	return ending
}

// attempt returns an error only if the command certainly did not run.
func (e *Execution) attempt() (*agentapi.Ending, error) {
	killsBefore := e.host.Cgroup.OOMKills()
	tree, err := e.start()
	if input := e.input; input != nil {
		defer input.stop()
		go e.feed(input, tree)
	}
	if err != nil {
		_ = e.seal()
		return nil, err
	}
	e.noteStart(tree)
	defer tree.Release()
	defer e.forgetTree()

	finishSampling, finishWatching := e.sample(), e.host.Guard.Watch(e.order.GetRun().GetUid(), e.blame)
	ending := &agentapi.Ending{Cause: e.awaitEnd(tree)}
	ending.Waits = finishSampling()
	e.windUp(tree, ending)
	finishWatching()

	exit, usage := tree.Outcome()
	ending.CpuMillis, ending.PeakMemoryBytes = usage.CPU.Milliseconds(), usage.PeakMemoryBytes
	if _, failed := errors.AsType[*process.StartError](exit.Err); failed {
		return nil, exit.Err
	}
	recordExit(ending, exit, tree.Begun)
	switch blamed := e.blamed.Load(); {
	case ending.GetCause() != agentapi.Ending_EXITED:
	case blamed != nil:
		ending.Cause = *blamed
	case ending.GetExitCode() != 0 && e.host.Cgroup.OOMKills() > killsBefore:
		blameMemory(ending)
	}
	return ending, nil
}

var limitCauses = map[limits.Resource]agentapi.Ending_Cause{
	limits.Memory: agentapi.Ending_OUT_OF_MEMORY, limits.Disk: agentapi.Ending_DISK_LIMIT, limits.Processes: agentapi.Ending_PROCESS_LIMIT,
}

// blame comes before the guard's kill, so that the command's death is not taken for its own doing.
func (e *Execution) blame(lacking limits.Resource) {
	e.blamed.CompareAndSwap(nil, new(limitCauses[lacking]))
	e.Stop(limitCauses[lacking])
}

func (e *Execution) start() (*process.Tree, error) {
	e.input = nil
	files, err := e.connect()
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	if err != nil {
		return nil, err
	}
	return e.host.supervisor.Start(process.Command{
		ID: e.order.GetRun().GetUid(), Args: e.order.GetCommand(), Script: e.order.GetScript(),
		ScriptDir: e.host.dirs.State, Env: e.place.env, Dir: e.place.dir, User: e.place.user, Files: files,
		OnTerminal: e.order.GetInput() == agentapi.Start_TERMINAL,
		Redact:     func(text string) string { return e.host.redact(text, maxQuotedBytes) },
	})
}
