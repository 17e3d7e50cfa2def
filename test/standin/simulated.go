package standin

import (
	"context"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/commandrun/commandrun/internal/pod/agent"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/identity"
)

// Stream is an agent's end of a session.
type Stream = connect.BidiStream[agentapi.Order, agentapi.Update]

// SimulatedAgent speaks the protocol as a test sees fit.
type SimulatedAgent func(ctx context.Context, stream *Stream) error

// Session implements agentapi.AgentHandler.
func (s SimulatedAgent) Session(ctx context.Context, stream *Stream) error {
	return s(ctx, stream)
}

// Serve answers one manager until ctx ends, and returns the agent's new key.
func (s SimulatedAgent) Serve(ctx context.Context, listener net.Listener, manager identity.PublicKey) (identity.PublicKey, error) {
	key, err := identity.Derive(identity.NewSeed())
	if err != nil {
		return "", err
	}
	mux := http.NewServeMux()
	mux.Handle(agentapi.NewAgentHandler(s))
	server := agent.NewServer(mux, key.TLSConfig(manager))
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return key.Public, nil
}

// StatusUpdate wraps a status.
func StatusUpdate(status *agentapi.Status) *agentapi.Update {
	return &agentapi.Update{Kind: &agentapi.Update_Status{Status: status}}
}

// ReportUpdate wraps a report.
func ReportUpdate(report *agentapi.Report) *agentapi.Update {
	return &agentapi.Update{Kind: &agentapi.Update_Report{Report: report}}
}

// Obedient takes every assignment, and completes every run at once with its script as the output.
func Obedient(id string) SimulatedAgent {
	return func(ctx context.Context, stream *Stream) error {
		orders := make(chan *agentapi.Order)
		go func() {
			defer close(orders)
			for order, err := stream.Receive(); err == nil && ctx.Err() == nil; order, err = stream.Receive() {
				orders <- order
			}
		}()
		status := &agentapi.Status{AgentId: id, Fresh: true}
		for update := StatusUpdate(status); stream.Send(update) == nil; {
			update = StatusUpdate(status)
			select {
			case order, open := <-orders:
				if !open {
					return nil
				}
				if assign := order.GetAssign(); assign != nil {
					status.Owner = assign.GetOwner()
				} else if start := order.GetStart(); start != nil {
					update = ReportUpdate(Completed(start))
				}
			case <-ctx.Done():
				return nil
			case <-time.After(agentapi.HeartbeatInterval):
			}
		}
		return nil
	}
}

// Completed is the result of a run that printed its script.
func Completed(start *agentapi.Start) *agentapi.Report {
	return &agentapi.Report{
		Run: start.GetRun(), StartedUnixNanos: time.Now().UnixNano(),
		Stdout: &agentapi.Excerpt{Head: []byte(start.GetScript())},
		Ending: &agentapi.Ending{Cause: agentapi.Ending_EXITED, ExitCode: new(int32(0))},
	}
}
