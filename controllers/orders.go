package controllers

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/dispatch"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// order goes to the agent that the view shows, if it is still connected.
func (c *core) order(pod *corev1.Pod, view dispatch.View, order *agentapi.Order) {
	c.link(pod).Send(view.Status.GetAgentId(), order)
}

func runRef(run *v1alpha1.CommandRun) *agentapi.RunRef {
	return &agentapi.RunRef{Uid: string(run.UID), Name: run.Name, CreatedUnix: run.CreationTimestamp.Unix()}
}

// startOrder is for a run that is bound.
func startOrder(run *v1alpha1.CommandRun, env []*agentapi.Variable, spool bool) *agentapi.Order {
	spec, limit := &run.Spec, verdict.OutputLimit(run.Spec.Output)
	claim := claimFor(asOwner(runnerpod.RoleRun, run), true)
	if spec.WorkspaceName != "" {
		claim = claimFor(runnerpod.Owner{Role: runnerpod.RoleWorkspace, Name: string(spec.WorkspaceName), UID: run.Status.WorkspaceUID}, false)
	}
	return &agentapi.Order{Kind: &agentapi.Order_Start{Start: &agentapi.Start{
		Run: runRef(run), Claim: claim,
		Command: spec.Command, Script: spec.Script, Env: env, WorkingDir: spec.WorkingDir, Stdin: spec.Stdin,
		TimeoutMillis:     seconds(spec.TimeoutSeconds).Milliseconds(),
		IdleTimeoutMillis: seconds(spec.IdleTimeoutSeconds).Milliseconds(),
		GraceMillis:       seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, 0)).Milliseconds(),
		KeepBackground:    spec.WorkspaceName != "" && spec.BackgroundProcessPolicy != v1alpha1.BackgroundKill,
		HeadBytes:         int32(limit.Head), TailBytes: int32(limit.Tail),
		MergeStderr: spec.Output.Stderr == v1alpha1.StderrMerged,
		SampleWaits: spec.Diagnostics == v1alpha1.DiagnosticsSample,
		Spool:       spool,
	}}}
}

func claimOrder(tenant runnerpod.Owner, onlyIfFresh bool) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Claim{Claim: claimFor(tenant, onlyIfFresh)}}
}

func claimFor(tenant runnerpod.Owner, onlyIfFresh bool) *agentapi.Claim {
	return &agentapi.Claim{
		Owner:       &agentapi.Owner{Uid: string(tenant.UID), Name: tenant.Name, Workspace: tenant.Role == runnerpod.RoleWorkspace},
		OnlyIfFresh: onlyIfFresh,
	}
}

func retireOrder(condition agentapi.Retire_Condition, idle time.Duration) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Retire{Retire: &agentapi.Retire{Condition: condition, IdleMillis: idle.Milliseconds()}}}
}

func abortOrder(run *agentapi.RunRef) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Abort{Abort: &agentapi.Abort{Run: run}}}
}
