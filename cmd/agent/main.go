// Command agent is PID 1 of a runner pod, and of the two containers that ready it.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/commandrun/commandrun/internal/pod/agent"
	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/pod/probe"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/pod/seed"
	"github.com/commandrun/commandrun/internal/version"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

type settings struct {
	root                       install.Root
	manager                    identity.PublicKey
	address, announce, ticket  string
	awaited, stay, showVersion bool
	plan                       podlayout.Plan
}

func main() {
	process.RunShepherdIfAsked()
	var s settings
	flag.StringVar((*string)(&s.root), "root", "/", "the directory that stands for / in the pod's layout")
	flag.StringVar(&s.address, "listen", fmt.Sprintf(":%d", podlayout.Port), "the address to serve on")
	flag.StringVar((*string)(&s.manager), podlayout.FlagManagerKey, "", "the public key of the manager")
	flag.StringVar(&s.announce, podlayout.FlagAnnounce, "", "the address of the manager, to announce the installed agent to")
	flag.StringVar(&s.ticket, podlayout.FlagTicket, "", "what that manager knows the announcement by")
	flag.BoolVar(&s.awaited, podlayout.FlagAwaited, false, "end only after the container's hook has")
	flag.BoolVar(&s.stay, podlayout.FlagStay, false, "after seeding, wait for SIGTERM")
	flag.BoolVar(&s.showVersion, "version", false, "print the version")
	flag.Parse()
	if err := s.run(flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		if errors.Is(err, seed.ErrNotDirectory) {
			os.Exit(podlayout.ExitUnkeepable)
		}
		os.Exit(1)
	}
}

func (s settings) run(verb string) error {
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(podlayout.PlanVariable), "{}")), &s.plan); err != nil {
		return fmt.Errorf("reading %s: %w", podlayout.PlanVariable, err)
	}
	switch {
	case s.showVersion:
		_, err := fmt.Fprintln(os.Stdout, version.String())
		return err
	case verb == podlayout.VerbInstall:
		return s.install()
	case verb == podlayout.VerbSeed:
		return s.seed()
	case verb == podlayout.VerbAwait:
		conn, err := s.root.Await(flag.Arg(1))
		runtime.KeepAlive(conn)
		return err
	case verb == podlayout.VerbServe:
		return agent.Serve(s.root, s.address, s.manager, s.plan)
	case verb == podlayout.VerbProbe && flag.NArg() > 3:
		return runProbe(s.root, podlayout.ProbeOutcome(flag.Arg(1)), flag.Arg(2), flag.Args()[3:])
	default:
		return fmt.Errorf("usage: agent [flags] %s | %s | %s VERB | %s | %s OUTCOME PATIENCE ADDRESS",
			podlayout.VerbInstall, podlayout.VerbSeed, podlayout.VerbAwait, podlayout.VerbServe, podlayout.VerbProbe)
	}
}

func (s settings) prepare(verb string, work func() error) error {
	if s.awaited {
		return s.root.Awaited(verb, work)
	}
	return work()
}

func (s settings) install() error {
	if err := s.prepare(podlayout.VerbInstall, s.root.Install); err != nil || s.announce == "" {
		return err
	}
	if err := s.root.Announce(s.announce, s.ticket, s.manager); err != nil {
		fmt.Fprintln(os.Stderr, "agent: the manager will learn of this pod from its status, which is slower:", err)
	}
	return nil
}

func (s settings) seed() error {
	if err := s.prepare(podlayout.VerbSeed, func() error { return seed.Run(s.root, s.plan) }); err != nil || !s.stay {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	debug.FreeOSMemory()
	<-ctx.Done()
	return nil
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
