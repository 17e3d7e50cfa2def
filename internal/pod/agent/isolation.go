package agent

import (
	"context"
	"sync"

	"github.com/commandrun/commandrun/internal/pod/probe"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// isolationProof answers one session's orders to prove the pod's isolation.
type isolationProof struct {
	seeking sync.Mutex
	found   chan struct{}
}

func newIsolationProof() *isolationProof {
	return &isolationProof{found: make(chan struct{}, 1)}
}

// seek does not block. Its attempts take turns, since each holds one of the agent's few threads.
func (p *isolationProof) seek(ctx context.Context, addresses []string) {
	go func() {
		ctx, cancel := context.WithTimeout(ctx, agentapi.ProofPatience)
		defer cancel()
		p.seeking.Lock()
		defer p.seeking.Unlock()
		if outcome, err := probe.Await(ctx, podlayout.Blocked, addresses); err == nil && outcome == podlayout.Blocked {
			select {
			case p.found <- struct{}{}:
			default:
			}
		}
	}()
}
