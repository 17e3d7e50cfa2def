package agent

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// rehearsalDelay leaves a pod that was started for a waiting run to that run.
const rehearsalDelay = 100 * time.Millisecond

// rehearse takes an unused agent once through a run of its own binary. A pool's pod serves a single
// command, which would otherwise pay for every first use: page faults, codecs and buffers.
func (a *Agent) rehearse() {
	a.mutex.Lock()
	assigned := a.owner != nil
	a.mutex.Unlock()
	if assigned {
		return
	}
	order := &agentapi.Order{Kind: &agentapi.Order_Start{Start: &agentapi.Start{
		Run: &agentapi.RunRef{Uid: "rehearsal"}, Assign: &agentapi.Assign{Owner: &agentapi.Owner{}},
		Command: []string{"/proc/self/exe", "--version"}, TimeoutMillis: 10_000, HeadBytes: 100,
	}}}
	encoded, _ := proto.Marshal(order)
	_ = proto.Unmarshal(encoded, order)
	log := a.logs.NewLog()
	defer log.Close()
	_, _ = proto.Marshal(a.host.New(order.GetStart(), log).Run())
}
