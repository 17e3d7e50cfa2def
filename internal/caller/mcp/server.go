// Package mcp gives a model a shell and files in a workspace, over the Model Context Protocol. All that
// matters is in the cluster, so any server process can take any call.
package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/version"
)

const instructions = "Commands run in a Linux container, starting in its working directory, usually /workspace. Files and background processes " +
	"last between calls in one workspace. Each result names its workspace: pass that to every later call, or you may get a new, empty one. " +
	"There is no terminal."

// maxRequestBytes is the SDK's own limit on stdio.
const maxRequestBytes = sdk.DefaultMaxLineLength

// Options say where commands run and what a model may ask for.
type Options struct {
	Config    *rest.Config
	Namespace string
	// SharedWorkspace names a workspace that all sessions use. Without it, each gets a NewWorkspace.
	SharedWorkspace string
	// NewWorkspace is also what a missing SharedWorkspace is made from, if it names a pod.
	NewWorkspace v1alpha1.CommandWorkspaceSpec
	// MaxOutputBytes is how much of each stream a result holds, and the default length of a read.
	MaxOutputBytes    int32
	MaxTimeoutSeconds int32
	// MaxWait is how long a call may wait for a command or a pod.
	MaxWait time.Duration
}

func (o *Options) canCreate() bool {
	spec := &o.NewWorkspace
	return spec.Image != "" || spec.PodTemplateName != "" || spec.Workload != nil || spec.PoolName != ""
}

type server struct {
	Options
	protocol *sdk.Server
	// waiting ends when no call may wait any longer.
	waiting context.Context
	// originOf says who has made a request.
	originOf func(context.Context, *sdk.CallToolRequest) (origin, error)
	// existing has the workspaces that were there when last used. It only spares a request.
	existing *cache.LRUExpireCache
}

func newServer(waiting context.Context, options Options, originOf func(context.Context, *sdk.CallToolRequest) (origin, error)) *server {
	s := &server{Options: options, waiting: waiting, originOf: originOf, existing: cache.NewLRUExpireCache(cacheEntries)}
	s.protocol = sdk.NewServer(
		&sdk.Implementation{Name: "commandrun", Title: "CommandRun", Version: version.String()},
		// The tools never change, so no client needs to keep a stream open for news of them.
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	s.protocol.AddReceivingMiddleware(dropNulls)
	readOnly, idempotent := &sdk.ToolAnnotations{ReadOnlyHint: true}, &sdk.ToolAnnotations{IdempotentHint: true}
	addTool(s, (*call).runCommand, &sdk.Tool{Name: "run_command", Description: "Run a shell script or a program, and return its exit code and output. " +
		"Long output is cut in the middle, and a long command is returned while it still runs; read_output has the rest of both."})
	addTool(s, (*call).readOutput, &sdk.Tool{Name: "read_output", Annotations: readOnly,
		Description: "Read a range or the tail of a run's output, and its state. Use it for omitted output and for runs that go on."})
	addTool(s, (*call).sendInput, &sdk.Tool{Name: "send_input",
		Description: "Write to the standard input of a run that was started with keepStdinOpen, and then do as read_output does."})
	addTool(s, (*call).cancelCommand, &sdk.Tool{Name: "cancel_command", Annotations: idempotent,
		Description: "Stop a run with all its processes, and return its result."})
	addTool(s, (*call).readFile, &sdk.Tool{Name: "read_file", Annotations: readOnly, Description: "Read a file, a range of it or its tail."})
	addTool(s, (*call).writeFile, &sdk.Tool{Name: "write_file",
		Description: "Create or replace a file atomically, or append to it. Missing directories are made."})
	addTool(s, (*call).editFile, &sdk.Tool{Name: "edit_file", Description: "Replace exact text in a file, and leave the rest as it is."})
	addTool(s, (*call).listFiles, &sdk.Tool{Name: "list_files", Annotations: readOnly, Description: "List a directory, sorted by name."})
	return s
}

func addTool[In interface{ handle() string }, Out any, Result interface {
	*Out
	complete(*call)
}](s *server, handle func(*call, context.Context, In) (Out, error), tool *sdk.Tool,
) {
	tool.InputSchema, tool.OutputSchema = schemaOf[In](), schemaOf[Out]()
	sdk.AddTool(s.protocol, tool, func(ctx context.Context, request *sdk.CallToolRequest, input In) (_ *sdk.CallToolResult, output Out, _ error) {
		from, err := s.originOf(ctx, request)
		if err != nil {
			return nil, output, err
		}
		this, err := s.newCall(from, input.handle())
		if err != nil {
			return nil, output, err
		}
		ctx, stop := reportProgress(ctx, request)
		defer stop()
		output, err = handle(this, ctx, input)
		Result(&output).complete(this)
		return nil, output, this.explain(err)
	})
}

// ServeStdio serves one session, with the credentials of options.Config, until in or ctx ends.
func ServeStdio(ctx context.Context, options Options, in io.Reader, out io.Writer) error {
	runs, err := client.New(options.Config, options.Namespace)
	if err != nil {
		return err
	}
	defer runs.Close()
	only := &stdioCaller{origin: origin{caller: caller{client: runs}, session: rand.Text()}}
	s := newServer(context.Background(), options, only.originOf)
	s.endCallsWith(ctx)
	err = s.protocol.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(in), Writer: keptOpen{out}})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// stdioCaller asks for its name on first use, so that the tools can be listed while the cluster is out of reach.
type stdioCaller struct {
	mutex   sync.Mutex
	origin  origin
	isKnown bool
}

func (c *stdioCaller) originOf(ctx context.Context, _ *sdk.CallToolRequest) (_ origin, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.isKnown {
		if c.origin.user, err = c.origin.client.User(ctx); apierrors.IsForbidden(err) {
			err = nil
		}
		c.isKnown = err == nil
	}
	return c.origin, err
}

// endCallsWith cancels the calls in flight when serving ends. Closing a session waits for them.
func (s *server) endCallsWith(serving context.Context) {
	s.protocol.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(serving, cancel)()
			return next(ctx, method, request)
		}
	})
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
