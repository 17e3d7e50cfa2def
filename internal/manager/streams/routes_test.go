package streams_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
	"github.com/commandrun/commandrun/test/clustertest"
)

func ask(method, path, body string) *http.Response {
	address := stage.Front.Host + streamapi.BasePath + "/namespaces/" + stage.Namespace + "/" + path
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(response.Body.Close)
	return response
}

// transcript writes a log as text, with stderr in capitals.
type transcript struct{ io.Writer }

func (t transcript) Data(stream streamapi.Stream, _ int64, data []byte) error {
	text := string(data)
	if stream == streamapi.Stderr {
		text = strings.ToUpper(text)
	}
	_, err := io.WriteString(t, text)
	return err
}

func (t transcript) Gap(_ streamapi.Stream, _, length int64) error {
	_, err := fmt.Fprintf(t, "<%d missing>", length)
	return err
}

func (t transcript) Masked(_ streamapi.Stream, count int64) error {
	_, err := fmt.Fprintf(t, "<%d masked>", count)
	return err
}

func readLog(query string, to io.Writer) {
	last, _ := (&streamapi.Cursor{Sink: transcript{to}}).Consume(ask("GET", "commandruns/run/log?"+query, "").Body) //nolint:bodyclose // Consume closes it.
	_, _ = io.WriteString(to, map[streamapi.FrameKind]string{0: "<cut>", streamapi.FrameEnd: "<end>", streamapi.FrameCaughtUp: "<caught up>"}[last])
}

func logOf(query string) string {
	var text strings.Builder
	readLog(query, &text)
	return text.String()
}

var _ = Describe("A run", func() {
	var run *v1alpha1.CommandRun

	BeforeEach(func(ctx SpecContext) {
		run = &v1alpha1.CommandRun{
			Namespace: stage.Namespace, Name: "run",
			Spec: v1alpha1.CommandRunSpec{Script: "x", WorkspaceName: "any", Output: v1alpha1.OutputSpec{MaxBytes: new(int32(6))}},
		}
		Expect(stage.Objects.Create(ctx, run)).To(Succeed())
	})

	It("has an empty log until it is bound, and then what it has written so far", func() {
		Expect(logOf("")).To(Equal("<caught up>"))
		stage.Bind(run).Print("out").Warn("err")
		Expect(logOf("")).To(Equal("outERR<caught up>"))
		Expect(logOf("stdoutOffset=1&stderrOffset=2")).To(Equal("utR<caught up>"))
		Expect(logOf("stream=stderr")).To(Equal("ERR<caught up>"))
	})

	It("can be followed from before it is bound to its end", func() {
		live := gbytes.NewBuffer()
		go func() {
			defer GinkgoRecover()
			readLog("follow=true", live)
		}()
		Eventually(stage.Count).WithArguments("/log").Should(Equal(1))
		command := stage.Bind(run).Print("one")
		Eventually(live).Should(gbytes.Say("one"))
		command.Print("two").Exit(0)
		Eventually(live).Should(gbytes.Say("^two<end>"))
	})

	It("has its exact log from the status once the agent has dropped it", func() {
		stage.Bind(run).Print("a\xffb").Warn("err").Exit(0)
		Expect(logOf("")).To(Equal("a\xffbERR<end>"))
	})

	It("has its whole log past the cap while the pod keeps it, and counts the gap afterwards", func() {
		command := stage.Bind(run)
		command.Print("0123456789").Exit(0)
		Expect(logOf("")).To(Equal("0123456789<end>"))
		command.Forget()
		Expect(logOf("stdoutOffset=1")).To(Equal("12<4 missing>789<end>"))
	})

	It("falls back to the status when its pod is gone", func(ctx SpecContext) {
		stage.Bind(run).Print("0123456789").Exit(0)
		Expect(stage.Objects.Delete(ctx, &corev1.Pod{Namespace: stage.Namespace, Name: clustertest.PodName})).To(Succeed())
		Expect(logOf("follow=true")).To(Equal("012<4 missing>789<end>"))
	})

	It("has the tail from the status when the output outgrew the pod", func() {
		stage.Bind(run).Print(strings.Repeat("x", clustertest.SpoolBytes) + "0123456789").Exit(0)
		Expect(logOf(fmt.Sprint("stdoutOffset=", clustertest.SpoolBytes-2))).To(Equal("xx<7 missing>789<end>"))
	})

	It("has processes only while it runs", func() {
		Expect(ask("GET", "commandruns/run/processes", "")).To(HaveHTTPStatus(http.StatusConflict))
		command := stage.Bind(run)
		Expect(ask("GET", "commandruns/run/processes", "")).To(HaveHTTPBody(ContainSubstring(`"waitingOn":"connecting"`)))
		command.Exit(0)
		Expect(ask("GET", "commandruns/run/processes", "")).To(HaveHTTPBody(ContainSubstring("not running: it is Completed")))
	})

	DescribeTable("refuses a request with a Status",
		func(path string, code int, cause string) {
			answer := ask("GET", "commandruns/"+path, "") //nolint:bodyclose // The matcher closes it.
			Expect(answer).To(HaveHTTPStatus(code))
			Expect(answer).To(HaveHTTPBody(And(ContainSubstring(`"kind":"Status"`), ContainSubstring(cause))))
		},
		Entry("for an unknown run", "other/log", 404, "not found"),
		Entry("for an earlier run of that name", "run/log?uid=earlier", 404, "another object has its name"),
		Entry("with a negative offset", "run/log?stdoutOffset=-1", 400, "stdoutOffset must be a number"),
		Entry("with an unknown stream", "run/log?stream=both", 400, "stdout or stderr"),
		Entry("to attach without a WebSocket", "run/attach?caller=a", 400, "only as a WebSocket"),
		Entry("to attach without a name", "run/attach", 400, "caller must be"),
		Entry("with a bad follow", "run/log?follow=yes", 400, "true or false"),
	)
})

