package cli_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/caller/cli"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/test/clustertest"
)

const processTree = `PID   STATE      WAITING ON            COMMAND
7     sleeping   waiting for a child   sh build.sh
8     sleeping   connecting            └─ curl \x1b[2Jexample
`

var _ = Describe("run", func() {
	long := strings.Repeat("0123456789", 20000) + "\xff\x00"

	It("has the command's exact output, past the cap, and its exit code", func() {
		stage.Serve(func(command *clustertest.Command) { command.Print(long).Warn("oops").Exit(9) })
		Expect(plugin().run("run", "-w", "dev", "--", "build")).To(Equal(outcome{Code: 9, Stdout: long, Stderr: "oops"}))
	})

	It("fails when it cannot deliver all the output", func() {
		stage.Inject(clustertest.StreamsOff)
		stage.Serve(func(command *clustertest.Command) { command.Print(long).Exit(0) })
		Expect(plugin().run("run", "-w", "dev", "build")).To(And(
			failWith("100002 bytes of stdout are missing at offset 50000"), failWith("switched off")))
	})

	It("prints the stuck processes after a timeout", func() {
		stage.Serve(func(command *clustertest.Command) { command.End(v1alpha1.ReasonDeadlineExceeded, new(int32(124))) })
		Expect(plugin().run("run", "-w", "dev", "--name", "slow", "build")).To(Equal(outcome{
			Code: 124, Stderr: "cmdrun: slow: DeadlineExceeded: about DeadlineExceeded\n" + processTree}))
	})

	DescribeTable("never exits with 0 for a run that did not succeed",
		func(reason string, code *int32) {
			stage.Serve(func(command *clustertest.Command) { command.End(reason, code) })
			Expect(plugin().run("run", "-w", "dev", "build")).To(failWith(reason))
		},
		Entry(nil, v1alpha1.ReasonStartFailed, nil), Entry(nil, v1alpha1.ReasonLost, nil), Entry(nil, v1alpha1.ReasonCanceled, new(int32(0))),
	)

	It("says so when no manager takes the run", func() {
		Expect(plugin().run("run", "-w", "dev", "--start-timeout", "1s", "build")).To(failWith("no manager has started"))
	})

	It("leaves when it is interrupted and no manager answers", func() {
		ctx, interrupt := context.WithCancel(context.Background())
		waiting := plugin().start(ctx, "run", "-w", "dev", "--grace-period", "0", "build")
		Eventually(stage.Runs).Should(HaveLen(1))
		interrupt()
		Expect(waiting.wait()).To(HaveField("Stderr", ContainSubstring("no manager has confirmed")))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", true)))
	})

	It("cancels the command when it is interrupted", func() {
		stage.Serve(func(command *clustertest.Command) { command.Print("started").RunUntilCanceled() })
		ctx, interrupt := context.WithCancel(context.Background())
		defer interrupt()
		running := plugin().start(ctx, "run", "-w", "dev", "build")
		Eventually(running.stdout).Should(gbytes.Say("started"))
		interrupt()
		Expect(running.wait()).To(HaveField("Stderr", ContainSubstring("Canceled")))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Verdict().Reason", v1alpha1.ReasonCanceled)))
	})

	It("cancels the command when nobody reads its output any more", func(ctx SpecContext) {
		stage.Serve(func(command *clustertest.Command) { command.Print("y\n").RunUntilCanceled() })
		reader, writer, err := os.Pipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(reader.Close()).To(Succeed())
		defer writer.Close()
		streams := genericiooptions.IOStreams{Out: writer, ErrOut: GinkgoWriter}
		Expect(cli.Main(ctx, []string{"kubectl-cmdrun", "run", "-w", "dev", "yes"}, streams)).To(Equal(141))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", true)))
	})

	It("prints the run instead of the output with -o json", func() {
		stage.Serve(func(command *clustertest.Command) { command.Print("out").Exit(3) })
		result := plugin().run("run", "-w", "dev", "-o", "json", "build")
		var run v1alpha1.CommandRun
		Expect(json.Unmarshal([]byte(result.Stdout), &run)).To(Succeed())
		Expect(run.Status.Stdout.Text).To(Equal("out"))
		Expect(result.Code).To(Equal(3))
	})

	It("passes a script file and piped stdin unchanged", func() {
		writeFile("job.sh", "\uFEFFcat\r\n")
		Expect(plugin().reading(strings.NewReader("a\x00b\r\n")).run("run", "-w", "dev", "-d", "--name", "job", "-f", "job.sh")).To(Equal(outcome{Stdout: "job\n"}))
		Expect(stage.Runs()).To(ConsistOf(And(HaveField("Spec.Script", "\uFEFFcat\r\n"), HaveField("Spec.Stdin", "a\x00b\r\n"))))
	})

	It("turns its flags into the spec, and leaves the program's flags alone", func() {
		result := plugin().reading(strings.NewReader("unread")).run("run", "--dry-run", "-o", "json", "--stdin=false", "--image", "debian:12",
			"--memory", "1Gi", "--network", "none", "-e", "A=b=c,d", "--secret-env", "T=git/token", "--timeout", "1m30s",
			"--grace-period", "0", "--max-output-bytes", "0", "--merge-stderr", "echo", "-n", "--timeout", "$(A)")
		var run struct{ Spec json.RawMessage }
		Expect(json.Unmarshal([]byte(result.Stdout), &run)).To(Succeed())
		Expect(run.Spec).To(MatchJSON(`{"command": ["echo", "-n", "--timeout", "$(A)"], "image": "debian:12",
			"resources": {"limits": {"memory": "1Gi"}}, "network": "None", "timeoutSeconds": 90, "terminationGracePeriodSeconds": 0,
			"env": [{"name": "A", "value": "b=c,d"}, {"name": "T", "valueFrom": {"secretKeyRef": {"name": "git", "key": "token"}}}],
			"output": {"maxBytes": 0, "stderr": "Merged"}, "ttlSecondsAfterFinished": 3600}`))
		Expect(stage.Count("")).To(BeZero())
	})

	It("shows the server's defaults with --dry-run=server, and stores nothing", func() {
		Expect(plugin().run("run", "--dry-run=server", "-w", "dev", "true")).To(HaveField("Stdout", ContainSubstring("timeoutSeconds: 30\n")))
		Expect(stage.Runs()).To(BeEmpty())
	})

	When("it cannot attach", func() {
		BeforeEach(func() { stage.Inject(clustertest.StreamsOff) })

		It("stores small text", func() {
			stage.Serve(func(command *clustertest.Command) { command.Print(command.Run.Spec.Stdin).Exit(0) })
			Expect(plugin().reading(strings.NewReader("text")).run("run", "-w", "dev", "cat")).To(And(HaveField("Code", 0), HaveField("Stdout", "text")))
			Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Input", BeEmpty())))
		})

		It("refuses endless stdin at its limit, and says why it is not streamed", func() {
			Expect(plugin().reading(endless{}).run("run", "-w", "dev", "cat")).To(And(failWith("192 KiB"), failWith("switched off")))
		})

		DescribeTable("starts nothing that needs an attachment",
			func(flag string) {
				Expect(plugin().run("run", "-w", "dev", flag, "cat")).To(failWith("need an attachment"))
				Expect(stage.Runs()).To(BeEmpty())
			},
			Entry(nil, "--tty"), Entry(nil, "--no-mask"),
		)
	})

	It("gives a terminal a shell and a working day", func() {
		Expect(plugin().run("run", "-w", "dev", "-t", "-d")).To(HaveField("Code", 0))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec", And(
			HaveField("Input", v1alpha1.InputTerminal), HaveField("TimeoutSeconds", int32(28800)), HaveField("Script", ContainSubstring("BASH"))))))
	})

	DescribeTable("names the cause of a bad command line",
		func(line, cause string) {
			writeFile("empty.sh", "")
			writeFile("utf16.sh", "\xff\xfel\x00s\x00")
			Expect(plugin().run(strings.Fields("run " + line)...)).To(failWith(cause))
			Expect(stage.Runs()).To(BeEmpty())
		},
		Entry(nil, "true", "say where to run"),
		Entry(nil, "--image a --pool b true", "exactly one of --image"),
		Entry(nil, "-w dev", "say what to run"),
		Entry(nil, "-w dev -c ls true", "only one of a program"),
		Entry(nil, "-w dev --timeout 0 true", "at least 1s"),
		Entry(nil, "-w dev --timeout 1500ms true", "whole seconds"),
		Entry(nil, "-w dev --timeout 200h true", "604800"),
		Entry(nil, "-w dev --cpu 1 true", "only with --image"),
		Entry(nil, "--image a --memory 512m true", "512Mi"),
		Entry(nil, "-w dev -e HOME true", "NAME=VALUE"),
		Entry(nil, "-w dev -o wide true", "json, yaml"),
		Entry(nil, "-w dev -t -o json true", "neither --tty nor --no-mask"),
		Entry(nil, "-w dev -t -f -", "give the script as a file"),
		Entry(nil, "-w dev -t --detach-keys ctrl-what", "ctrl-what"),
		Entry(nil, "-w dev -f nothing.sh", "no such file"),
		Entry(nil, "-w dev -f empty.sh", "is empty"),
		Entry(nil, "-w dev -f utf16.sh", "save it as UTF-8"),
	)
})

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

