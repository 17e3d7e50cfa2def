package agent

import (
	"crypto/sha256"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// rememberedRuns is how many released runs are remembered by UID.
const rememberedRuns = 1 << 16

type digest [16]byte

// pastRuns remembers released runs in bounded memory, so that a late hand-over cannot repeat one.
// For those that it has had to forget, it keeps the latest creation time, and suspects every run that
// is as old.
type pastRuns struct {
	members        map[digest]struct{}
	queue          []pastRun
	forgottenUntil int64
}

type pastRun struct {
	uid     digest
	created int64
}

func (p *pastRuns) add(ref *agentapi.RunRef) {
	if p.mayInclude(ref) {
		return
	}
	if p.members == nil {
		p.members = map[digest]struct{}{}
	}
	if len(p.queue) == rememberedRuns {
		delete(p.members, p.queue[0].uid)
		p.forgottenUntil, p.queue = max(p.forgottenUntil, p.queue[0].created), p.queue[1:]
	}
	p.members[digestOf(ref.GetUid())] = struct{}{}
	p.queue = append(p.queue, pastRun{digestOf(ref.GetUid()), ref.GetCreatedUnix()})
}

func (p *pastRuns) includes(uid string) bool {
	_, found := p.members[digestOf(uid)]
	return found
}

func (p *pastRuns) mayInclude(ref *agentapi.RunRef) bool {
	return p.includes(ref.GetUid()) || (p.forgottenUntil > 0 && ref.GetCreatedUnix() <= p.forgottenUntil)
}

func digestOf(uid string) digest {
	sum := sha256.Sum256([]byte(uid))
	return digest(sum[:])
}
