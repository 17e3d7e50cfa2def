// Command agent is PID 1 of a runner pod, and its init container.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/commandrun/commandrun/internal/pod/agent"
	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/pod/probe"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/version"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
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
	case flag.Arg(0) == podlayout.VerbProbe && flag.NArg() > 3:
		return runProbe(install.Root(*root), podlayout.ProbeOutcome(flag.Arg(1)), flag.Arg(2), flag.Args()[3:])
	default:
		return fmt.Errorf("usage: agent [flags] %s | %s | %s OUTCOME PATIENCE ADDRESS", podlayout.VerbInstall, podlayout.VerbServe, podlayout.VerbProbe)
	}
}

func runProbe(root install.Root, wanted podlayout.ProbeOutcome, patience string, addresses []string) error {
	limit, err := time.ParseDuration(patience)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	outcome, err := probe.Await(ctx, wanted, addresses)
	if err != nil {
		return err
	}
	return os.WriteFile(root.Path(podlayout.TerminationMessage), []byte(outcome), 0o600)
}
