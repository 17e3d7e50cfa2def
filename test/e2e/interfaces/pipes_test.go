//go:build e2e

package interfaces_test

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/coder/websocket"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

func named(run string) *v1alpha1.CommandRun {
	found := &v1alpha1.CommandRun{}
	found.Namespace, found.Name = ns.Name, run
	return found
}

// startUnread returns the stdout of a program, which waits while that is not read.
func startUnread(command *exec.Cmd) *os.File {
	GinkgoHelper()
	unread, stdout, err := os.Pipe()
	Expect(err).NotTo(HaveOccurred())
	defer stdout.Close()
	command.Stdout, command.Stderr = stdout, GinkgoWriter
	Expect(command.Start()).To(Succeed())
	DeferCleanup(func() { _, _ = command.Process.Kill(), unread.Close() })
	return unread
}

var _ = Describe("A pipe through the plugin", func() {
	It("carries 2 GiB there and back, through restarts of the managers and a reader's pause", func() {
		DeferCleanup(awaitStreams)
		const size = 2 << 30
		own := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: kit.Image(kit.Debian)})
		sent, received := sha256.New(), sha256.New()
		command := plugin("run", "--workspace", own.Name, "--timeout", "10m", "--", "cat")
		command.Stdin = io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)
		output := startUnread(command)
		take := func(bytes int64) {
			GinkgoHelper()
			Expect(io.CopyN(received, output, bytes)).To(Equal(bytes))
		}

		By("stopping every manager while the reader pauses")
		take(size / 4)
		cluster.Manager().WhileStopped(func() { time.Sleep(12 * time.Second) })
		take(size / 4)

		By("killing them in mid-flow")
		replicas, node := cluster.Manager().AwaitReady(), cluster.NewNamespace().EnterNode()
		killed := make(chan error, 1)
		go func() { killed <- node.Signal("KILL", replicas...) }()
		take(size / 2)
		Eventually(killed).Should(Receive(Succeed()))

		Expect(io.ReadAll(output)).To(BeEmpty())
		Expect(command.Wait()).To(Succeed())
		Expect(received.Sum(nil)).To(Equal(sent.Sum(nil)))
		cluster.Manager().AwaitReady()
		AddReportEntry("the agent's peak memory", ns.Run(kit.In(own, "grep VmHWM /proc/1/status")).Status.Stdout.Text)
	})

	It("holds a command back for its reader, and lets it run on when that is killed", func() {
		command := script("head -c 200M /dev/zero", "--name", "abandoned")
		Expect(startUnread(command).Read(make([]byte, 1))).To(Equal(1))
		Consistently(kit.Latest(ns, named("abandoned")), "3s").Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
		Expect(command.Process.Kill()).To(Succeed())
		Expect(ns.Await(named("abandoned"))).To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
	})

	It("does not end the input when Ctrl-C ends its writer", func() {
		pipeline := exec.Command("bash", "-c", `(echo half; exec sleep 300) | kubectl-cmdrun "$@"`, "-",
			"run", "--namespace", ns.Name, "--workspace", workspace, "--name", "halved", "--shell", "cat && touch took-half")
		pipeline.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		running := start(pipeline)
		Eventually(running).Should(gbytes.Say("half"))
		Expect(syscall.Kill(-pipeline.Process.Pid, syscall.SIGINT)).To(Succeed())
		Expect(ns.Await(named("halved"))).To(kit.HaveVerdict(v1alpha1.ReasonCanceled))
		finish(script("test ! -e took-half"), 0)
	})

	It("feeds a run that was written as YAML, and signals one", func() {
		written := ns.Start(kit.Spec{Runner: kit.Image(kit.Busybox), Script: "wc -c; exit 3", Input: v1alpha1.InputStream})
		feed := plugin("attach", written.Name)
		feed.Stdin = strings.NewReader("\xff\x00")
		Expect(finish(feed, 3)).To(Equal("2\n"))

		waiting := start(script("trap 'exit 7' HUP; echo ready; sleep 300", "--name", "signaled"))
		Eventually(waiting).Should(gbytes.Say("ready"))
		finish(plugin("signal", "signaled", "HUP"), 0)
		Eventually(waiting).Should(gexec.Exit(7))
	})
})

// webServer answers "ok", and echoes a WebSocket's first short message.
const webServer = `#!/usr/bin/env python3
import base64, hashlib, http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"]
        if not key:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            return
        accept = base64.b64encode(hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n")
        kind, size, *mask = self.rfile.read(6)
        self.wfile.write(bytes([kind, size & 127] + [byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(size & 127))]))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler)
os.fork() or server.serve_forever()
`

var _ = It("The plugin forwards HTTP and a WebSocket to a workspace, but not to its agent", func(ctx SpecContext) {
	finish(script(webServer), 0)
	forwarding := start(plugin("port-forward", workspace, "--address", "127.0.0.1", ":3000"))
	Eventually(forwarding).Should(gbytes.Say("-> 3000"))
	address := regexp.MustCompile(`127\S+`).FindString(string(forwarding.Out.Contents()))

	Expect(http.Get("http://" + address)).To(HaveHTTPBody("ok"))
	socket, _, err := websocket.Dial(ctx, "ws://"+address, nil) //nolint:bodyclose // The socket owns it.
	Expect(err).NotTo(HaveOccurred())
	defer socket.CloseNow() //nolint:errcheck // Nothing more is expected of it.
	Expect(socket.Write(ctx, websocket.MessageText, []byte("reload"))).To(Succeed())
	_, echoed, err := socket.Read(ctx)
	Expect(echoed, err).To(BeEquivalentTo("reload"))

	finish(plugin("port-forward", workspace, ":9417"), 125)
	Eventually(forwarding.Interrupt()).Should(gexec.Exit(0))
})
