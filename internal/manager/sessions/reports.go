package sessions

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	// maxReports is far more than a full workspace holds.
	maxReports = 1024
	// reportsOnTheirWay is the room that a hand-over leaves for runs that are sent and not yet reported.
	reportsOnTheirWay = 100
	// A report of up to smallReportBytes is only counted. One for which a budget has no room is cut to
	// about that size.
	smallReportBytes = 2 << 10
	cutTextBytes     = 256
	cutNotices       = 2
)

type reportKey struct{ agentID, uid string }

type heldReport struct {
	report *agentapi.Report
	// size is that of the whole report. It is charged to charged, unless that is nil.
	size    int64
	charged *budget.Budget
	// cut is set when report is only an excerpt. A cut report that is charged has been asked for again.
	cut           bool
	gone, aborted bool
}

// RunView is what a link knows about one run, as of one moment.
type RunView struct {
	View
	// Report is the agent's last, or nil.
	Report *agentapi.Report
	// Partial is set for a result of which the agent will send the rest once there is room for it.
	Partial bool
	// HandedOver is set if the agent has the run, or will have it when it has read its orders.
	HandedOver bool
}

// Run returns what an agent has said about a run.
func (l *Link) Run(agentID string, uid types.UID) RunView {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	held := l.reports[reportKey{agentID, string(uid)}]
	if held == nil {
		return RunView{View: l.view, HandedOver: l.view.Is(agentID) && l.session.started[string(uid)]}
	}
	return RunView{View: l.view, Report: held.report, Partial: l.canResend(agentID, held), HandedOver: true}
}

// Held is a run that an agent holds, or held when it died.
type Held struct {
	AgentID string
	Report  *agentapi.Report
	// Gone is set once MarkGone has been called for it.
	Gone bool
}

// Held lists the runs that the link has reports of.
func (l *Link) Held() []Held {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	all := make([]Held, 0, len(l.reports))
	for key, held := range l.reports {
		all = append(all, Held{key.agentID, held.report, held.gone})
	}
	return all
}

// MarkGone notes that a run certainly does not exist, so that the API server is not asked again.
func (l *Link) MarkGone(uid types.UID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for key, held := range l.reports {
		held.gone = held.gone || key.uid == string(uid)
	}
}

// Abort stops a run that the agent has reported. It says so once in a session.
func (l *Link) Abort(run Held) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if held := l.reports[reportKey{run.AgentID, run.Report.GetRun().GetUid()}]; held != nil && !held.aborted && l.view.Is(run.AgentID) {
		held.aborted = true
		l.session.queue(queuedOrder{Order: AbortOrder(run.Report.GetRun())})
	}
}

// Release drops the report of a run that needs it no longer, and tells the agent if it is there. One
// that is not reports the run again when it is back.
func (l *Link) Release(agentID string, release *agentapi.Release) {
	l.Send(agentID, &agentapi.Order{Kind: &agentapi.Order_Release{Release: release}})
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.drop(reportKey{agentID, release.GetUid()})
	l.askForResults()
}

// Forget tells whichever agent the pod has that a run's output is no longer needed. If none hears it, the
// output stays until its room is needed.
func (l *Link) Forget(forget *agentapi.Forget) {
	l.Send(l.View().Status.GetAgentId(), &agentapi.Order{Kind: &agentapi.Order_Forget{Forget: forget}})
}

// hold takes a report in place of the previous one, which may be nil.
func (l *Link) hold(report *agentapi.Report, previous *heldReport, count int) (*heldReport, error) {
	budgets, namespace := l.registry.budgets, l.pod.Namespace
	held := &heldReport{report: report, size: int64(proto.Size(report))}
	reserved := false
	if previous != nil {
		reserved = previous.cut && previous.charged != nil && held.size <= previous.size
		held.gone, held.aborted = previous.gone, previous.aborted
		l.refund(previous)
	} else if count >= maxReports || !budgets.Reports.Take(namespace, 1) {
		return nil, fmt.Errorf("%w: it reports more runs than a pod or its namespace may hold", errMalformed)
	}
	if held.size <= smallReportBytes {
		return held, nil
	}
	if held.charged = budgets.Results; report.GetEnding() == nil {
		held.charged = budgets.Snapshots
	}
	if reserved {
		held.charged.Add(namespace, held.size)
	} else if !held.charged.Take(namespace, held.size) {
		held.report, held.charged, held.cut = excerptOf(report), nil, true
	}
	return held, nil
}

// askForResults has the agent send the cut results again, as far as there is room.
func (l *Link) askForResults() {
	if !l.view.Connected {
		return
	}
	for key, held := range l.reports {
		if !l.canResend(key.agentID, held) || held.charged != nil {
			continue
		}
		if !l.registry.budgets.Results.Take(l.pod.Namespace, held.size) {
			return
		}
		held.charged = l.registry.budgets.Results
		l.session.queue(queuedOrder{Order: &agentapi.Order{Kind: &agentapi.Order_Resend{Resend: &agentapi.Resend{Uid: key.uid}}}})
	}
}

func (l *Link) canResend(agentID string, held *heldReport) bool {
	return held.cut && held.report.GetEnding() != nil && l.view.Status.GetAgentId() == agentID && l.view.Can(agentapi.Capability_RESEND)
}

func (l *Link) refund(held *heldReport) {
	if held.charged != nil {
		held.charged.Add(l.pod.Namespace, -held.size)
		held.charged = nil
	}
}

func (l *Link) discard(held *heldReport) {
	l.refund(held)
	l.registry.budgets.Reports.Add(l.pod.Namespace, -1)
}

func (l *Link) drop(key reportKey) {
	if held := l.reports[key]; held != nil {
		l.discard(held)
		delete(l.reports, key)
	}
}

// excerptOf shares no memory with the output. The totals remain, so a status made from it counts the
// rest as omitted, and the pod retains it.
func excerptOf(report *agentapi.Report) *agentapi.Report {
	for _, stream := range []*agentapi.Excerpt{report.GetStdout(), report.GetStderr()} {
		if stream != nil {
			stream.Shrink(capture.Limit{Head: cutTextBytes, Tail: cutTextBytes})
			stream.Head, stream.Tail = bytes.Clone(stream.GetHead()), bytes.Clone(stream.GetTail())
		}
	}
	if ending := report.GetEnding(); ending != nil {
		ending.Processes, ending.Waits = nil, nil
		texts := []*string{&ending.Detail, &ending.Signal, &ending.ReadError}
		ending.Notices = slices.Clone(ending.GetNotices()[:min(len(ending.GetNotices()), cutNotices)])
		for index := range ending.GetNotices() {
			texts = append(texts, &ending.Notices[index])
		}
		ending.Artifacts = slices.Clone(ending.GetArtifacts()[:min(len(ending.GetArtifacts()), v1alpha1.MaxArtifacts)])
		for _, artifact := range ending.GetArtifacts() {
			texts = append(texts, &artifact.Problem)
		}
		for _, text := range texts {
			*text = strings.Clone(capture.Clip(*text, cutTextBytes))
		}
	}
	return report
}
