package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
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
	// After a signal, calls may wait for drainWait more, and have drainTimeout to answer.
	drainWait, drainTimeout = 10 * time.Second, 20 * time.Second
)

type mcpVerb struct {
	*environment
	place
	deleteAfterIdle, maxTimeout, maxWait deadline
	maxOutputBytes                       int32
	listen, certFile, keyFile            string
	plaintext                            bool
}

func newMCP(env *environment) *cobra.Command {
	verb := &mcpVerb{environment: env}
	verb.deleteAfterIdle.value, verb.maxTimeout.value, verb.maxWait.value = 30*60, 60*60, 45
	command := &cobra.Command{
		Use:   "mcp (--image IMAGE | --template NAME | --from KIND/NAME | --pool NAME | --workspace NAME)",
		Short: "Serve a shell and files to AI agents over the Model Context Protocol",
		Long: "Serve a shell and files to AI agents over the Model Context Protocol, on stdio or HTTP.\n" +
			"Each session gets a workspace of its own, unless --workspace names one for all. Beside --image,\n" +
			"--template, --from or --pool, that one is made when it is missing.",
		Example: `  kubectl cmdrun mcp --image python:3.15
  kubectl cmdrun mcp --pool python --listen 127.0.0.1:8080`,
		Args: exactly(0, "only flags"),
		RunE: verb.run,
	}
	verb.addFlags(command, &env.cluster)
	flags := command.Flags()
	flags.Var(&verb.deleteAfterIdle, "delete-after-idle", "Delete a workspace that it has made after this long without use")
	flags.Var(&verb.maxTimeout, "max-timeout", "The longest timeout that a model may ask for")
	flags.Var(&verb.maxWait, "max-wait", "How long a call waits before it returns its run to poll; keep it below the host's own timeout")
	flags.Int32Var(&verb.maxOutputBytes, "max-output-bytes", 16000, "How much of each stream or file a result holds")
	flags.StringVar(&verb.listen, "listen", "", "Serve HTTP at "+mcpPath+" on this `HOST:PORT`; each caller sends its own bearer token")
	flags.StringVar(&verb.certFile, "tls-cert-file", "", "Certificate for --listen")
	flags.StringVar(&verb.keyFile, "tls-key-file", "", "Private key for --listen")
	flags.BoolVar(&verb.plaintext, "allow-plaintext", false, "Accept tokens without TLS beyond loopback, behind a proxy or mesh that adds it")
	command.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")
	return command
}

func (v *mcpVerb) run(command *cobra.Command, _ []string) error {
	pod := v.place
	if pod.isNewPod() || pod.pool != "" {
		pod.workspace = ""
	}
	runner, err := pod.runner()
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
		MaxWait:           time.Duration(v.maxWait.value) * time.Second,
	}
	if options.Config, options.Namespace, err = v.cluster.load(); err != nil {
		return err
	}
	if v.listen == "" {
		if err := v.cluster.requireChoice(); err != nil {
			return err
		}
		v.notify("serving MCP for the namespace %s of %s", options.Namespace, options.Config.Host)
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
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	mux := http.NewServeMux()
	mux.Handle(mcpPath, mcp.NewHTTPHandler(waiting, options))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 10 * time.Minute}
	v.notify("serving MCP at %s://%s%s", scheme, listener.Addr(), mcpPath)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	defer time.AfterFunc(drainWait, stopWaiting).Stop()
	drain, stop := context.WithTimeout(context.Background(), drainTimeout)
	defer stop()
	return server.Shutdown(drain)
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