var _ = Describe("A detached run", func() {
	var command *clustertest.Command

	JustBeforeEach(func() {
		Expect(plugin().run("run", "-w", "dev", "-d", "--name", "job", "build")).To(HaveField("Code", 0))
		command = stage.Bind(&stage.Runs()[0]).Print("out").Warn("error")
	})

	It("has logs, whole or one stream from an offset", func() {
		Expect(plugin().run("logs", "commandrun.commandrun.dev/job")).To(Equal(outcome{Stdout: "out", Stderr: "error"}))
		Expect(plugin().run("logs", "job", "--stream", "stderr", "--offset", "2")).To(Equal(outcome{Stdout: "ror"}))
	})

	It("can be followed to its end", func(ctx SpecContext) {
		following := plugin().start(ctx, "logs", "-f", "job")
		Eventually(following.stdout).Should(gbytes.Say("out"))
		command.Print("put").Exit(1)
		Expect(following.wait()).To(Equal(outcome{Stdout: "output", Stderr: "error"}))
	})

	It("has no logs yet when streams are off, and says so", func() {
		stage.Inject(clustertest.StreamsOff)
		Expect(plugin().run("logs", "job")).To(failWith("has not finished"))
	})

	It("shows its processes as a tree that cannot drive a terminal", func() {
		Expect(plugin().run("ps", "job")).To(Equal(outcome{Stdout: processTree}))
		Expect(plugin().run("ps", "job", "-o", "yaml")).To(HaveField("Stdout", ContainSubstring("waitingOn: connecting\n")))
	})

	It("is canceled although another name is wrong", func() {
		go command.RunUntilCanceled()
		Expect(plugin().run("cancel", "other", "job")).To(And(failWith(`"other" not found`), HaveField("Stdout", "job ended: Canceled\n")))
	})

	It("has its name completed", func() {
		completer := plugin()
		completer.program = "/usr/local/bin/kubectl_complete-cmdrun"
		Expect(completer.run("logs", "j")).To(HaveField("Stdout", "job\n:4\n"))
	})
})

