package execution

import (
	"os"
	"syscall"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

var _ = ginkgo.It("reports a read error", func() {
	unreadable, err := os.Open("/")
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	log := spool.NewStore("", spool.Bounds{}).NewLog()
	output := newStream(capture.Limit{}, log.Stdout, attach.NewPod().NewHub(nil, log).Stdout, func() *capture.Secrets { return nil }, func() {})
	output.drain(unreadable)
	gomega.Expect(output.seal()).To(gomega.MatchError(syscall.EISDIR))
})
