package execution_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// These tests start real processes, outside any container. Those that signal broadly, fork without end
// or exhaust memory are in the end-to-end suite.

func TestMain(m *testing.M) {
	process.RunShepherdIfAsked()
	os.Exit(m.Run())
}

func TestExecution(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "execution")
}

var (
	supervisor *process.Supervisor
	dirs       execution.Dirs
	bounds     limits.Config
	host       *execution.Host
)

var _ = BeforeSuite(func() {
	var err error
	supervisor, err = process.NewSupervisor()
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(func() {
	temp := GinkgoT().TempDir
	dirs = execution.Dirs{Container: "/", Workspace: temp(), Home: temp(), State: temp()}
	bounds = limits.Config{Cgroup: limits.Cgroup(temp())}
	host = execution.NewHost(supervisor, dirs, bounds, nil)
})

type order = agentapi.Start

func script(text string) *order { return &order{Script: text} }

func command(args ...string) *order { return &order{Command: args} }

type running struct {
	*execution.Execution
	result chan *agentapi.Report
}

// start gives the order what it lacks to be valid.
func start(given *order) running {
	given.Run = &agentapi.RunRef{Uid: rand.Text()}
	if given.GetTimeoutMillis() == 0 {
		given.TimeoutMillis = 60_000
	}
	if given.GetHeadBytes()+given.GetTailBytes() == 0 {
		given.HeadBytes = 1 << 20
	}
	started := running{host.New(given, spool.NewStore(dirs.State, spool.Bounds{Layout: spool.Layout{Window: 1}}).NewLog()), make(chan *agentapi.Report, 1)}
	go func() { started.result <- started.Run() }()
	return started
}

func (r running) await() (result *agentapi.Report) {
	GinkgoHelper()
	Eventually(r.result).Should(Receive(&result))
	return result
}

func (r running) awaitOutput(text string) {
	GinkgoHelper()
	Eventually(func() string { return stdout(r.Snapshot()) }).Should(ContainSubstring(text))
}

func run(given *order) *agentapi.Report {
	GinkgoHelper()
	return start(given).await()
}

func stdout(report *agentapi.Report) string {
	return string(report.GetStdout().GetHead()) + string(report.GetStdout().GetTail())
}

func endWith(cause agentapi.Ending_Cause, exitCode int32) types.GomegaMatcher {
	return HaveField("Ending", And(HaveField("Cause", cause), HaveField("ExitCode", HaveValue(Equal(exitCode)))))
}

func succeedWith(output string) types.GomegaMatcher {
	return And(endWith(agentapi.Ending_EXITED, 0), WithTransform(stdout, Equal(output)))
}

func writeFile(name, content string, mode os.FileMode) string {
	GinkgoHelper()
	path := filepath.Join(dirs.Workspace, name)
	Expect(os.WriteFile(path, []byte(content), mode)).To(Succeed())
	return path
}

// alive returns those of the PIDs in a command's output that exist, as zombies too.
func alive(report *agentapi.Report) (found []int) {
	GinkgoHelper()
	for word := range strings.FieldsSeq(stdout(report)) {
		pid, err := strconv.Atoi(word)
		Expect(err).NotTo(HaveOccurred())
		if _, err := os.Stat("/proc/" + word); err == nil {
			found = append(found, pid)
		}
	}
	return found
}