var _ = Describe("A workspace", func() {
	const file = "commandworkspaces/dev/proxy/files?path=page.html"
	var workspace *v1alpha1.CommandWorkspace

	BeforeEach(func() {
		workspace = stage.NewWorkspace("dev")
		stage.SetReadiness(workspace, v1alpha1.ReasonReady)
	})

	DescribeTable("takes a file and returns it as bytes",
		func(method string) {
			Expect(ask(method, file, "<html>")).To(HaveHTTPStatus(http.StatusNoContent))
			Expect(ask("GET", file, "")).To(And(HaveHTTPBody("<html>"), HaveHTTPHeaderWithValue("Content-Type", "application/octet-stream")))
		},
		Entry("by PUT", "PUT"), Entry("by POST", "POST"),
	)

	It("is resumed once for an upload, which waits for it", func(ctx SpecContext) {
		stage.SetReadiness(workspace, v1alpha1.ReasonSuspended)
		answered := make(chan *http.Response, 1)
		go func() {
			defer GinkgoRecover()
			answered <- ask("PUT", file, "after the wait") //nolint:bodyclose // The matcher closes it.
		}()
		request := func() (string, error) {
			err := stage.Objects.Get(ctx, client.ObjectKeyFromObject(workspace), workspace)
			return workspace.Annotations[v1alpha1.ResumeAnnotation], err
		}
		Eventually(request).ShouldNot(BeEmpty())
		Consistently(request).Should(Equal(workspace.Annotations[v1alpha1.ResumeAnnotation]))
		Expect(answered).NotTo(Receive())
		stage.SetReadiness(workspace, v1alpha1.ReasonReady)
		Eventually(answered).Should(Receive(HaveHTTPStatus(http.StatusNoContent)))
		Expect(os.ReadFile(filepath.Join(stage.Directory, "page.html"))).To(Equal([]byte("after the wait")))
	})

	DescribeTable("says at once that it is",
		func(reason string) {
			stage.SetReadiness(workspace, reason)
			Expect(ask("GET", file, "")).To(And(HaveHTTPStatus(http.StatusConflict), HaveHTTPBody(ContainSubstring("is "+reason))))
		},
		Entry(nil, v1alpha1.ReasonPodLost), Entry(nil, v1alpha1.ReasonStorageLost), Entry(nil, v1alpha1.ReasonRefused),
	)

	It("does not pass a waiting upload on to a later one of its name", func(ctx SpecContext) {
		stage.SetReadiness(workspace, v1alpha1.ReasonSuspended)
		answered := make(chan *http.Response, 1)
		go func() {
			defer GinkgoRecover()
			answered <- ask("PUT", file, "private") //nolint:bodyclose // The matcher closes it.
		}()
		// Once the request's pauses are long, the workspace can be replaced within one.
		Consistently(answered).WithTimeout(3 * time.Second).ShouldNot(Receive())
		Expect(stage.Objects.Delete(ctx, workspace)).To(Succeed())
		stage.SetReadiness(stage.NewWorkspace("dev"), v1alpha1.ReasonReady)
		Eventually(answered).Should(Receive(HaveHTTPStatus(http.StatusNotFound)))
		Expect(filepath.Join(stage.Directory, "page.html")).NotTo(BeAnExistingFile())
	})

	It("takes no request past its namespace's budget, and gives back what each took", func() {
		const all = 64 << 20
		stage.Streams.Add(stage.Namespace, all)
		Expect(ask("PUT", file, "")).To(And(HaveHTTPStatus(http.StatusTooManyRequests), HaveHTTPBody(ContainSubstring("close some"))))
		stage.Streams.Add(stage.Namespace, -1<<20)
		for range 20 {
			Expect(ask("PUT", file, "")).To(HaveHTTPStatus(http.StatusNoContent))
		}
	})

	It("says that its agent is of an earlier release, which would ignore or misread a request", func() {
		refusal := And(HaveHTTPStatus(http.StatusNotImplemented), HaveHTTPBody(ContainSubstring("needs a new pod")))
		Expect(ask("PUT", "commandworkspaces/dev/proxy/files/append?path=log", "line")).To(refusal)
		Expect(ask("GET", "commandruns/run/attach?check=true&workspace=dev", "")).To(refusal)
		Expect(ask("GET", "commandruns/run/attach?check=true&workspace=later", "")).To(HaveHTTPStatus(http.StatusNoContent))
	})

	DescribeTable("opens nothing else of its agent",
		func(path string) {
			Expect(ask("GET", "commandworkspaces/dev/proxy/"+path, "")).To(
				And(HaveHTTPStatus(http.StatusNotFound), HaveHTTPBody(ContainSubstring("proxy serves files"))))
		},
		Entry("a log", "runs/uid/log"), Entry("a log behind an encoded ..", "files/%2e%2e/runs/uid/log"),
	)
})
