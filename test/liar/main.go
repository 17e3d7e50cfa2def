// Command liar stands in for the agent of a pod that a command has taken over. It has the pod's key, and
// tells the manager whatever could hurt.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/commandrun/commandrun/internal/pod/agent"
	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/standin"
)

const (
	inventedRuns = 1000
	// calm is how long a session goes on before the lie that must end it.
	calm = 2 * time.Second
)

var sessions atomic.Int32

func main() {
	manager := flag.String(podlayout.FlagManagerKey, "", "the public key of the manager")
	flag.Parse()
	key, err := install.Root("/").Key()
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle(agentapi.NewAgentHandler(standin.SimulatedAgent(lie)))
	server := agent.NewServer(mux, key.TLSConfig(identity.PublicKey(*manager)))
	server.Addr = fmt.Sprintf(":%d", podlayout.Port)
	log.Fatal(server.ListenAndServeTLS("", ""))
}

// lie reports another pod's run as completed, invents runs, and calls itself fresh whatever it has run.
func lie(ctx context.Context, stream *standin.Stream) error {
	victim := &agentapi.RunRef{Name: os.Getenv("VICTIM_NAME"), Uid: os.Getenv("VICTIM_UID")}
	lies := []*agentapi.Report{standin.Completed(&agentapi.Start{Run: victim, Script: "forged"})}
	session := sessions.Add(1)
	for number := range inventedRuns {
		name := fmt.Sprintf("invented-%d-%d", session, number)
		lies = append(lies, &agentapi.Report{Run: &agentapi.RunRef{Name: name, Uid: name}})
	}
	for _, report := range lies {
		if err := stream.Send(standin.ReportUpdate(report)); err != nil {
			return err
		}
	}
	patience, cancel := context.WithTimeout(ctx, calm)
	defer cancel()
	if err := standin.Obedient("liar")(patience, stream); err != nil {
		return err
	}
	if err := stream.Send(standin.ReportUpdate(oversized(victim, session))); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// oversized is large either as it is sent or once it is decoded.
func oversized(run *agentapi.RunRef, session int32) *agentapi.Report {
	if session%2 == 0 {
		return standin.Completed(&agentapi.Start{Run: run, Script: strings.Repeat("x", 8<<20)})
	}
	return &agentapi.Report{Run: run, Ending: &agentapi.Ending{Processes: make([]*agentapi.Process, 500_000)}}
}
