package attach_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/commandrun/commandrun/internal/pod/attach"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

func TestAttach(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "attach")
}

type request = streamapi.AttachRequest

const never, soon = time.Hour, 10 * time.Millisecond

const flood = 3 * streamapi.MaxUnackedBytes

var (
	pod     *attach.Pod
	secrets = capture.NewSecrets([]string{"postgres"})
)

var _ = BeforeEach(func() {
	pod = attach.NewPod()
	pod.Patience = attach.Patience{Arrival: never, Outage: never, HangUp: never}
})

// run is a hub whose log keeps nothing.
type run struct {
	*attach.Hub
	address string
}

func newRun(order *agentapi.Start) run {
	log := spool.NewStore("", spool.Bounds{}).NewLog()
	log.Close()
	hub := pod.NewHub(order, log)
	server := httptest.NewServer(hub)
	DeferCleanup(server.Close)
	return run{hub, server.URL}
}

func (r run) print(text string) {
	r.Stdout.AppendExact(secrets, []byte(text))
	r.Stdout.AppendMasked([]byte(text), 0)
}

// flood prints as a command does, and closes the channel when all has been taken.
func (r run) flood() <-chan struct{} {
	done := make(chan struct{})
	DeferCleanup(r.Stdout.Release, true)
	go func() {
		defer close(done)
		for bytes := flood; bytes > 0; {
			room, _ := r.Stdout.AwaitRoom(min(bytes, 64<<10))
			r.print(strings.Repeat("x", room))
			bytes -= room
		}
	}()
	return done
}

// caller never acknowledges by itself. It shows data as it is, and every other frame as <KIND:NUMBER>.
type caller struct {
	*socket.Conn
	shown *gbytes.Buffer
}

func (r run) dial(wanted request) (caller, error) {
	conn, err := socket.Dial(context.Background(), r.address+"?"+wanted.Query().Encode(), func(handshake *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(handshake)
		if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
			defer response.Body.Close()
			cause, _ := io.ReadAll(response.Body)
			return nil, fmt.Errorf("%d %s", response.StatusCode, cause)
		}
		return response, err
	})
	if err != nil {
		return caller{}, err
	}
	DeferCleanup(conn.Close)
	c := caller{conn, gbytes.NewBuffer()}
	go func() {
		for {
			switch frame, data, err := conn.Receive(); {
			case err != nil:
				fmt.Fprintf(c.shown, "<%v>", err)
				return
			case frame.Kind == streamapi.FrameData:
				_, _ = c.shown.Write(data)
			default:
				fmt.Fprintf(c.shown, "<%d:%d>", frame.Kind, frame.Length)
			}
		}
	}()
	return c, nil
}

func (r run) attach(wanted request) caller {
	GinkgoHelper()
	c, err := r.dial(wanted)
	Expect(err).NotTo(HaveOccurred())
	return c
}

func (c caller) types(text string) {
	GinkgoHelper()
	Expect(c.SendData(streamapi.Stdin, []byte(text))).To(Succeed())
}

var _ = Describe("a command that floods", func() {
	reader := request{Caller: "reader", Output: true}
	stalled := func(r run) (caller, <-chan struct{}) {
		GinkgoHelper()
		c := r.attach(reader)
		r.print("ready")
		Eventually(c.shown).Should(gbytes.Say("ready"))
		done := r.flood()
		Eventually(r.Stdout.IsStalled).Should(BeTrue())
		return c, done
	}
	announced := &agentapi.Start{AwaitReader: true}

	It("is never held back without a reader", func() {
		Eventually(newRun(&agentapi.Start{Unmasked: true}).flood()).Should(BeClosed())
	})

	It("runs on when its reader leaves", func() {
		c, done := stalled(newRun(announced))
		c.Leave()
		Eventually(done).Should(BeClosed())
	})

	It("waits for a lost connection, but not for one that was hung up", func() {
		pod.Patience.HangUp = soon
		r := newRun(announced)
		c, done := stalled(r)
		c.Close()
		r.NoteHangUp(request{Caller: reader.Caller, Reconnects: 7})
		Consistently(done).ShouldNot(BeClosed())
		r.NoteHangUp(reader)
		Eventually(done).Should(BeClosed())
	})

	It("runs on after an outage that is too long, and tells the reader what it has missed", func() {
		pod.Patience.Outage = soon
		r := newRun(announced)
		c, done := stalled(r)
		c.Close()
		Eventually(done).Should(BeClosed())
		Eventually(r.attach(reader).shown).Should(gbytes.Say("^<2:%d>", flood+len("ready")))
	})

	It("waits for the reader that it has announced, for a while", func() {
		Consistently(newRun(announced).flood()).ShouldNot(BeClosed())
		pod.Patience.Arrival = soon
		Eventually(newRun(announced).flood()).Should(BeClosed())
	})

	It("gets no further by a reader's reconnecting", func() {
		r := newRun(announced)
		_, done := stalled(r)
		again := reader
		for range 5 {
			again.Reconnects++
			again.StdoutOffset += streamapi.MaxUnackedBytes
			r.attach(again)
		}
		Consistently(done).ShouldNot(BeClosed())
	})

	It("shares the pod's memory with any number of others", func() {
		held := 0
		for range 40 {
			r := newRun(announced)
			DeferCleanup(r.Stdout.Release, true)
			for !r.Stdout.IsStalled() {
				granted := make(chan int, 1)
				go func() {
					room, _ := r.Stdout.AwaitRoom(64 << 20)
					granted <- room
				}()
				Eventually(func() bool { return len(granted) > 0 || r.Stdout.IsStalled() }).WithPolling(time.Millisecond).Should(BeTrue())
				if len(granted) > 0 {
					room := <-granted
					r.print(strings.Repeat("x", room))
					held += room
				}
			}
		}
		Expect(held).To(BeNumerically("~", 24<<20, 40*128<<10))
	})
})