var _ = Describe("doctor", func() {
	var report []metav1.Condition
	BeforeEach(func() {
		report = []metav1.Condition{conditions.New(v1alpha1.ConditionNetworkPoliciesEnforced, true, "Enforced", "")}
	})
	JustBeforeEach(func() {
		stage.Serve(func(command *clustertest.Command) {
			if command.Run.Annotations[v1alpha1.ReportInstallationAnnotation] == "true" {
				command.Further = conditions.Stamp(nil, 1, time.Now(), report...)
			}
			command.RunUntilCanceled()
		})
	})

	When("the manager reports problems", func() {
		BeforeEach(func() {
			report = []metav1.Condition{
				conditions.New(v1alpha1.ConditionNetworkPoliciesEnforced, false, "NotEnforced", ""),
				conditions.New(v1alpha1.ConditionStreamsWithdrawn, true, "Unreachable", "no route to host"),
			}
		})

		It("says what they mean", func() {
			stage.Inject(clustertest.StreamsOff)
			Expect(plugin().run("doctor")).To(And(HaveField("Code", 0), HaveField("Stdout", And(
				MatchRegexp(`limited +network +NetworkPolicies are not enforced`), MatchRegexp(`limited +streams +withdrawn.*no route to host`)))))
		})
	})

	It("finds nothing wrong with a working installation", func() {
		Expect(plugin().run("doctor")).To(And(HaveField("Code", 0), HaveField("Stdout", MatchRegexp(`^(ok .*\n){7}$`))))
	})

	It("says how to switch streams on", func() {
		stage.Inject(clustertest.StreamsOff)
		Expect(plugin().run("doctor")).To(And(HaveField("Code", 0), HaveField("Stdout", ContainSubstring("streams.enabled=true"))))
	})

	It("names the rights that the caller lacks", func() {
		Expect(plugin().run("doctor", "--as", "visitor")).To(And(
			HaveField("Code", 1), HaveField("Stdout", ContainSubstring("may not create commandruns, get commandruns"))))
	})

	It("says how to install", func() {
		stage.Inject(func(response http.ResponseWriter, request *http.Request, next http.Handler) {
			if strings.Contains(request.URL.Path, "commandrun.dev") {
				next = http.NotFoundHandler()
			}
			next.ServeHTTP(response, request)
		})
		Expect(plugin().run("doctor")).To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("helm install"))))
	})
})

var _ = DescribeTable("port-forward names a bad pair of ports",
	func(pair string) { Expect(plugin().run("port-forward", "dev", pair)).To(failWith("from 1 to 65535")) },
	Entry(nil, "80:"), Entry(nil, "http"), Entry(nil, "70000:80"), Entry(nil, "1:2:3"), Entry(nil, "0"),
)

var _ = Describe("mcp", func() {
	It("does not take tokens in the clear beyond loopback", func() {
		Expect(plugin().run("mcp", "--image", "busybox:1.35", "--listen", ":0")).To(failWith("unencrypted"))
	})
})
