package sessions

import (
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// Assignment gives a pod to a run or a workspace.
func Assignment(owner runnerpod.Owner, workingDir string, onlyIfFresh bool) *agentapi.Assign {
	return &agentapi.Assign{
		Owner:       &agentapi.Owner{Uid: string(owner.UID), Name: owner.Name, Workspace: owner.Role == runnerpod.RoleWorkspace},
		OnlyIfFresh: onlyIfFresh, WorkingDir: workingDir,
	}
}

// AssignOrder is a workspace's Assignment, without a command.
func AssignOrder(workspace *v1alpha1.CommandWorkspace, onlyIfFresh bool) *agentapi.Order {
	assign := Assignment(runnerpod.AsOwner(runnerpod.RoleWorkspace, workspace), workspace.Spec.WorkingDir, onlyIfFresh)
	return &agentapi.Order{Kind: &agentapi.Order_Assign{Assign: assign}}
}

// RetireOrder makes an agent refuse further work if the condition holds.
func RetireOrder(condition agentapi.Retire_Condition, idle time.Duration) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Retire{Retire: &agentapi.Retire{Condition: condition, IdleMillis: idle.Milliseconds()}}}
}

// AbortOrder stops a run, or makes sure that it never starts.
func AbortOrder(run *agentapi.RunRef) *agentapi.Order {
	return &agentapi.Order{Kind: &agentapi.Order_Abort{Abort: &agentapi.Abort{Run: run}}}
}
