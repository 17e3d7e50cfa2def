package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
	"github.com/commandrun/commandrun/test/clustertest"
)

func connect() *client.Client {
	runs, err := client.New(stage.Front, stage.Namespace)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(runs.Close)
	return runs
}

func script(text string) v1alpha1.CommandRunSpec {
	return v1alpha1.CommandRunSpec{Script: text, WorkspaceName: "dev", Output: v1alpha1.OutputSpec{MaxBytes: new(int32(10))}}
}

func echoScript(command *clustertest.Command) { command.Print(command.Run.Spec.Script).Exit(0) }

func isWatch(request *http.Request) bool { return request.URL.Query().Has("watch") }

// losingFirstAnswer carries out the first create, and breaks the connection instead of answering.
func losingFirstAnswer() clustertest.Fault {
	var lost atomic.Bool
	return func(response http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodPost && strings.Contains(request.URL.Path, "commandrun.dev") && !lost.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), request)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(response, request)
	}
}

type outcome struct {
	Run *v1alpha1.CommandRun
	Err error
}

var _ = Describe("A client", func() {
	var runs *client.Client
	start := func(ctx context.Context) *v1alpha1.CommandRun {
		run, err := runs.Start(ctx, script("x"))
		Expect(err).NotTo(HaveOccurred())
		return run
	}
	await := func(ctx context.Context, run *v1alpha1.CommandRun, options ...client.Option) <-chan outcome {
		done := make(chan outcome, 1)
		go func() {
			finished, err := runs.Wait(ctx, run, options...)
			done <- outcome{finished, err}
		}()
		return done
	}
	exitWith := func(code int32) OmegaMatcher {
		return Receive(And(HaveField("Err", Succeed()), HaveField("Run.Status.ExitCode", HaveValue(Equal(code)))))
	}

	BeforeEach(func() { runs = connect() })

	Describe("starting a run", func() {
		It("returns a failed command as a result, kept for an hour", func(ctx SpecContext) {
			stage.Serve(func(command *clustertest.Command) { command.Print("out").Exit(3) })
			Expect(runs.Run(ctx, script("x"))).To(And(
				HaveField("Status.ExitCode", HaveValue(BeEquivalentTo(3))), HaveField("Status.Stdout.Text", "out"),
				HaveField("Spec.TTLSecondsAfterFinished", HaveValue(BeEquivalentTo(3600)))))
		})

		It("attaches after a lost answer instead of running twice", func(ctx SpecContext) {
			stage.Serve(echoScript)
			stage.Inject(losingFirstAnswer())
			Expect(runs.Run(ctx, script("once"))).To(HaveField("Status.Stdout.Text", "once"))
			Expect(stage.Count("POST /apis/commandrun.dev")).To(Equal(2))
			Expect(stage.Runs()).To(HaveLen(1))
		})

		It("does not try again when the TTL may have removed the first run", func(ctx SpecContext) {
			stage.Inject(losingFirstAnswer())
			spec := script("x")
			spec.TTLSecondsAfterFinished = new(int32(0))
			Expect(runs.Start(ctx, spec)).Error().To(MatchError(ContainSubstring("may have started")))
			Expect(stage.Count("POST /apis/commandrun.dev")).To(Equal(1))
		})

		It("takes a name as an idempotency key, across clients", func(ctx SpecContext) {
			stage.Serve(echoScript)
			first, err := runs.Start(ctx, script("one"), client.WithName("key"))
			Expect(err).NotTo(HaveOccurred())
			Expect(connect().Run(ctx, script("one"), client.WithName("key"))).To(HaveField("UID", first.UID))
			Expect(runs.Run(ctx, script("two"), client.WithName("key"))).Error().To(MatchError(client.ErrNameTaken))
		})

		DescribeTable("refuses what would not arrive as it is, without a request",
			func(ctx SpecContext, spec v1alpha1.CommandRunSpec, cause string) {
				Expect(runs.Run(ctx, spec)).Error().To(MatchError(ContainSubstring(cause)))
				Expect(stage.Count("")).To(BeZero())
			},
			Entry("a script", script("echo \xe9"), "script is not UTF-8"),
			Entry("stdin", v1alpha1.CommandRunSpec{Stdin: "\xff"}, "stdin is not UTF-8"),
			Entry("an argument", v1alpha1.CommandRunSpec{Command: []string{"ls", "\xff"}}, `argument "\xff"`),
			Entry("a variable", v1alpha1.CommandRunSpec{Env: []v1alpha1.EnvVar{{Name: "A", Value: "\xff"}}}, "value of A"),
			Entry("too much", script(strings.Repeat("x", v1alpha1.MaxInputBytes+1)), "192 KiB"),
		)

		DescribeTable("sends no name that would address something else",
			func(ctx SpecContext, name string) {
				Expect(runs.Delete(ctx, name)).To(MatchError(ContainSubstring("not a valid name")))
				Expect(stage.Count("")).To(BeZero())
			},
			Entry("the collection", ""), Entry("another kind", "../commandworkspaces/dev"),
		)

		It("passes on the API server's refusal", func(ctx SpecContext) {
			_, err := runs.Run(ctx, v1alpha1.CommandRunSpec{Script: "x"})
			Expect(err).To(MatchError(apierrors.IsInvalid, "IsInvalid"))
			Expect(err).To(MatchError(ContainSubstring("exactly one of image")))
		})

		It("says that the kinds are not installed", func(ctx SpecContext) {
			stage.Inject(func(response http.ResponseWriter, request *http.Request, _ http.Handler) {
				http.NotFound(response, request)
			})
			Expect(runs.Run(ctx, script("x"))).Error().To(MatchError(client.ErrNotInstalled))
		})

		It("does not keep trying a server that never answered", func(ctx SpecContext) {
			gone := httptest.NewServer(nil)
			gone.Close()
			attempts := 0
			config := &rest.Config{Host: gone.URL, WrapTransport: func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(request *http.Request) (*http.Response, error) {
					attempts++
					return next.RoundTrip(request)
				})
			}}
			nowhere, err := client.New(config, "default")
			Expect(err).NotTo(HaveOccurred())
			Expect(nowhere.Run(ctx, script("x"))).Error().To(MatchError(ContainSubstring("connection refused")))
			Expect(attempts).To(Equal(1))
		})

		DescribeTable("and losing its context",
			func(ctx SpecContext, name string, canceled bool) {
				brief, cancel := context.WithCancel(ctx)
				defer cancel()
				_, err := runs.Run(brief, script("x"), client.WithName(name), client.OnUpdate(func(*v1alpha1.CommandRun) { cancel() }))
				Expect(err).To(MatchError(context.Canceled))
				Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", canceled)))
			},
			Entry("cancels the command", "", true), Entry("leaves a named one for the next try", "key", false),
		)
	})

	Describe("waiting", func() {
		It("gives many concurrent runs their own results over one watch", func(ctx SpecContext) {
			stage.Serve(echoScript)
			var group errgroup.Group
			results := make([]*v1alpha1.CommandRun, 40)
			for index := range results {
				group.Go(func() (err error) {
					results[index], err = runs.Run(ctx, script(fmt.Sprint(index)))
					return err
				})
			}
			Expect(group.Wait()).To(Succeed())
			for index, run := range results {
				Expect(run.Status.Stdout.Text).To(Equal(fmt.Sprint(index)))
			}
			// The API server may close a watch in a burst, and then the one watch is opened again.
			Expect(stage.Count("watch=true")).To(BeNumerically("<", len(results)/4))
		})

		It("finds a result that the shared watch passed before the wait began", func(ctx SpecContext) {
			early, late := start(ctx), start(ctx)
			done := await(ctx, late)
			stage.Bind(early).Exit(1)
			stage.Bind(late).Exit(2)
			Eventually(done).Should(exitWith(2))
			Eventually(await(ctx, early)).Should(exitWith(1))
		})

		It("survives a dropped watch", func(ctx SpecContext) {
			run := start(ctx)
			done := await(ctx, run)
			Eventually(stage.Count).WithArguments("watch=true").Should(Equal(1))
			stage.DropConnections()
			stage.Bind(run).Exit(4)
			Eventually(done).Should(exitWith(4))
			Expect(stage.Count("watch=true")).To(BeNumerically(">", 1))
		})

		It("survives a version that the API server has forgotten", func(ctx SpecContext) {
			run := start(ctx)
			stage.Bind(run).Exit(5)
			stage.Inject(func(response http.ResponseWriter, request *http.Request, next http.Handler) {
				if isWatch(request) && request.URL.Query().Get("resourceVersion") == run.ResourceVersion {
					_, _ = io.WriteString(response, `{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}`)
					return
				}
				next.ServeHTTP(response, request)
			})
			Eventually(await(ctx, run)).Should(exitWith(5))
		})

		It("reports a refused watch", func(ctx SpecContext) {
			run := start(ctx)
			stage.Inject(func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
				response.WriteHeader(http.StatusForbidden)
			})
			Expect(runs.Wait(ctx, run)).Error().To(MatchError(apierrors.IsForbidden, "IsForbidden"))
		})

		It("gives up on a run that no manager takes, and makes sure that it never starts", func(ctx SpecContext) {
			spec := script("x")
			spec.StartTimeoutSeconds = 1
			Expect(runs.Run(ctx, spec)).Error().To(MatchError(client.ErrNoManager))
			Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", true)))
		})

		It("reports a run that was deleted", func(ctx SpecContext) {
			run := start(ctx)
			Expect(runs.Delete(ctx, run.Name)).To(Succeed())
			Expect(runs.Wait(ctx, run)).Error().To(MatchError(client.ErrDeleted))
		})
	})

	Describe("streaming", func() {
		const long = "0123456789\xffabcdefghij"

		It("resumes a log that was cut, with no gap and no repeat", func(ctx SpecContext) {
			run, stdout, stderr := start(ctx), gbytes.NewBuffer(), gbytes.NewBuffer()
			done := await(ctx, run, client.WithOutput(stdout, stderr))
			command := stage.Bind(run).Print(long).Warn("a")
			Eventually(stderr).Should(gbytes.Say("a"))
			stage.DropConnections()
			command.Print(long).Warn("b").Exit(0)
			Eventually(done).Should(exitWith(0))
			Expect(string(stdout.Contents())).To(Equal(long + long))
			Expect(string(stderr.Contents())).To(Equal("ab"))
		})

		It("takes whole output from the status when streams are off", func(ctx SpecContext) {
			stage.Inject(clustertest.StreamsOff)
			stage.Serve(func(command *clustertest.Command) { command.Print("a\xff").Exit(0) })
			var stdout bytes.Buffer
			Expect(runs.Run(ctx, script("x"), client.WithOutput(&stdout, nil))).Error().NotTo(HaveOccurred())
			Expect(stdout.String()).To(Equal("a\xff"))
		})

		It("says how much is missing, and why, when the status is not whole either", func(ctx SpecContext) {
			stage.Inject(clustertest.StreamsOff)
			stage.Serve(func(command *clustertest.Command) { command.Print(long).Exit(0) })
			var stdout bytes.Buffer
			run, err := runs.Run(ctx, script("x"), client.WithOutput(&stdout, nil))
			Expect(err).To(MatchError(client.ErrStreamsOff))
			Expect(err).To(MatchError(ContainSubstring("11 bytes of stdout are missing")))
			Expect(run.Finished()).To(BeTrue())
			Expect(stdout.String()).To(Equal("01234fghij"))
		})

		It("refuses a frame of a stream that it did not ask for", func(ctx SpecContext) {
			stage.Inject(func(response http.ResponseWriter, request *http.Request, next http.Handler) {
				if !clustertest.IsStream(request) {
					next.ServeHTTP(response, request)
					return
				}
				_, _ = response.Write(append(streamapi.Frame{Kind: streamapi.FrameData, Stream: streamapi.Stderr, Length: 1}.Append(nil), 'x'))
			})
			Expect(runs.Logs(ctx, start(ctx), client.LogOptions{Stdout: io.Discard})).To(MatchError(ContainSubstring("not asked for")))
		})

		It("never passes a lost run's output off as whole", func(ctx SpecContext) {
			stage.Serve(func(command *clustertest.Command) { command.Print("some").End(v1alpha1.ReasonLost, nil) })
			_, err := runs.Run(ctx, script("x"), client.WithOutput(io.Discard, io.Discard))
			Expect(err).To(MatchError(ContainSubstring("end may be missing")))
		})

		It("stops waiting when the output cannot be written", func(ctx SpecContext) {
			run := start(ctx)
			stage.Bind(run).Print("x")
			reader, writer := io.Pipe()
			full := errors.New("full")
			reader.CloseWithError(full)
			Expect(runs.Wait(ctx, run, client.WithOutput(writer, nil))).Error().To(MatchError(full))
		})

		It("reads what a running command has written, from an offset", func(ctx SpecContext) {
			run := start(ctx)
			stage.Bind(run).Print("out").Warn("error")
			var stderr bytes.Buffer
			Expect(runs.Logs(ctx, run, client.LogOptions{Stderr: &stderr, StderrOffset: 2})).To(Succeed())
			Expect(stderr.String()).To(Equal("ror"))
		})
	})
})

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
