// kubectl-cmdrun is the kubectl plugin, and the MCP server.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Kubeconfigs with an auth-provider, as kubectl reads them.

	"github.com/commandrun/commandrun/internal/caller/cli"
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(cli.Main(cli.UntilSignal(), os.Args, streams))
}
