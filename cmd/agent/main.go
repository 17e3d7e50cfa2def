// Command agent is PID 1 of a runner pod, and its init container.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/commandrun/commandrun/internal/agent"
	"github.com/commandrun/commandrun/internal/identity"
	"github.com/commandrun/commandrun/internal/install"
	"github.com/commandrun/commandrun/internal/podlayout"
	"github.com/commandrun/commandrun/internal/process"
	"github.com/commandrun/commandrun/internal/version"
)

func main() {
	process.RunShepherdIfAsked()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func run() error {
	root := flag.String("root", "/", "the directory that stands for / in the pod's layout")
	address := flag.String("listen", fmt.Sprintf(":%d", podlayout.Port), "the address to serve on")
	manager := flag.String(podlayout.FlagManagerKey, "", "the public key of the manager")
	showVersion := flag.Bool("version", false, "print the version")
	flag.Parse()
	switch {
	case *showVersion:
		_, err := fmt.Fprintln(os.Stdout, version.String())
		return err
	case flag.Arg(0) == podlayout.VerbInstall:
		return install.Root(*root).Install()
	case flag.Arg(0) == podlayout.VerbServe:
		return agent.Serve(install.Root(*root), *address, identity.PublicKey(*manager))
	default:
		return fmt.Errorf("usage: agent [flags] %s|%s", podlayout.VerbInstall, podlayout.VerbServe)
	}
}
