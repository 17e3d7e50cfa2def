package agent

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// statusTopic stands for the agent's status among the UIDs of runs.
const statusTopic = ""

// observer is what one session has yet to be told. It lists topics rather than messages, so a slow
// manager gets the latest state and holds up nothing.
type observer struct {
	topics []string
	wake   chan struct{}
}

func (o *observer) add(topic string) {
	if !slices.Contains(o.topics, topic) {
		o.topics = append(o.topics, topic)
	}
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (a *Agent) announce(topic string) {
	for watching := range a.observers {
		watching.add(topic)
	}
}

// Session implements agentapi.AgentHandler.
func (a *Agent) Session(ctx context.Context, stream *connect.BidiStream[agentapi.Order, agentapi.Update]) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching := a.observe()
	defer a.unobserve(watching)
	proof := newIsolationProof()
	go func() {
		defer cancel()
		for order, err := stream.Receive(); err == nil; order, err = stream.Receive() {
			if prove := order.GetProveIsolation(); prove != nil {
				proof.seek(ctx, prove.GetAddresses())
			} else {
				a.obey(order)
			}
		}
	}()
	for heartbeat := time.Tick(agentapi.HeartbeatInterval); ; {
		var updates []*agentapi.Update
		select {
		case <-ctx.Done():
			return nil
		case <-heartbeat:
			updates = a.takeUpdates(watching, statusTopic)
		case <-proof.found:
			updates = append(updates, &agentapi.Update{Kind: &agentapi.Update_Isolated{Isolated: &agentapi.Isolated{}}})
		case <-watching.wake:
			updates = a.takeUpdates(watching)
		}
		for _, update := range updates {
			if err := stream.Send(update); err != nil {
				return err
			}
		}
	}
}

func (a *Agent) observe() *observer {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	watching := &observer{wake: make(chan struct{}, 1)}
	for uid := range a.runs {
		watching.add(uid)
	}
	watching.add(statusTopic)
	a.observers[watching] = struct{}{}
	return watching
}

func (a *Agent) unobserve(watching *observer) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	delete(a.observers, watching)
}

func (a *Agent) takeUpdates(watching *observer, also ...string) []*agentapi.Update {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	var updates []*agentapi.Update
	for _, topic := range append(watching.topics, also...) {
		updates = append(updates, a.updateOn(topic))
	}
	watching.topics = nil
	return updates
}

func (a *Agent) updateOn(topic string) *agentapi.Update {
	switch held := a.runs[topic]; {
	case topic == statusTopic:
		return &agentapi.Update{Kind: &agentapi.Update_Status{Status: a.status()}}
	case held == nil:
		return &agentapi.Update{Kind: &agentapi.Update_Released{Released: topic}}
	default:
		return &agentapi.Update{Kind: &agentapi.Update_Report{Report: held.report}}
	}
}
