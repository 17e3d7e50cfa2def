package sessions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const maxIDBytes, maxStatusBytes = 64, 4 << 10

var errMalformed = errors.New("the agent broke the protocol")

// change is what an update did to the mirror.
type change struct {
	agent bool
	// reported names the runs that are new or have ended. unasked is set if this manager did not start one.
	reported []string
	unasked  bool
}

// apply mirrors one update and tells the listener what it changed.
func (l *Link) apply(ctx context.Context, from *session, update *agentapi.Update) (changed change, err error) {
	l.mutex.Lock()
	// A session that was replaced must not touch the mirror.
	if err = ctx.Err(); err == nil {
		changed, err = l.mirror(from, update)
	}
	l.mutex.Unlock()
	if changed.agent {
		l.registry.listener.AgentChanged(l.pod)
	}
	for _, run := range changed.reported {
		l.registry.listener.RunReported(l.pod, run)
	}
	return changed, err
}

func (l *Link) mirror(from *session, update *agentapi.Update) (change, error) {
	switch kind := update.GetKind().(type) {
	case *agentapi.Update_Status:
		return l.mirrorStatus(from, kind.Status)
	case *agentapi.Update_Report:
		return l.mirrorReport(from, kind.Report)
	case *agentapi.Update_Isolated:
		if l.session == from && !from.askedForProof.IsZero() && !l.view.Isolated {
			l.view.Isolated = true
			return change{agent: true}, nil
		}
	case *agentapi.Update_Released:
		if l.session == from {
			l.drop(reportKey{l.view.Status.GetAgentId(), kind.Released})
			delete(from.started, kind.Released)
		}
	}
	return change{}, nil
}

func (l *Link) mirrorStatus(from *session, status *agentapi.Status) (changed change, err error) {
	previous, opening, now := l.view.Status, l.session != from, time.Now()
	if !isValidStatus(status, previous) || (!opening && status.GetAgentId() != previous.GetAgentId()) {
		return changed, fmt.Errorf("%w: its status is invalid", errMalformed)
	}
	l.view.Status, l.view.Heard = status, now
	if owner := status.GetOwner(); owner != nil && l.view.Owner == nil {
		l.view.Owner, l.view.OwnedSince = owner, now
		l.offerTo(owner)
	}
	changed.agent = opening || status.GetRetired() != previous.GetRetired() || !proto.Equal(status.GetOwner(), previous.GetOwner()) ||
		(previous.GetBeingRead() && !status.GetBeingRead())
	if status.GetTerminations() > 0 && (opening || status.GetTerminations() != previous.GetTerminations()) {
		changed.agent, l.view.Terminated = true, now
	}
	if opening {
		changed.reported = l.open(from, now)
	}
	// Room that another pod has made shows at the next heartbeat.
	l.askForResults()
	return changed, nil
}

// isValidStatus knows that an agent keeps its owner for good.
func isValidStatus(status, previous *agentapi.Status) bool {
	owner, sameAgent := status.GetOwner(), status.GetAgentId() == previous.GetAgentId()
	return validID(status.GetAgentId()) && proto.Size(status) <= maxStatusBytes && (owner == nil || validRef(owner.GetUid(), owner.GetName())) &&
		(!sameAgent || previous.GetOwner() == nil || proto.Equal(owner, previous.GetOwner()))
}

// open makes a session the current one, whose first reports replace all that its agent said before.
func (l *Link) open(from *session, now time.Time) (reported []string) {
	l.session, l.expected, from.opened = from, true, true
	l.view.Connected, l.view.Since, l.view.EarlierSilence, l.view.Silence, l.view.Problem = true, now, l.view.Silence, 0, nil
	metrics.Sessions.Inc()
	agentID := l.view.Status.GetAgentId()
	for key, held := range l.reports {
		if again := from.opening[key.uid]; again != nil {
			again.gone = held.gone
		}
		if key.agentID == agentID {
			l.drop(key)
		}
	}
	for uid, held := range from.opening {
		l.reports[reportKey{agentID, uid}] = held
		reported = append(reported, held.report.GetRun().GetName())
	}
	from.opening = nil
	return reported
}

func (l *Link) mirrorReport(from *session, report *agentapi.Report) (changed change, err error) {
	uid, name := report.GetRun().GetUid(), report.GetRun().GetName()
	if !validRef(uid, name) {
		return changed, fmt.Errorf("%w: a report names no valid run", errMalformed)
	}
	if l.session != from {
		held, err := l.hold(report, from.opening[uid], len(from.opening))
		if err == nil {
			from.opening[uid] = held
		}
		return changed, err
	}
	key := reportKey{l.view.Status.GetAgentId(), uid}
	previous := l.reports[key]
	held, err := l.hold(report, previous, len(l.reports))
	if err != nil {
		return changed, err
	}
	l.reports[key] = held
	if previous == nil || report.GetEnding() != nil {
		// An honest agent repeats a result only when asked to.
		changed.unasked = (previous == nil && !from.started[uid]) || (previous != nil && previous.report.GetEnding() != nil && !previous.cut)
		changed.reported = []string{name}
		delete(from.started, uid)
	}
	return changed, nil
}

func validID(id string) bool {
	return id != "" && len(id) <= maxIDBytes && len(validation.IsValidLabelValue(id)) == 0
}

func validRef(uid, name string) bool {
	return validID(uid) && len(validation.IsDNS1123Subdomain(name)) == 0
}
