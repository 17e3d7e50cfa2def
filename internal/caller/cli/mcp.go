package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/caller/mcp"
)

const (
	mcpPath        = "/mcp"
	stdioGCPercent = 400
)

type mcpVerb struct {
	*environment
	place
	deleteAfterIdle, maxTimeout deadline
	maxOutputBytes              int32
	listen, certFile, keyFile   string
	plaintext                   bool
}

func newMCP(env *environment) *cobra.Command {
	verb := &mcpVerb{environment: env}
	verb.deleteAfterIdle.value, verb.maxTimeout.value = 30*60, 60*60
	command := &cobra.Command{
		Use:   "mcp (--image IMAGE | --template NAME | --from KIND/NAME | --pool NAME | --workspace NAME)",
		Short: "Serve a shell and files to AI agents over the Model Context Protocol",
		Long: "Serve a shell and files to AI agents over the Model Context Protocol, on stdio or HTTP.\n" +
			"Each session gets a workspace of its own, unless --workspace names one for all.",
		Example: `  kubectl cmdrun mcp --image python:3.13
  kubectl cmdrun mcp --pool python --listen 127.0.0.1:8080`,
		Args: exactly(0, "only flags"),
		RunE: verb.run,
	}
	verb.addFlags(command, &env.cluster)
	flags := command.Flags()
	flags.Var(&verb.deleteAfterIdle, "delete-after-idle", "Delete a session's workspace after this long without use")
	flags.Var(&verb.maxTimeout, "max-timeout", "The longest timeout that a model may ask for")
	flags.Int32Var(&verb.maxOutputBytes, "max-output-bytes", 16000, "How much of each stream or file a result holds")
	flags.StringVar(&verb.listen, "listen", "", "Serve HTTP at "+mcpPath+" on this `HOST:PORT`; each caller sends its own bearer token")
	flags.StringVar(&verb.certFile, "tls-cert-file", "", "Certificate for --listen")
	flags.StringVar(&verb.keyFile, "tls-key-file", "", "Private key for --listen")
	flags.BoolVar(&verb.plaintext, "allow-plaintext", false, "Accept tokens without TLS beyond loopback, behind a proxy or mesh that adds it")
	command.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")
	return command
}

func (v *mcpVerb) run(command *cobra.Command, _ []string) error {
	runner, err := v.runner()
	if err != nil {
		return err
	}
	if v.runAs != "" && !v.isNewPod() {
		return errors.New("--run-as goes only with --image, --template or --from here: set runAs on the pool or workspace")
	}
	if v.maxOutputBytes < 1 || v.maxOutputBytes > v1alpha1.MaxOutputBytes {
		return fmt.Errorf("--max-output-bytes must be from 1 to %d", v1alpha1.MaxOutputBytes)
	}
	options := mcp.Options{
		SharedWorkspace: v.workspace,
		NewWorkspace: v1alpha1.CommandWorkspaceSpec{
			Runner: runner, Workload: v.workload(), PoolName: v1alpha1.ObjectName(v.pool), DeleteAfterIdleSeconds: v.deleteAfterIdle.value,
		},
		MaxOutputBytes:    v.maxOutputBytes,
		MaxTimeoutSeconds: v.maxTimeout.value,
		Logger:            slog.New(slog.NewTextHandler(v.ErrOut, nil)),
	}
	if options.Config, options.Namespace, err = v.cluster.load(); err != nil {
		return err
	}
	if v.listen == "" {
		// One session keeps about a megabyte alive, so by default every few calls would collect garbage.
		defer debug.SetGCPercent(debug.SetGCPercent(stdioGCPercent))
		return mcp.ServeStdio(command.Context(), options, v.In, v.Out)
	}
	return v.serveHTTP(command.Context(), options)
}

func (v *mcpVerb) serveHTTP(ctx context.Context, options mcp.Options) error {
	listener, scheme, err := v.openListener(ctx)
	if err != nil {
		return err
	}
	handler, finish := mcp.NewHTTPHandler(ctx, options)
	defer finish()
	mux := http.NewServeMux()
	mux.Handle(mcpPath, handler)
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	v.notify("serving MCP at %s://%s%s", scheme, listener.Addr(), mcpPath)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (v *mcpVerb) openListener(ctx context.Context) (_ net.Listener, scheme string, _ error) {
	address, err := net.ResolveTCPAddr("tcp", v.listen)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if v.certFile == "" {
		if !address.IP.IsLoopback() && !v.plaintext {
			return nil, "", fmt.Errorf("callers' tokens would cross the network to %s unencrypted: listen on 127.0.0.1, "+
				"or pass --tls-cert-file and --tls-key-file, or --allow-plaintext if a proxy adds TLS", v.listen)
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
		return listener, "http", err
	}
	// Read for each connection, so that a renewed certificate needs no restart.
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(v.certFile, v.keyFile)
		return &certificate, err
	}
	if _, err := load(nil); err != nil {
		return nil, "", err
	}
	listener, err := tls.Listen("tcp", address.String(), &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: load})
	return listener, "https", err
}
