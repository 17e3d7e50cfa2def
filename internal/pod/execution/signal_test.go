package execution_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

var _ = DescribeTable("a signal's name",
	func(text string, number int) {
		signal, err := execution.ParseSignal(text)
		Expect(signal).To(BeEquivalentTo(number))
		Expect(err != nil).To(Equal(number == 0))
	},
	Entry(nil, "TERM", 15), Entry(nil, "sigusr1", 10), Entry(nil, "9", 9), Entry(nil, "64", 64),
	Entry(nil, "RTMIN", 34), Entry(nil, "SIGRTMIN+2", 36), Entry(nil, "RTMAX-1", 63),
	Entry(nil, "", 0), Entry(nil, "0", 0), Entry(nil, "-9", 0), Entry(nil, "65", 0), Entry(nil, "NONE", 0),
	Entry(nil, "RTMIN-1", 0), Entry(nil, "RTMAX+1", 0), Entry(nil, "RTMIN2", 0), Entry(nil, "RTMIN+x", 0),
)

var _ = Describe("a signal", func() {
	It("reaches a process in another session too, and no other run", func(ctx SpecContext) {
		other := start(script(`echo ready; exec sleep 300`))
		started := start(script(`trap : USR1; setsid sh -c 'echo ready; exec sleep 300' & wait; wait $!; echo $?`))
		other.awaitOutput("ready")
		started.awaitOutput("ready")
		Expect(started.Signal(ctx, unix.SIGUSR1)).To(BeTrue())
		Expect(started.await()).To(endWith(agentapi.Ending_EXITED, 0))
		Expect(started.Signal(ctx, unix.SIGKILL)).To(BeFalse())
		Expect(other.Signal(ctx, unix.SIGINT)).To(BeTrue())
		Expect(other.await()).To(endWith(agentapi.Ending_EXITED, 130))
	})

	It("does not wait for a command that cannot start", func(ctx SpecContext) {
		Expect(start(command("absent")).Signal(ctx, 0)).To(BeFalse())
	})
})

var _ = DescribeTable("a terminal",
	func(given *order, want string) {
		given.Input = agentapi.Start_TERMINAL
		Expect(run(given)).To(succeedWith(want))
	},
	Entry("controls the command, and has its size", &order{Script: `stty size </dev/tty >&2`, TerminalColumns: 100, TerminalRows: 30}, "30 100\r\n"),
	Entry("leaves pagers alone", script(`echo $TERM ${PAGER-none}`), "xterm-256color none\r\n"),
	Entry("outlasts the command's own files", script(`exec <&- >&- 2>&-; sleep 0.1; echo late >/dev/tty`), "late\r\n"),
	Entry("has all that was written at the end", script(`printf %050000d 0`), strings.Repeat("0", 50000)),
	Entry("ends although a background child holds it", script(`trap '' HUP; sleep 300 & echo ok`), "ok\r\n"),
)
