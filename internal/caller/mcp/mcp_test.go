package mcp_test

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/caller/mcp"
	"github.com/commandrun/commandrun/test/clustertest"
)

type arguments = map[string]any

// answer has the fields of every tool's result, and the text of an error.
type answer struct {
	Workspace, Run, Verdict, Message, Stdout, Stderr, Content string
	ExitCode                                                  *int32
	NextOffset                                                int64
	More                                                      bool
	Total, Bytes, Replacements                                int
	Notes                                                     []string
	Entries                                                   []struct{ Name, Type string }
	Processes                                                 []v1alpha1.Process
	Failure                                                   string
}

func options() mcp.Options {
	return mcp.Options{
		Config: stage.Front, Namespace: stage.Namespace, MaxOutputBytes: 20, MaxTimeoutSeconds: 60, MaxWait: time.Minute,
		NewWorkspace: v1alpha1.CommandWorkspaceSpec{Runner: v1alpha1.Runner{Image: "busybox:1.35"}, DeleteAfterIdleSeconds: 600},
	}
}

type model struct {
	*sdk.ClientSession
	progress chan string
}

func connect(over sdk.Transport, protocol string) (model, error) {
	progress := make(chan string, 100)
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, note *sdk.ProgressNotificationClientRequest) { progress <- note.Params.Message },
	})
	session, err := client.Connect(context.Background(), over, &sdk.ClientSessionOptions{ProtocolVersion: protocol})
	return model{ClientSession: session, progress: progress}, err
}

func overStdio(with mcp.Options) model {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- mcp.ServeStdio(context.Background(), with, serverIn, serverOut) }()
	connected, err := connect(&sdk.IOTransport{Reader: clientIn, Writer: clientOut}, "")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		_ = connected.Close()
		Eventually(served).Should(Receive())
	})
	return connected
}

func (m model) call(tool string, with arguments) (result answer) {
	GinkgoHelper()
	reply, err := m.CallTool(context.Background(), &sdk.CallToolParams{Name: tool, Arguments: with})
	Expect(err).NotTo(HaveOccurred())
	if reply.IsError {
		return answer{Failure: reply.Content[0].(*sdk.TextContent).Text}
	}
	encoded, err := json.Marshal(reply.StructuredContent)
	Expect(err).NotTo(HaveOccurred())
	Expect(json.Unmarshal(encoded, &result)).To(Succeed())
	return result
}

func failWith(cause string) OmegaMatcher { return HaveField("Failure", ContainSubstring(cause)) }

// play echoes a script, except those that name what to do.
func play(command *clustertest.Command) {
	switch script := command.Run.Spec.Script; script {
	case "hang":
		command.Print("so far").RunUntilCanceled()
	case "stay pending":
		command.Unbind()
	case "fail to start":
		command.End(v1alpha1.ReasonStartFailed, nil)
	case "time out":
		command.End(v1alpha1.ReasonDeadlineExceeded, new(int32(124)))
	default:
		command.Print(script).Exit(0)
	}
}

var _ = JustBeforeEach(func() { stage.Serve(play) })

