package controllers_test

import (
	"crypto/sha256"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

// The stand-in's pods share this machine's loopback address, so the servers are the test's own.
var _ = Describe("a workspace", func() {
	var runs *front
	var workspace *v1alpha1.CommandWorkspace
	var ports *commandrun.Ports
	// connect returns both ends of a forwarded connection.
	connect := func(ctx SpecContext) (near net.Conn, far *net.TCPConn) {
		GinkgoHelper()
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		Expect(err).NotTo(HaveOccurred())
		defer listener.Close()
		near, err = ports.DialContext(ctx, "tcp", listener.Addr().String())
		Expect(err).NotTo(HaveOccurred())
		far, err = listener.AcceptTCP()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { _, _ = near.Close(), far.Close() })
		return near, far
	}

	BeforeEach(func() {
		newNamespace()
		runs = startManagerWithFront()
		workspace = ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: local})
		ports = runs.Ports(workspace.Name)
		DeferCleanup(ports.Close)
	})

	It("serves many HTTP clients at once, also after a restart has cut the idle sockets", func() {
		server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			_, _ = response.Write(body)
		}))
		defer server.Close()
		web := &http.Client{Transport: &http.Transport{DialContext: ports.DialContext, DisableKeepAlives: true}}
		var group errgroup.Group
		group.SetLimit(12)
		post := func(number int) {
			group.Go(func() error {
				defer GinkgoRecover()
				body := strings.Repeat(strconv.Itoa(number), number*5000)
				response, err := web.Post(server.URL, "text/plain", strings.NewReader(body))
				if err != nil {
					return err
				}
				defer response.Body.Close()
				echoed, err := io.ReadAll(response.Body)
				Expect(sha256.Sum256(echoed)).To(Equal(sha256.Sum256([]byte(body))))
				return err
			})
		}
		for number := range 50 {
			post(number)
		}
		Expect(group.Wait()).To(Succeed())
		runs.restartStreams()
		post(1)
		Expect(group.Wait()).To(Succeed())
	})

	It("forwards a connection that has deadlines, and closes one direction at a time", func(ctx SpecContext) {
		near, far := connect(ctx)
		Expect(near.SetReadDeadline(time.Now())).To(Succeed())
		Expect(near.Read(make([]byte, 1))).Error().To(MatchError(os.ErrDeadlineExceeded))
		Expect(near.SetDeadline(time.Time{})).To(Succeed())
		Expect(io.WriteString(near, "question")).Error().NotTo(HaveOccurred())
		Expect(near.(interface{ CloseWrite() error }).CloseWrite()).To(Succeed())
		Expect(io.ReadAll(far)).To(BeEquivalentTo("question"))
		Expect(io.WriteString(far, "answer")).Error().NotTo(HaveOccurred())
		Expect(far.Close()).To(Succeed())
		Expect(io.ReadAll(near)).To(BeEquivalentTo("answer"))
	})

	It("gives neither end a clean close when the way between them breaks", func(ctx SpecContext) {
		near, far := connect(ctx)
		runs.restartStreams()
		for _, end := range []net.Conn{near, far} {
			Expect(io.Copy(io.Discard, end)).Error().To(HaveOccurred())
		}
	})

	It("stays awake while a connection is open, and not by an idle socket", func(ctx SpecContext) {
		near, far := connect(ctx)
		Expect(ns.Change(workspace, `{"spec": {"deleteAfterIdleSeconds": 1}}`)).To(Succeed())
		Consistently(kit.Latest(ns, workspace), "3s").Should(kit.BeReady())
		Expect([]error{near.Close(), far.Close()}).To(HaveEach(Succeed()))
		eventuallyGone(workspace)
	})

	It("refuses the agent's port, and a closed one", func(ctx SpecContext) {
		Expect(ports.DialContext(ctx, "tcp", ":"+strconv.Itoa(podlayout.Port))).Error().To(MatchError(ContainSubstring("agent's own")))
		closed := httptest.NewServer(nil)
		closed.Close()
		Expect(ports.DialContext(ctx, "tcp", closed.Listener.Addr().String())).Error().To(MatchError(ContainSubstring("nothing listens")))
	})

	It("changes files in place", func(ctx SpecContext) {
		files := runs.Files(workspace.Name)
		Expect([]error{
			files.Mkdir(ctx, "a b/empty", 0), files.Append(ctx, "a b/log", strings.NewReader("1")), files.Append(ctx, "a b/log", strings.NewReader("2")),
			files.Move(ctx, "a b/log", "kept"), files.Remove(ctx, "a b/empty"), files.Mkdir(ctx, "a b/more", 0o700), files.RemoveAll(ctx, "a b"),
		}).To(HaveEach(Succeed()))
		Expect(ns.Run(kit.In(workspace, "ls; cat kept"))).To(kit.Print("kept\n12"))
	})
})
