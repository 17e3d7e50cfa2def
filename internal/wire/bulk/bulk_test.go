//go:build linux

package bulk_test

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/bulk"
)

func TestBulk(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "bulk")
}

func connect(ctx SpecContext) (sender, receiver net.Conn) {
	GinkgoHelper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	sender, err = bulk.Dialer(new(net.Dialer).DialContext, bulk.Bounded)(ctx, "tcp", listener.Addr().String())
	Expect(err).NotTo(HaveOccurred())
	receiver, err = bulk.Listener{Listener: listener, Buffers: bulk.Bounded}.Accept()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { _, _ = sender.Close(), receiver.Close() })
	Expect(receiver.SetReadDeadline(time.Now().Add(time.Minute))).To(Succeed())
	return sender, receiver
}

var _ = It("ends and fails as a TCP connection does", func(ctx SpecContext) {
	sender, receiver := connect(ctx)
	buffer := make([]byte, 1)
	Expect(sender.SetReadDeadline(time.Now())).To(Succeed())
	Expect(sender.Read(buffer)).Error().To(And(MatchError(os.ErrDeadlineExceeded), HaveField("Op", "read"), HaveField("Timeout()", true)))
	Expect(sender.Close()).To(Succeed())
	Expect(sender.Write(buffer)).Error().To(MatchError(net.ErrClosed))
	Expect(io.ReadAll(receiver)).To(BeEmpty())
	Eventually(func() error {
		_, err := receiver.Write(buffer)
		return err
	}).Should(And(HaveField("Op", "write"), Or(MatchError(syscall.EPIPE), MatchError(syscall.ECONNRESET))))
})

var _ = It("takes little from a sender whose receiver has stalled, however fast that was", func(ctx SpecContext) {
	sender, receiver := connect(ctx)
	go func() { _, _ = io.CopyN(io.Discard, receiver, 64<<20) }()
	Expect(sender.Write(make([]byte, 64<<20))).To(Equal(64 << 20))
	Expect(sender.SetWriteDeadline(time.Now().Add(time.Second))).To(Succeed())
	taken, err := sender.Write(make([]byte, 64<<20))
	Expect(err).To(MatchError(os.ErrDeadlineExceeded))
	Expect(taken).To(BeNumerically("<", 512<<10))
})

var _ = DescribeTable("every byte arrives in order, while the connection stays open",
	func(ctx SpecContext, writes []int) {
		sender, receiver := connect(ctx)
		var chunks [][]byte
		for _, size := range writes {
			chunks = append(chunks, make([]byte, size))
			_, _ = rand.Read(chunks[len(chunks)-1])
		}
		// Twice, so that the second round meets whatever the first has left switched on.
		for range 2 {
			go func() {
				for _, chunk := range chunks {
					_, _ = sender.Write(chunk)
				}
			}()
			got := make([]byte, len(slices.Concat(chunks...)))
			Expect(io.ReadFull(receiver, got)).To(Equal(len(got)))
			Expect(slices.Equal(got, slices.Concat(chunks...))).To(BeTrue())
		}
	},
	Entry("when the last record is full", []int{bulk.RecordBytes + 22}),
	Entry("when a flood ends in a few bytes", append(slices.Repeat([]int{bulk.RecordBytes + 22}, 1000), 3)),
	Entry("when sizes are mixed", []int{1, bulk.RecordBytes, 1 << 20, bulk.RecordBytes, 5, bulk.RecordBytes}),
)
