package probe_test

import (
	"context"
	"net"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/probe"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

func TestProbe(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "probe")
}

func listen() *net.TCPListener {
	GinkgoHelper()
	// A multipath socket takes no filter.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { _ = listener.Close() })
	return listener.(*net.TCPListener)
}

func once(addresses ...string) (podlayout.ProbeOutcome, error) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return probe.Await(ctx, podlayout.Blocked, addresses)
}

var _ = Describe("a port", func() {
	It("is reached if any of its addresses takes a connection", func() {
		open, closed := listen(), listen()
		Expect(closed.Close()).To(Succeed())
		Expect(once(closed.Addr().String(), open.Addr().String())).To(Equal(podlayout.Reached))
	})

	It("is blocked as soon as connections are rejected", func(ctx SpecContext) {
		listener := listen()
		go func() {
			_, _ = listener.Accept()
			_ = listener.Close()
		}()
		Expect(probe.Await(ctx, podlayout.Blocked, []string{listener.Addr().String()})).To(Equal(podlayout.Blocked))
	})

	It("is blocked when packets are dropped without a word", func() {
		listener := listen()
		raw, err := listener.SyscallConn()
		Expect(err).NotTo(HaveOccurred())
		Expect(raw.Control(func(socket uintptr) {
			dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
			Expect(unix.SetsockoptSockFprog(int(socket), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)).To(Succeed())
		})).To(Succeed())
		Expect(once(listener.Addr().String())).To(Equal(podlayout.Blocked))
	})

	It("is not called blocked for want of an address", func() {
		Expect(once()).Error().To(HaveOccurred())
		Expect(once("manager:9418")).Error().To(MatchError(ContainSubstring("IP:PORT")))
	})
})
