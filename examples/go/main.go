// This example runs one command in a new pod, and then works in a workspace. It uses the current
// kubeconfig context, or in a pod its service account.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

var busybox = v1alpha1.Runner{Image: "busybox:1.35"}

func main() {
	runs, err := connect()
	if err == nil {
		err = errors.Join(runOnce(context.Background(), runs), useWorkspace(context.Background(), runs))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func connect() (*client.Client, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	return client.New(config, namespace)
}

func runOnce(ctx context.Context, runs *client.Client) error {
	run, err := runs.Run(ctx, v1alpha1.CommandRunSpec{Runner: busybox, Command: []string{"echo", "hello"}})
	if err != nil {
		return err
	}
	if verdict := run.Verdict(); verdict.Reason != v1alpha1.ReasonCompleted {
		return fmt.Errorf("%s: %s", verdict.Reason, verdict.Message)
	}
	fmt.Print(run.Status.Stdout.Text)
	return nil
}

func useWorkspace(ctx context.Context, runs *client.Client) (err error) {
	// The idle time cleans up if this program dies first.
	workspace, err := runs.CreateWorkspace(ctx, "", v1alpha1.CommandWorkspaceSpec{Runner: busybox, DeleteAfterIdleSeconds: 600})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runs.DeleteWorkspace(ctx, workspace.Name)) }()
	if err := runs.Files(workspace.Name).Write(ctx, "fruit.txt", strings.NewReader("pear\napple\n"), 0); err != nil {
		return err
	}
	spec := v1alpha1.CommandRunSpec{WorkspaceName: v1alpha1.ObjectName(workspace.Name), Script: "sort fruit.txt"}
	run, err := runs.Run(ctx, spec, client.WithOutput(os.Stdout, os.Stderr))
	if err != nil {
		return err
	}
	fmt.Println(run.Verdict().Reason)
	return nil
}
