package agent_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/agent"
	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func TestMain(m *testing.M) {
	process.RunShepherdIfAsked()
	os.Exit(m.Run())
}

func TestAgent(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(2 * time.Millisecond)
	RunSpecs(t, "agent")
}

var (
	supervisor *process.Supervisor
	workspace  = &agentapi.Assign{Owner: &agentapi.Owner{Uid: "ws", Name: "ws", Workspace: true}}
)

var _ = BeforeSuite(func() {
	var err error
	supervisor, err = process.NewSupervisor()
	Expect(err).NotTo(HaveOccurred())
})

type fixture struct {
	*agent.Agent
	server *httptest.Server
	dirs   execution.Dirs
}

func newAgent(fresh bool, files http.Handler) *fixture {
	temp := GinkgoT().TempDir
	f := &fixture{dirs: execution.Dirs{Container: "/", Workspace: temp(), Home: temp(), State: temp()}}
	bounds := spool.Bounds{Layout: spool.Layout{Memory: 1 << 10, Head: 1 << 20, Window: 1 << 10}, DiskBytes: 64 << 20, ArchiveDiskBytes: 64 << 20, Retained: 4}
	f.Agent = agent.New(execution.NewHost(supervisor, f.dirs, limits.Config{Cgroup: limits.Cgroup(temp())}, nil), spool.NewStore(f.dirs.State, bounds),
		func() (*spool.Shelf, error) { return spool.OpenShelf(f.dirs.State+"/logs", 4<<20) }, fresh)
	f.server = httptest.NewUnstartedServer(f.Handler(files))
	f.server.EnableHTTP2 = true
	f.server.StartTLS()
	DeferCleanup(f.server.Close)
	return f
}

// manager is the other end of one session.
type manager struct {
	stream *connect.BidiStreamForClient[agentapi.Order, agentapi.Update]

	sending sync.Mutex
	mutex   sync.Mutex
	latest  *agentapi.Status
	reports map[string]*agentapi.Report
}

func (f *fixture) connect() *manager {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	m := &manager{stream: agentapi.NewAgentClient(f.server.Client(), f.server.URL).Session(ctx), reports: map[string]*agentapi.Report{}}
	DeferCleanup(func() {
		cancel()
		_ = m.stream.CloseRequest()
	})
	m.send(nil)
	go func() {
		for update, err := m.stream.Receive(); err == nil; update, err = m.stream.Receive() {
			m.note(update)
		}
	}()
	Eventually(m.status).ShouldNot(BeNil())
	return m
}

func (m *manager) note(update *agentapi.Update) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.reports, update.GetReleased())
	if report := update.GetReport(); report != nil {
		m.reports[report.GetRun().GetUid()] = report
	} else if update.GetStatus() != nil {
		m.latest = update.GetStatus()
	}
}

func (m *manager) status() *agentapi.Status {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.latest
}

func (m *manager) report(uid string) *agentapi.Report {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.reports[uid]
}

func (m *manager) result(uid string) *agentapi.Report {
	GinkgoHelper()
	Eventually(func() bool { return m.report(uid).GetEnding() != nil }).Should(BeTrue())
	return m.report(uid)
}

func (m *manager) send(order *agentapi.Order) {
	GinkgoHelper()
	m.sending.Lock()
	defer m.sending.Unlock()
	Expect(m.stream.Send(order)).To(Succeed())
}

func (m *manager) start(uid, script string, changes ...func(*agentapi.Start)) {
	order := &agentapi.Start{Run: &agentapi.RunRef{Uid: uid}, Assign: workspace, Script: script, TimeoutMillis: 120_000, HeadBytes: 1 << 18, Spool: true}
	for _, change := range changes {
		change(order)
	}
	m.send(&agentapi.Order{Kind: &agentapi.Order_Start{Start: order}})
}

func (m *manager) abort(uid string) {
	m.send(&agentapi.Order{Kind: &agentapi.Order_Abort{Abort: &agentapi.Abort{Run: &agentapi.RunRef{Uid: uid}}}})
}

func (m *manager) release(uid string, retain time.Duration) {
	GinkgoHelper()
	m.send(&agentapi.Order{Kind: &agentapi.Order_Release{Release: &agentapi.Release{Uid: uid, RetainMillis: retain.Milliseconds()}}})
	Eventually(m.report).WithArguments(uid).Should(BeNil())
}

// retire returns whether the agent agreed.
func (m *manager) retire(condition agentapi.Retire_Condition, idle time.Duration) bool {
	GinkgoHelper()
	before := m.status()
	m.send(&agentapi.Order{Kind: &agentapi.Order_Retire{Retire: &agentapi.Retire{Condition: condition, IdleMillis: idle.Milliseconds()}}})
	Eventually(m.status).ShouldNot(BeIdenticalTo(before))
	return m.status().GetRetired()
}
