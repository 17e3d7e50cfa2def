// Package mcp gives a model a shell and files in a workspace, over the Model Context Protocol.
package mcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/version"
)

const instructions = "Commands run in a Linux container, starting in its working directory, usually /workspace. Files and background processes " +
	"last between calls; the working directory and shell variables do not. There is no terminal, so nothing can prompt."

// Options say where commands run and what a model may ask for.
type Options struct {
	Config    *rest.Config
	Namespace string
	// SharedWorkspace names a workspace that all sessions use. Without it, each gets a NewWorkspace.
	SharedWorkspace string
	NewWorkspace    v1alpha1.CommandWorkspaceSpec
	// MaxOutputBytes is how much of each stream a result holds, and the default length of a read.
	MaxOutputBytes    int32
	MaxTimeoutSeconds int32
	Logger            *slog.Logger
}

// server holds the tools, and a session for each MCP session that has used one.
type server struct {
	options  Options
	protocol *sdk.Server

	mutex    sync.Mutex
	sessions map[*sdk.ServerSession]*session
	open     sync.WaitGroup
}

func newServer(options Options) *server {
	s := &server{options: options, sessions: map[*sdk.ServerSession]*session{}}
	s.protocol = sdk.NewServer(
		&sdk.Implementation{Name: "commandrun", Title: "CommandRun", Version: version.String()},
		&sdk.ServerOptions{Instructions: instructions})
	readOnly := &sdk.ToolAnnotations{ReadOnlyHint: true}
	addTool(s, (*session).runCommand, &sdk.Tool{Name: "run_command", Description: "Run a shell script or a program, " +
		"and return its exit code and output. Long output is cut in the middle; read_output has the rest."})
	addTool(s, (*session).readOutput, &sdk.Tool{Name: "read_output", Annotations: readOnly,
		Description: "Read a range of a run's output, and its state. Use it for omitted output and for background runs."})
	addTool(s, (*session).cancelCommand, &sdk.Tool{Name: "cancel_command", Annotations: &sdk.ToolAnnotations{IdempotentHint: true},
		Description: "Stop a run with all its processes, and return its result."})
	addTool(s, (*session).readFile, &sdk.Tool{Name: "read_file", Annotations: readOnly, Description: "Read a file, or a range of it."})
	addTool(s, (*session).writeFile, &sdk.Tool{Name: "write_file", Annotations: &sdk.ToolAnnotations{IdempotentHint: true},
		Description: "Create or replace a file atomically. Missing directories are made."})
	addTool(s, (*session).listFiles, &sdk.Tool{Name: "list_files", Annotations: readOnly, Description: "List a directory, sorted by name."})
	return s
}

func addTool[In, Out any](s *server, handle func(*session, context.Context, In) (Out, error), tool *sdk.Tool) {
	sdk.AddTool(s.protocol, tool, func(ctx context.Context, request *sdk.CallToolRequest, input In) (*sdk.CallToolResult, Out, error) {
		var output Out
		caller, err := s.sessionOf(request)
		if err != nil {
			return nil, output, err
		}
		ctx, stop := reportProgress(ctx, request)
		defer stop()
		output, err = handle(caller, ctx, input)
		return nil, output, err
	})
}

func (s *server) sessionOf(request *sdk.CallToolRequest) (*session, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	token := bearerToken(request)
	if known := s.sessions[request.Session]; known != nil {
		known.token.Store(&token)
		return known, nil
	}
	opened, err := newSession(s.options, token)
	if err != nil {
		return nil, err
	}
	s.sessions[request.Session] = opened
	s.open.Go(func() {
		_ = request.Session.Wait()
		s.mutex.Lock()
		delete(s.sessions, request.Session)
		s.mutex.Unlock()
		opened.close()
	})
	return opened, nil
}

// close ends all sessions and gives up their workspaces.
func (s *server) close() {
	for protocolSession := range s.protocol.Sessions() {
		_ = protocolSession.Close()
	}
	s.open.Wait()
}

// ServeStdio serves one session, with the credentials of options.Config, until in or ctx ends.
func ServeStdio(ctx context.Context, options Options, in io.Reader, out io.Writer) error {
	s := newServer(options)
	defer s.close()
	s.endCallsWith(ctx)
	err := s.protocol.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(in), Writer: keptOpen{out}})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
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