var _ = Describe("a command that has ended", func() {
	It("is done only when its reader has left, and then admits no other", func() {
		r := newRun(&agentapi.Start{AwaitReader: true})
		r.print("more than the result holds")
		r.End(&agentapi.Report{Stdout: &agentapi.Excerpt{TotalBytes: 26}})
		c := r.attach(request{Caller: "late", Output: true})
		Eventually(c.shown).Should(gbytes.Say("^more than the result holds<3:0>"))
		Expect(r.Done()).NotTo(BeClosed())
		c.Leave()
		Eventually(r.Done()).Should(BeClosed())
		Expect(r.dial(request{Caller: "later"})).Error().To(MatchError(HavePrefix("410")))
	})

	It("does not wait for a reader whom the result serves as well", func() {
		r := newRun(&agentapi.Start{AwaitReader: true})
		r.End(&agentapi.Report{})
		Expect(r.Done()).To(BeClosed())
	})
})

var _ = Describe("a stream of input", func() {
	var r run
	var fed *gbytes.Buffer
	var whole chan bool
	writer := request{Caller: "writer", Input: true}

	BeforeEach(func() {
		r, fed, whole = newRun(&agentapi.Start{Input: agentapi.Start_STREAM}), gbytes.NewBuffer(), make(chan bool, 1)
		go func(r run, fed io.Writer, whole chan<- bool) { whole <- r.Feed(fed) }(r, fed, whole)
	})

	It("goes on from the right byte, for its own writer alone", func() {
		first := r.attach(writer)
		first.types("half")
		Eventually(fed).Should(gbytes.Say("half"))
		first.Leave()
		Expect(r.dial(request{Caller: "another", Input: true})).Error().To(MatchError(ContainSubstring("another caller")))
		Consistently(whole).ShouldNot(Receive())

		second := r.attach(writer)
		Eventually(second.shown).Should(gbytes.Say("^<7:4><8:"))
		second.types(" and half")
		Expect(second.Send(streamapi.Frame{Kind: streamapi.FrameEnd, Length: 13})).To(Succeed())
		Eventually(whole).Should(Receive(BeTrue()))
		Expect(string(fed.Contents())).To(Equal("half and half"))
	})

	It("does not end at the wrong length", func() {
		c := r.attach(writer)
		Expect(c.Send(streamapi.Frame{Kind: streamapi.FrameEnd, Length: 1})).To(Succeed())
		Eventually(c.shown).Should(gbytes.Say("not at the length"))
		r.End(&agentapi.Report{})
		Eventually(whole).Should(Receive(BeFalse()))
	})

	It("takes no more than it has room for, and nothing from a reader", func() {
		greedy, reader := r.attach(writer), r.attach(request{Caller: "reader", Output: true})
		greedy.types(strings.Repeat("x", socket.MaxDataBytes))
		reader.types("x")
		Eventually(greedy.shown).Should(gbytes.Say("than there was room for"))
		Eventually(reader.shown).Should(gbytes.Say("takes no frame"))
		Expect(fed.Contents()).To(BeEmpty())
	})

	It("has a bound on its callers", func() {
		Eventually(func() error {
			_, err := r.dial(request{Caller: time.Now().String()[:30], Output: true})
			return err
		}).Should(MatchError(HavePrefix("429")))
	})
})

var _ = Describe("a masked terminal", func() {
	var r run
	var c caller
	person := request{Caller: "person", Input: true, Output: true}

	BeforeEach(func() {
		r = newRun(&agentapi.Start{Input: agentapi.Start_TERMINAL, AwaitReader: true})
		c = r.attach(person)
		Eventually(c.shown).Should(gbytes.Say(`<8:\d+>`))
	})

	It("shows each key of a word that begins as a secret does", func() {
		for index, key := range "postg" {
			c.types(string(key))
			Eventually(r.Input).Should(HaveField("Bytes", int64(index+1)))
			r.print(string(key))
			Eventually(c.shown).Should(gbytes.Say("^%c", key))
		}
	})

	It("shows a prompt that ends as a secret begins, and masks a secret that comes in two parts", func() {
		r.print("app")
		Eventually(c.shown).Should(gbytes.Say("^app"))
		r.print(" post")
		Consistently(c.shown).ShouldNot(gbytes.Say("post"))
		r.print("gres\n")
		Eventually(c.shown).Should(gbytes.Say(`<6:1>\*{8}\n`))
	})

	It("goes to a new caller, with its modes and from the line that the last one was in, and does not go back", func() {
		r.print("\x1b=old\n$ ")
		Eventually(c.shown).Should(gbytes.Say(`\$ `))
		Expect(c.Send(streamapi.Frame{Kind: streamapi.FrameAck, Stream: streamapi.Stdout, Length: 8})).To(Succeed())
		c.types("k")
		Eventually(r.Input).Should(HaveField("Bytes", int64(1)))

		Eventually(r.attach(request{Caller: "next", Input: true, Output: true}).shown).Should(gbytes.Say(`^<7:4>\x1b=<7:0><8:\d+>\$ $`))
		Eventually(c.shown).Should(gbytes.Say("another caller has attached"))
		back := person
		back.Reconnects++
		Expect(r.dial(back)).Error().To(MatchError(HavePrefix("409")))
	})
})
