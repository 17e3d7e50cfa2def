//go:build e2e && linux

// Package gvisor_test runs the agent as PID 1 of a gVisor sandbox, without a kubelet. The sandbox has this
// machine's files, read-only, and its own processes.
package gvisor_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

func TestGVisor(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "gVisor")
}

const bundle = `{"ociVersion": "1.0.0", "root": {"path": "/", "readonly": true},
	"process": {"args": [%[1]q, "--root=%[2]s", "--listen=%[3]s", "--manager-key=%[4]s", "serve"], "cwd": "/", "noNewPrivileges": true},
	"mounts": [{"destination": "/proc", "type": "proc"}, {"destination": "/dev", "type": "tmpfs"}, {"destination": "/dev/pts", "type": "devpts"},
		{"destination": %[2]q, "source": %[2]q, "type": "bind", "options": ["rw"]}],
	"linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}, {"type": "uts"}]}}`

var agentBinary string

var _ = BeforeSuite(func() {
	var err error
	agentBinary, err = gexec.BuildWithEnvironment("github.com/commandrun/commandrun/cmd/agent", []string{"CGO_ENABLED=0"}, "-trimpath")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(gexec.CleanupBuildArtifacts)
})

type sandbox struct {
	stream *connect.BidiStreamForClient[agentapi.Order, agentapi.Update]
}

func startSandbox() sandbox {
	GinkgoHelper()
	root, state := install.Root(GinkgoT().TempDir()), GinkgoT().TempDir()
	for _, dir := range []string{podlayout.StateDir, podlayout.FilesVolume, podlayout.ScratchVolume, podlayout.WorkspaceDir, "/dev"} {
		Expect(os.MkdirAll(root.Path(dir), 0o755)).To(Succeed())
	}
	Expect(kit.Program(agentBinary, "--root="+string(root), podlayout.VerbInstall)).To(BeEmpty())
	Expect(kit.Program(agentBinary, "--root="+string(root), podlayout.VerbSeed)).To(BeEmpty())
	agentKey, err := root.Key()
	Expect(err).NotTo(HaveOccurred())
	managerKey, err := identity.Derive(identity.NewSeed())
	Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	address := listener.Addr().String()
	Expect(listener.Close()).To(Succeed())

	Expect(os.WriteFile(filepath.Join(state, "config.json"), fmt.Appendf(nil, bundle, root.Path(podlayout.AgentBinary), root, address, managerKey.Public), 0o600)).To(Succeed())
	runsc := func(args ...string) *exec.Cmd {
		flags := []string{"--root=" + state, "--network=host", "--ignore-cgroups", "--overlay2=none", fmt.Sprintf("--rootless=%t", os.Getuid() != 0)}
		return exec.Command(kit.InRepository("bin/tools/runsc"), append(flags, args...)...)
	}
	running, err := gexec.Start(runsc("run", "--bundle", state, "agent"), GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		_ = runsc("delete", "--force", "agent").Run()
		Eventually(running).Should(gexec.Exit())
	})

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	DeferCleanup(cancel)
	transport := &http.Transport{TLSClientConfig: managerKey.TLSConfig(agentKey.Public), ForceAttemptHTTP2: true}
	var started sandbox
	Eventually(func() (*agentapi.Update, error) {
		started.stream = agentapi.NewAgentClient(&http.Client{Transport: transport}, "https://"+address).Session(ctx)
		_ = started.stream.Send(nil)
		return started.stream.Receive()
	}).ShouldNot(BeNil())
	return started
}

// run returns the ending, and the standard output.
func (s sandbox) run(order *agentapi.Start) (*agentapi.Ending, string) {
	GinkgoHelper()
	order.Run, order.HeadBytes = &agentapi.RunRef{Uid: rand.Text()}, 1000
	order.Assign = &agentapi.Assign{Owner: &agentapi.Owner{Uid: "workspace", Workspace: true}}
	if order.GetTimeoutMillis() == 0 {
		order.TimeoutMillis = 30_000
	}
	Expect(s.stream.Send(&agentapi.Order{Kind: &agentapi.Order_Start{Start: order}})).To(Succeed())
	for {
		update, err := s.stream.Receive()
		Expect(err).NotTo(HaveOccurred(), "the agent has gone")
		if report := update.GetReport(); report.GetEnding() != nil {
			return report.GetEnding(), string(report.GetStdout().GetHead())
		}
	}
}

var _ = DescribeTable("the agent under gVisor serves on after a command that",
	func(order *agentapi.Start, cause agentapi.Ending_Cause, output string) {
		agent := startSandbox()
		ending, printed := agent.run(order)
		Expect(ending).To(HaveField("Cause", cause), "%v", ending)
		Expect(printed).To(Equal(output))
		_, printed = agent.run(&agentapi.Start{Script: "sleep 0.3; dmesg | grep -c 'Starting gVisor'; grep -lx sleep /proc/[0-9]*/comm"})
		Expect(printed).To(Equal("1\n"))
	},
	Entry("leaves its input unread", &agentapi.Start{Script: "echo ran", Stdin: strings.Repeat("x", 4<<20)}, agentapi.Ending_EXITED, "ran\n"),
	Entry("sends it every signal that can be ignored",
		&agentapi.Start{Script: "for s in $(seq 64); do case $s in 9|19) ;; *) kill -$s 1;; esac; done; echo ran"}, agentapi.Ending_EXITED, "ran\n"),
	Entry("has no signal ignored itself", &agentapi.Start{Script: "yes | head -1; echo ${PIPESTATUS[0]}"}, agentapi.Ending_EXITED, "y\n141\n"),
	Entry("floods its output", &agentapi.Start{Script: "head -c 100000000 /dev/zero >&2; echo ran"}, agentapi.Ending_EXITED, "ran\n"),
	Entry("leaves a daemon behind", &agentapi.Start{Script: "(setsid sleep 600 &); echo ran"}, agentapi.Ending_EXITED, "ran\n"),
	Entry("passes its deadline with a child that ignores SIGTERM",
		&agentapi.Start{Script: "trap '' TERM; echo ran; (setsid sleep 600 &); sleep 600", TimeoutMillis: 2000}, agentapi.Ending_DEADLINE, "ran\n"),
	Entry("has a terminal", &agentapi.Start{Script: "stty size", Input: agentapi.Start_TERMINAL}, agentapi.Ending_EXITED, "24 80\r\n"),
	Entry("does not exist", &agentapi.Start{Command: []string{"absent"}}, agentapi.Ending_START_FAILED, ""),
)
