package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// A pod's user may control its agent, so what one agent can make the manager hold is bounded. A
// workspace that is full of runs with the largest output stays below all three.
const (
	maxReports     = 1024
	maxOutputBytes = 40 << 20
	maxReportBytes = 48 << 20
)

const maxIDBytes, maxStatusBytes = 64, 4 << 10

var errMalformed = errors.New("the agent broke the protocol")

// apply mirrors one update and tells the listener what it changed.
func (l *Link) apply(ctx context.Context, from *session, update *agentapi.Update) error {
	l.mutex.Lock()
	var agentChanged bool
	var reported []*agentapi.Report
	// A session that was replaced must not touch the mirror.
	err := ctx.Err()
	if err == nil {
		agentChanged, reported, err = l.mirror(from, update)
	}
	l.mutex.Unlock()
	if agentChanged {
		l.listener.AgentChanged(l.pod)
	}
	for _, report := range reported {
		l.listener.RunReported(l.pod, report.GetRun().GetName())
	}
	return err
}

func (l *Link) mirror(from *session, update *agentapi.Update) (agentChanged bool, reported []*agentapi.Report, err error) {
	switch kind := update.GetKind().(type) {
	case *agentapi.Update_Status:
		return l.mirrorStatus(from, kind.Status)
	case *agentapi.Update_Report:
		reported, err = l.mirrorReport(from, kind.Report)
	case *agentapi.Update_Isolated:
		if l.session == from && !from.askedForProof.IsZero() && !l.view.Isolated {
			l.view.Isolated = true
			return true, nil, nil
		}
	case *agentapi.Update_Released:
		if l.session == from {
			l.drop(reportKey{l.view.Status.GetAgentId(), kind.Released})
			delete(from.started, kind.Released)
		}
	}
	return false, reported, err
}

func (l *Link) mirrorStatus(from *session, status *agentapi.Status) (changed bool, reported []*agentapi.Report, err error) {
	previous, opening := l.view.Status, l.session != from
	owner := status.GetOwner()
	if !validID(status.GetAgentId()) || (!opening && status.GetAgentId() != previous.GetAgentId()) ||
		(owner != nil && !validRef(owner.GetUid(), owner.GetName())) || proto.Size(status) > maxStatusBytes {
		return false, nil, fmt.Errorf("%w: its status is invalid", errMalformed)
	}
	now := time.Now()
	l.view.Status, l.view.Heard = status, now
	if owner != nil && l.view.Claimed.IsZero() {
		l.view.Claimed = now
	}
	if status.GetTerminations() > 0 && (opening || status.GetTerminations() != previous.GetTerminations()) {
		changed, l.view.Terminated = now.Sub(l.view.Terminated) >= time.Second, now
	}
	if opening {
		l.session, l.expected = from, true
		l.view.Connected, l.view.Since, l.view.Silence, l.view.Problem = true, now, 0, nil
		l.dropAllOf(status.GetAgentId())
		for _, entry := range from.opening {
			l.store(entry)
			reported = append(reported, entry.report)
		}
		from.opening, from.openingBytes = nil, 0
	}
	return changed || opening || status.GetRetired() != previous.GetRetired() || !proto.Equal(owner, previous.GetOwner()), reported, l.checkBounds(from)
}

func (l *Link) mirrorReport(from *session, report *agentapi.Report) (reported []*agentapi.Report, err error) {
	if !validRef(report.GetRun().GetUid(), report.GetRun().GetName()) {
		return nil, fmt.Errorf("%w: a report names no valid run", errMalformed)
	}
	// Decoded, a list of empty messages takes a hundred times its size on the wire.
	const bytesPerEntry = 128
	entries := len(report.GetEnding().GetProcesses()) + len(report.GetEnding().GetWaits())
	if max(l.reportBytes, from.openingBytes) > maxOutputBytes {
		// The totals remain, so the status counts this output as omitted, and the pod retains it.
		report.Stdout = &agentapi.Excerpt{TotalBytes: report.GetStdout().GetTotalBytes()}
		report.Stderr = &agentapi.Excerpt{TotalBytes: report.GetStderr().GetTotalBytes()}
	}
	entry := heldReport{report, proto.Size(report) + bytesPerEntry*entries}
	if l.session != from {
		from.opening, from.openingBytes = append(from.opening, entry), from.openingBytes+entry.bytes
	} else if previous := l.store(entry); previous == nil || (previous.GetEnding() == nil && report.GetEnding() != nil) {
		delete(from.started, report.GetRun().GetUid())
		reported = append(reported, report)
	}
	return reported, l.checkBounds(from)
}

func (l *Link) store(entry heldReport) (previous *agentapi.Report) {
	key := reportKey{l.view.Status.GetAgentId(), entry.report.GetRun().GetUid()}
	previous = l.reports[key].report
	l.drop(key)
	l.reports[key] = entry
	l.reportBytes += entry.bytes
	return previous
}

func (l *Link) checkBounds(from *session) error {
	if max(len(l.reports), len(from.opening)) <= maxReports && max(l.reportBytes, from.openingBytes) <= maxReportBytes {
		return nil
	}
	clear(l.reports)
	l.reportBytes = 0
	return fmt.Errorf("%w: it reports more than a pod can hold", errMalformed)
}

func validID(id string) bool {
	return id != "" && len(id) <= maxIDBytes && len(validation.IsValidLabelValue(id)) == 0
}

func validRef(uid, name string) bool {
	return validID(uid) && len(validation.IsDNS1123Subdomain(name)) == 0
}
