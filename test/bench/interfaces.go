package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

// What the Go client, the MCP server and the plugin cost.
var interfaceScenarios = []scenario{
	{"client", 200, inWorkspace(busybox, clientEcho)},
	{"mcp", 200, inWorkspace(busybox, mcpEcho)},
	{"plugin", 50, inWorkspace(busybox, pluginEcho)},
}

const (
	clientName      = "Go client"
	mcpName         = "MCP"
	createWatchName = "create and watch"
)

func clientEcho(ctx context.Context, w *workspace) ([]comparison, error) {
	runs, err := client.New(w.config, w.namespace)
	if err != nil {
		return nil, err
	}
	defer runs.Close()
	return w.compare(ctx, "echo, Go client", within(1.2),
		timed(clientName, clientPrints(runs, w.spec(echo), echoed)),
		timed(createWatchName, w.plain.prints(w.spec(echo), echoed)))
}

func mcpEcho(ctx context.Context, w *workspace) ([]comparison, error) {
	session, err := w.connectMCP(ctx)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	return w.compare(ctx, "echo, MCP", within(1.2),
		timed(mcpName, mcpPrints(session, w.spec(echo), echoed)),
		timed(createWatchName, w.plain.prints(w.spec(echo), echoed)))
}

func pluginEcho(ctx context.Context, w *workspace) ([]comparison, error) {
	baseline := timed(kubectlExecName, w.kubectlExec(echo).prints(echoed))
	typed, err := w.compare(ctx, "echo, plugin through kubectl", reportOnly,
		timed(pluginRunName, w.pluginRun(echo).prints(echoed)), baseline,
		timed("kubectl, doing nothing", w.kubectl("version", "--client").succeeds))
	if err != nil {
		return nil, err
	}
	alone := local(slices.Concat([]string{plugin, "--namespace", w.namespace, "run", "--workspace", w.name, "--"}, echo))
	direct, err := w.compare(ctx, "echo, plugin called directly", fasterBy(2), timed("kubectl-cmdrun run", alone.prints(echoed)), baseline)
	return append(typed, direct...), err
}

func clientPrints(runs *client.Client, spec v1alpha1.CommandRunSpec, want string) action {
	return func(ctx context.Context) error {
		run, err := runs.Run(ctx, spec)
		if err != nil {
			return err
		}
		return expectResult(run, v1alpha1.ReasonCompleted, want)
	}
}

// connectMCP starts the plugin's server on stdio, as an agent's host would.
func (w *workspace) connectMCP(ctx context.Context) (*mcp.ClientSession, error) {
	server := exec.CommandContext(ctx, plugin, "mcp", "--namespace", w.namespace, "--workspace", w.name,
		"--max-output-bytes", strconv.Itoa(v1alpha1.MaxOutputBytes))
	server.Stderr = os.Stderr
	return mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
}

// mcpPrints passes on the spec's command or script and its variables, and nothing else of it.
func mcpPrints(session *mcp.ClientSession, spec v1alpha1.CommandRunSpec, want string) action {
	env := map[string]string{}
	for _, variable := range spec.Env {
		env[variable.Name] = variable.Value
	}
	call := &mcp.CallToolParams{Name: "run_command", Arguments: struct {
		Command []string          `json:"command,omitempty"`
		Script  string            `json:"script,omitempty"`
		Env     map[string]string `json:"env,omitempty"`
	}{spec.Command, spec.Script, env}}
	return func(ctx context.Context) error {
		reply, err := session.CallTool(ctx, call)
		if err != nil {
			return err
		}
		result, ok := reply.StructuredContent.(map[string]any)
		if !ok || reply.IsError || result["verdict"] != v1alpha1.ReasonCompleted {
			encoded, err := json.Marshal(reply)
			return errors.Join(fmt.Errorf("the call failed: %.400s", encoded), err)
		}
		stdout, _ := result["stdout"].(string)
		return expectText(stdout, want)
	}
}

// manifestPrints takes the three steps of someone who has only kubectl.
func (w *workspace) manifestPrints(spec v1alpha1.CommandRunSpec, want string) action {
	return func(ctx context.Context) error {
		run := &v1alpha1.CommandRun{ObjectMeta: w.newMeta("manifest"), Spec: spec}
		run.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("CommandRun"))
		manifest, err := json.Marshal(run)
		if err != nil {
			return err
		}
		if err := w.kubectl("apply", "--filename=-")(ctx, bytes.NewReader(manifest), io.Discard); err != nil {
			return err
		}
		if err := w.kubectl("wait", "--for=condition=Succeeded", "commandrun", run.Name).succeeds(ctx); err != nil {
			return err
		}
		return w.kubectl("get", "commandrun", run.Name, "--output=jsonpath={.status.stdout.text}").prints(want)(ctx)
	}
}