var _ = Describe("A session on stdio", func() {
	var agent model
	run := func(script string) answer { return agent.call("run_command", arguments{"script": script}) }

	JustBeforeEach(func() { agent = overStdio(options()) })

	It("makes one workspace on first use, says so, and leaves it to the next session", func(ctx SpecContext) {
		Expect(agent.ListTools(ctx, nil)).To(HaveField("Tools", HaveLen(8)))
		Expect(stage.Workspaces()).To(BeEmpty())
		first := run("one")
		Expect(first.Notes).To(ConsistOf(ContainSubstring("made a new, empty workspace")))
		Expect(first).To(And(HaveField("Stdout", "one"), HaveField("Verdict", "Completed"), HaveField("ExitCode", HaveValue(BeZero()))))
		Expect(run("two")).To(And(HaveField("Workspace", first.Workspace), HaveField("Notes", BeEmpty())))
		Expect(agent.Close()).To(Succeed())
		Expect(overStdio(options()).call("run_command", arguments{"script": "three", "workspace": first.Workspace})).To(
			And(HaveField("Stdout", "three"), HaveField("Workspace", first.Workspace), HaveField("Notes", BeEmpty())))
		Expect(stage.Workspaces()).To(ConsistOf(HaveField("Spec.DeleteAfterIdleSeconds", BeEquivalentTo(600))))
	})

	It("never passes a new workspace off as that of a handle", func(ctx SpecContext) {
		handle := run("one").Workspace
		Expect(stage.Objects.Delete(ctx, &stage.Workspaces()[0])).To(Succeed())
		for range 2 {
			Expect(agent.call("list_files", arguments{"workspace": handle})).To(failWith("files and processes are gone"))
		}
		Expect(stage.Workspaces()).To(BeEmpty())
	})

	It("gives every value in its schemas a single type, and takes null for an argument that is left out", func(ctx SpecContext) {
		tools, err := agent.ListTools(ctx, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(json.Marshal(tools)).To(And(ContainSubstring(`"type":"array"`), Not(ContainSubstring(`"type":[`))))
		Expect(agent.call("run_command", arguments{"script": "one", "command": nil, "env": nil})).To(HaveField("Stdout", "one"))
	})

	It("returns a run that outlasts a host's patience, and lets it go on", func() {
		hasty := options()
		hasty.MaxWait = 200 * time.Millisecond
		Expect(overStdio(hasty).call("run_command", arguments{"script": "hang"}).Notes).To(ContainElement(HavePrefix("The run goes on")))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", false)))
	})

	DescribeTable("edits exact text, or leaves the file as it is",
		func(before string, edit arguments, after, failure string) {
			path := filepath.Join(stage.Directory, "file")
			Expect(os.WriteFile(path, []byte(before), 0o644)).To(Succeed())
			edit["path"] = "file"
			result := agent.call("edit_file", edit)
			Expect(result).To(failWith(failure))
			if failure == "" {
				Expect(result.Replacements).To(BeNumerically(">", 0))
			} else {
				Expect(result.Replacements).To(BeZero())
			}
			Expect(os.ReadFile(path)).To(BeEquivalentTo(after))
		},
		Entry("once", "a $1 \xff c", arguments{"oldText": "$1", "newText": "$2"}, "a $2 \xff c", ""),
		Entry("everywhere", "a a", arguments{"oldText": "a", "newText": "", "replaceAll": true}, " ", ""),
		Entry("with CRLF", "a\r\nb\r\n", arguments{"oldText": "a\nb", "newText": "x\ny"}, "x\r\ny\r\n", ""),
		Entry("missing", "a", arguments{"oldText": "b", "newText": "c"}, "a", "does not have oldText"),
		Entry("overlapping", "aaa", arguments{"oldText": "aa", "newText": "b"}, "aaa", "2 times"),
	)

	It("keeps all the edits that are made at once", func() {
		agent.call("write_file", arguments{"path": "file", "content": "abcdef"})
		var edits sync.WaitGroup
		for letter := range strings.SplitSeq("abcdef", "") {
			edits.Go(func() {
				defer GinkgoRecover()
				agent.call("edit_file", arguments{"path": "file", "oldText": letter, "newText": strings.ToUpper(letter)})
			})
		}
		edits.Wait()
		Expect(agent.call("read_file", arguments{"path": "file"})).To(HaveField("Content", "ABCDEF"))
	})

	It("appends, and reads tails without splitting a character", func() {
		stage.AllowFileChanges()
		agent.call("write_file", arguments{"path": "log", "content": "a"})
		agent.call("write_file", arguments{"path": "log", "content": "€yz", "append": true})
		Expect(agent.call("read_file", arguments{"path": "log", "tail": true})).To(HaveField("Content", "a€yz"))
		Expect(agent.call("read_file", arguments{"path": "log", "tail": true, "maxBytes": 4})).To(HaveField("Content", "yz"))
		name := run("0123456789abcdefghijklmnopqrstuvwxyz").Run
		Expect(agent.call("read_output", arguments{"run": name, "tail": true, "maxBytes": 15})).To(HaveField("Content", "lmnopqrstuvwxyz"))
	})

	DescribeTable("says once that its workspace is gone, and then starts afresh",
		func(ctx SpecContext, tool string, with arguments) {
			run("one")
			Expect(stage.Objects.Delete(ctx, &stage.Workspaces()[0])).To(Succeed())
			Expect(agent.call(tool, with)).To(failWith("files and processes are gone"))
			Expect(run("two")).To(HaveField("Stdout", "two"))
			Expect(stage.Workspaces()).To(HaveLen(1))
		},
		Entry("to a run that waits for it", "run_command", arguments{"script": "stay pending"}),
		Entry("to a run that it fails", "run_command", arguments{"script": "fail to start"}),
		Entry("to a background run", "run_command", arguments{"script": "x", "background": true}),
		Entry("to a file tool", "list_files", arguments{}),
	)

	It("says what it omitted, and serves that by range without splitting a character", func() {
		result := run("0123456789abcdé€fghijklmnopqrstuvwxyz")
		Expect(result.Notes).To(ContainElement(And(HavePrefix("20 of 40 bytes of stdout"), ContainSubstring(`"offset": 10`))))
		Expect(agent.call("read_output", arguments{"run": result.Run, "offset": 10, "maxBytes": 8})).To(And(
			HaveField("Content", "abcdé"), HaveField("NextOffset", BeEquivalentTo(16)), HaveField("More", true)))
		Expect(agent.call("read_output", arguments{"run": result.Run, "offset": 37})).To(And(HaveField("Content", "xyz"), HaveField("More", false)))
	})

	It("never joins the two sides of a gap", func() {
		stage.Inject(clustertest.StreamsOff)
		name := run("0123456789abcdefghijklmnopqrstuvwxyz").Run
		Expect(agent.call("read_output", arguments{"run": name})).To(And(HaveField("Content", "0123456789"), HaveField("More", true)))
		Expect(agent.call("read_output", arguments{"run": name, "offset": 10})).To(And(HaveField("Content", "qrstuvwxyz"),
			HaveField("NextOffset", BeEquivalentTo(36)), HaveField("Notes", ContainElement(HavePrefix("16 bytes are not available")))))
	})

	It("explains a timeout", func() {
		Expect(run("time out")).To(And(HaveField("Message", "about DeadlineExceeded"), HaveField("Processes", clustertest.Processes)))
	})

	It("runs a command once for one idempotency key", func() {
		first := agent.call("run_command", arguments{"script": "pay", "idempotencyKey": "Call #1"})
		Expect(agent.call("run_command", arguments{"script": "pay", "idempotencyKey": "Call #1"})).To(HaveField("Run", first.Run))
		Expect(agent.call("run_command", arguments{"script": "other", "idempotencyKey": "Call #1"})).To(failWith("choose a new one"))
		Expect(stage.Runs()).To(HaveLen(1))
	})

	It("follows and cancels a background run, which another session cannot", func() {
		name := agent.call("run_command", arguments{"script": "hang", "background": true}).Run
		Eventually(agent.call).WithArguments("read_output", arguments{"run": name, "waitSeconds": 1}).Should(
			And(HaveField("Content", "so far"), HaveField("Verdict", "Running")))
		stranger := overStdio(options())
		Expect(stranger.call("read_output", arguments{"run": name})).To(failWith("has no run"))
		Expect(stranger.call("cancel_command", arguments{"run": name})).To(failWith("has no run"))
		Expect(agent.call("cancel_command", arguments{"run": name})).To(And(HaveField("Verdict", "Canceled"), HaveField("Stdout", "so far")))
	})

	It("reports progress, and cancels the command with the call", func(ctx SpecContext) {
		calling, abandon := context.WithCancel(ctx)
		defer abandon()
		request := &sdk.CallToolParams{Name: "run_command", Arguments: arguments{"script": "hang"}, Meta: sdk.Meta{"progressToken": "mine"}}
		go func() { _, _ = agent.CallTool(calling, request) }()
		Eventually(agent.progress).Should(Receive(ContainSubstring("is Running")))
		abandon()
		Eventually(stage.Runs).Should(ConsistOf(HaveField("Verdict().Reason", v1alpha1.ReasonCanceled)))
	})

	It("writes and reads files, exactly if asked", func() {
		Expect(agent.call("write_file", arguments{"path": "bin/x", "content": "Yf8=", "encoding": "base64", "executable": true})).To(HaveField("Bytes", 2))
		Expect(os.Stat(filepath.Join(stage.Directory, "bin/x"))).To(HaveField("Mode()", fs.FileMode(0o755)))
		Expect(agent.call("read_file", arguments{"path": "bin/x", "encoding": "base64"})).To(HaveField("Content", "Yf8="))
		Expect(agent.call("read_file", arguments{"path": "bin/x"})).To(And(HaveField("Content", "a\uFFFD"), HaveField("Notes", ConsistOf(ContainSubstring("base64")))))
		Expect(agent.call("write_file", arguments{"path": "long", "content": strings.Repeat("x", 21)})).To(HaveField("Bytes", 21))
		Expect(agent.call("read_file", arguments{"path": "long"})).To(HaveField("Notes", ConsistOf(ContainSubstring("offset 20"))))
	})

	It("lists a large directory in pages", func() {
		for index := range 201 {
			Expect(os.WriteFile(filepath.Join(stage.Directory, strconv.Itoa(1000+index)), nil, 0o644)).To(Succeed())
		}
		Expect(agent.call("list_files", arguments{})).To(And(HaveField("Entries", HaveLen(200)), HaveField("Notes", ContainElement(ContainSubstring("offset 200")))))
		Expect(agent.call("list_files", arguments{"offset": 200})).To(HaveField("Entries", ConsistOf(HaveField("Name", "1200"))))
	})

	DescribeTable("names the cause of a bad call",
		func(tool string, with arguments, cause string) { Expect(agent.call(tool, with)).To(failWith(cause)) },
		Entry(nil, "run_command", arguments{}, "exactly one of script"),
		Entry(nil, "run_command", arguments{"script": "x", "timeoutSeconds": 61}, "from 1 to 60"),
		Entry(nil, "run_command", arguments{"script": "x", "image": "mine"}, "image"),
		Entry(nil, "run_command", arguments{"script": "x", "workspace": "team"}, "no workspace of yours"),
		Entry(nil, "run_command", arguments{"script": "#!/usr/bin/python3", "shell": "main"}, "bash or sh"),
		Entry(nil, "write_file", arguments{"path": "x", "content": strings.Repeat("x", 8<<20+1)}, "with append"),
		Entry(nil, "read_file", arguments{"path": "nothing"}, "no such file"),
		Entry(nil, "read_file", arguments{"path": "x", "offset": -1}, "negative"),
		Entry(nil, "write_file", arguments{"path": "x", "content": "!", "encoding": "base64"}, "base64"),
		Entry(nil, "read_output", arguments{"run": "x", "stream": "both"}, "stdout or stderr"),
	)
})

var _ = Describe("A shared workspace", func() {
	It("is used, and never deleted", func() {
		stage.NewWorkspace("team")
		shared := options()
		shared.SharedWorkspace = "team"
		DeferCleanup(func() { Expect(stage.Workspaces()).To(ConsistOf(HaveField("Spec.DeleteAfterIdleSeconds", BeZero()))) })
		Expect(overStdio(shared).call("run_command", arguments{"script": "one"})).To(HaveField("Stdout", "one"))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.WorkspaceName", BeEquivalentTo("team"))))
	})

	It("is made when it is missing", func() {
		shared := options()
		shared.SharedWorkspace = "team"
		Expect(overStdio(shared).call("run_command", arguments{"script": "one"}).Notes).To(ConsistOf(ContainSubstring("new, empty")))
		Expect(stage.Workspaces()).To(ConsistOf(HaveField("Name", "team")))
	})
})
