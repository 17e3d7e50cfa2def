package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/streams"
)

// installation tells `doctor` what only the manager knows, with no right but that to create a run.
type installation struct {
	monitor *enforcement.Monitor
	// streams is nil when they are switched off.
	streams *streams.Server
	// archive is nil without one.
	archive *bucket.Bucket
}

func (i installation) conditions() []metav1.Condition {
	finding := i.monitor.Finding()
	network := conditions.New(v1alpha1.ConditionNetworkPoliciesEnforced, finding.State == enforcement.Enforced, string(finding.State), finding.Detail)
	if finding.State != enforcement.Enforced && finding.State != enforcement.NotEnforced {
		network.Status = metav1.ConditionUnknown
	}
	all := []metav1.Condition{network}
	if rejection := i.monitor.Rejection(); rejection != "" {
		all = append(all, conditions.New(v1alpha1.ConditionPodsRejected, true, "Admission", rejection))
	}
	if i.streams != nil && i.streams.Problem() != "" {
		all = append(all, conditions.New(v1alpha1.ConditionStreamsWithdrawn, true, "Unreachable", i.streams.Problem()))
	}
	if i.archive != nil {
		problem := i.archive.Problem()
		all = append(all, conditions.New(v1alpha1.ConditionArchiveReachable, problem == "", "LastCall", problem))
	}
	return all
}
