package agent_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

type answer struct {
	status int
	body   io.Reader
}

func (f *fixture) get(path, owner string) answer {
	GinkgoHelper()
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, f.server.URL+path, nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set(streamapi.OwnerHeader, owner)
	response, err := f.server.Client().Do(request) //nolint:bodyclose // Closed when the test ends.
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(response.Body.Close)
	return answer{response.StatusCode, response.Body}
}

// frames renders a log as text, with the data of stderr in angle brackets.
func (a answer) frames() string {
	GinkgoHelper()
	var text strings.Builder
	for frame, err := streamapi.ReadFrame(a.body); err == nil; frame, err = streamapi.ReadFrame(a.body) {
		if frame.Kind != streamapi.FrameData {
			fmt.Fprintf(&text, "[%d:%d]", frame.Kind, frame.Length)
			continue
		}
		data, err := io.ReadAll(io.LimitReader(a.body, frame.Length))
		Expect(err).NotTo(HaveOccurred())
		if frame.Stream == streamapi.Stderr {
			data = fmt.Appendf(nil, "<%s>", data)
		}
		text.Write(data)
	}
	return text.String()
}

var _ = Describe("an agent's log", func() {
	var f *fixture
	var m *manager
	end := fmt.Sprintf("[%d:0]", streamapi.FrameEnd)
	BeforeEach(func() {
		f = newAgent(true, http.NotFoundHandler())
		m = f.connect()
	})

	It("is read from an offset, by stream, and for as long as it is retained", func() {
		m.start("a", "echo 12345; echo err >&2")
		m.start("b", "true")
		m.result("a")
		m.result("b")
		m.release("a", time.Hour)
		m.release("b", 0)
		Expect(f.get("/runs/a/log?stdoutOffset=3", "").frames()).To(Equal("45\n<err\n>" + end))
		Expect(f.get("/runs/a/log?stream=stderr", "").frames()).To(Equal("<err\n>" + end))
		Expect(f.get("/runs/a/log?stdoutOffset=-1", "").status).To(Equal(http.StatusBadRequest))
		Expect(f.get("/runs/b/log", "").status).To(Equal(http.StatusGone))
	})

	It("does not hold the command up for a follower that reads nothing, and tells it what it missed", func() {
		m.start("a", "until [ -e go ]; do sleep 0.01; done; head -c 200000000 /dev/zero")
		follower := f.get("/runs/a/log?follow=true", "")
		m.start("go", "touch go")
		Expect(m.result("a").GetStdout().GetTotalBytes()).To(BeEquivalentTo(200000000))
		var seen, missed int64
		for frame, err := streamapi.ReadFrame(follower.body); frame.Kind != streamapi.FrameEnd; frame, err = streamapi.ReadFrame(follower.body) {
			Expect(err).NotTo(HaveOccurred())
			if frame.Kind == streamapi.FrameData {
				Expect(io.CopyN(io.Discard, follower.body, frame.Length)).To(Equal(frame.Length))
				seen += frame.Length
			} else {
				missed += frame.Length
			}
		}
		Expect(seen).To(BeNumerically(">", 1<<20))
		Expect(seen + missed).To(BeEquivalentTo(200000000))
	})
})

var _ = It("serves files only for its own workspace, which is not idle meanwhile", func() {
	f := newAgent(true, http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(response).Flush()
		<-request.Context().Done()
	}))
	m := f.connect()
	Expect(f.get("/files/a", "").status).To(Equal(http.StatusServiceUnavailable))
	m.send(&agentapi.Order{Kind: &agentapi.Order_Assign{Assign: workspace}})
	Eventually(m.status).Should(HaveField("Owner", Not(BeNil())))
	Expect(f.get("/files/a", "other").status).To(Equal(http.StatusServiceUnavailable))
	Expect(f.get("/files/a", "ws").status).To(Equal(http.StatusOK))
	Consistently(m.retire).WithArguments(agentapi.Retire_IF_IDLE, time.Millisecond).Should(BeFalse())
})
