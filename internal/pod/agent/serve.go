package agent

import (
	"cmp"
	"crypto/tls"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/pod/files"
	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/pod/seed"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/bulk"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const mostLogBytes = 256 << 20

// logBounds is how much full output a pod keeps, beside what its disk limit allows its commands.
func logBounds(diskLimit int64) spool.Bounds {
	quarter := cmp.Or(diskLimit/4, math.MaxInt64)
	return spool.Bounds{
		Layout:    spool.Layout{Memory: 16 << 10, Head: 64 << 20, Window: 16 << 20},
		DiskBytes: min(mostLogBytes, quarter), ArchiveDiskBytes: quarter, Retained: 1024,
	}
}

// shelfBound is small, since the shelf takes its room from the commands.
func shelfBound(plan podlayout.Plan, diskLimit int64) int64 {
	return min(mostLogBytes, cmp.Or(plan.StorageBytes/10, diskLimit/20, mostLogBytes))
}

// Serve runs the agent of an installed pod until the pod is deleted.
func Serve(root install.Root, address string, manager identity.PublicKey, plan podlayout.Plan) error {
	terminations := make(chan os.Signal, 1)
	signal.Notify(terminations, syscall.SIGTERM)
	// The agent's memory comes out of the command's limit.
	debug.SetGCPercent(50)

	seeded, err := seed.ReadResult(root)
	if err != nil {
		return err
	}
	key, err := root.Key()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address) //nolint:noctx // The address has no name to resolve.
	if err != nil {
		return err
	}
	supervisor, err := process.NewSupervisor()
	if err != nil {
		return err
	}
	agent, err := assemble(root, supervisor, plan, seeded)
	if err != nil {
		return err
	}
	listener = healthListener{bulk.Listener{Listener: listener}, func() {
		agent.mutex.Lock()
		defer agent.mutex.Unlock()
		supervisor.IsBusy()
	}}
	time.AfterFunc(rehearsalDelay, agent.rehearse)
	failed := make(chan error, 1)
	go func() {
		failed <- NewServer(agent.Handler(agent.files(root)), key.TLSConfig(manager)).ServeTLS(listener, "", "")
	}()
	for {
		select {
		case <-terminations:
			agent.Terminate()
		case <-agent.Done():
			return nil
		case err := <-failed:
			return err
		}
	}
}

func (a *Agent) files(root install.Root) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", files.Handler(a.locateFile))
	mux.Handle(streamapi.FilesClonePath, &files.Cloner{
		Path: root.Path, User: func() (users.Account, error) { return a.host.User("") }, Durable: a.host.Pod.Storage,
	})
	return mux
}

func assemble(root install.Root, supervisor *process.Supervisor, plan podlayout.Plan, seeded seed.Result) (*Agent, error) {
	supervisor.Warm()
	containerDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	dirs := execution.Dirs{
		Container: containerDir, Workspace: root.Path(podlayout.WorkspaceDir), Home: root.Path(podlayout.HomeDir),
		State: root.Path(podlayout.StateDir),
	}
	fresh := root.ConsumeFreshness()
	bounds := limits.Config{
		Cgroup: limits.Cgroup(root.Path("/sys/fs/cgroup")), MaxTasks: limits.DefaultMaxTasks,
		DiskPaths: strings.Split(os.Getenv(podlayout.DiskPathsVariable), "\n"), HasFiles: !fresh || seeded.HasFiles,
	}
	// Without a number there is no limit to keep.
	bounds.DiskBytes, _ = strconv.ParseInt(os.Getenv(podlayout.DiskLimitVariable), 10, 64)
	// If the agent is root, no other user may replace a script. If not, there is no other user.
	_ = os.Chmod(dirs.State, 0o711) //nolint:gosec // Each user must reach their own.
	host := execution.NewHost(supervisor, dirs, bounds, os.Environ())
	for index, kept := range plan.Kept {
		plan.Kept[index] = root.Path(kept)
	}
	if host.Pod = (execution.Pod{Plan: plan, Replaced: !fresh || seeded.Resumed}); fresh {
		host.Pod.Notices = seeded.Notices
	}
	openShelf := func() (*spool.Shelf, error) {
		return spool.OpenShelf(root.Path(podlayout.ShelfDir), shelfBound(plan, bounds.DiskBytes))
	}
	return New(host, spool.NewStore(dirs.State, logBounds(bounds.DiskBytes)), openShelf, fresh), nil
}

// NewServer returns the HTTP server of an agent.
func NewServer(handler http.Handler, config *tls.Config) *http.Server {
	return &http.Server{
		Handler: handler, TLSConfig: config, ReadHeaderTimeout: 10 * time.Second,
		// Pings end the sessions of a manager that vanished.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute, MaxReadFrameSize: agentapi.FrameBytes},
		// Anything in the pod can connect, and must not be able to fill its log with failed handshakes.
		ErrorLog: log.New(io.Discard, "", 0),
	}
}
