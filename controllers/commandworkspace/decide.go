package commandworkspace

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/cloning"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const suspendedMessage = "the pod is stopped, and starts again with the next run"

type workspaceFacts struct {
	workspace *objects.Workspace
	now       time.Time
	pod       *corev1.Pod
	view      sessions.View
	hasRuns   bool
	// refusal says why its pod gets no commands.
	refusal string
	// imageRefusal says why its pod cannot start, and is nil again once another pod could.
	imageRefusal error
	// outdated is set if its template changed while the pod started.
	outdated bool
	// copy is that into its pod, while it awaits one and the pod's agent serves it.
	copy cloning.Progress
}

type workspaceStep struct {
	// reason and message are of the Ready condition. With provide, providing the pod gives them.
	reason, message string
	// status still has the old conditions.
	status                                          v1alpha1.CommandWorkspaceStatus
	order                                           *agentapi.Order
	provide, releasePod, deleteWorkspace, isCopying bool
	recheck                                         time.Duration
}

func (f workspaceFacts) decide() workspaceStep {
	step := workspaceStep{reason: v1alpha1.ReasonPending, status: f.workspace.Status}
	step.status.ObservedResume = f.workspace.Annotations[v1alpha1.ResumeAnnotation]
	if problem := f.workspace.Unreadable; problem != nil && f.ready().Reason != v1alpha1.ReasonPodLost {
		// Its pod and its files stay as they are until the spec is corrected.
		step.reason, step.message = v1alpha1.ReasonRefused, problem.Error()
		return step
	}
	switch was, clone := f.ready(), f.workspace.Status.Clone; {
	case was.Reason == v1alpha1.ReasonPodLost || (was.Reason == v1alpha1.ReasonSuspended && !f.inDemand()):
		step.reason, step.message, step.releasePod = was.Reason, was.Message, f.pod != nil
	case clone != nil && clone.Failure != "":
		step.reason, step.message, step.releasePod = v1alpha1.ReasonRefused, clone.Failure, f.pod != nil
	case clone == nil && f.workspace.Spec.CloneFrom != "" && f.pod != nil:
		step.reason, step.message = v1alpha1.ReasonRefused, "a manager of an earlier release started it without the files of its source: delete it and create it anew"
	case f.workspace.Status.PodUID != "" && f.podEnd() != "":
		f.decideAfterPod(&step)
	case f.pod == nil:
		step.provide = true
	case f.podEnd() != "":
		f.decideOnUselessPod(&step)
	case f.outdated:
		step.message, step.releasePod = "its pod is being replaced, because its template has changed", true
	case f.imageRefusal != nil:
		step.reason, step.message = v1alpha1.ReasonRefused, f.imageRefusal.Error()
	case runnerpod.ImageRefusal(f.pod) != nil:
		step.message, step.releasePod = "its pod is being replaced by one that may run as root", true
	default:
		f.decideOnPod(&step)
	}
	if step.reason != v1alpha1.ReasonReady {
		f.decideWhileUnready(&step)
	}
	return step
}

func (f workspaceFacts) ready() metav1.Condition {
	ready := f.workspace.Readiness()
	ready.LastTransitionTime.Time = cmp.Or(ready.LastTransitionTime.Time, f.now)
	return ready
}

func (f workspaceFacts) inDemand() bool {
	return f.hasRuns || f.workspace.Annotations[v1alpha1.ResumeAnnotation] != f.workspace.Status.ObservedResume
}

// podEnd says why the pod will take no more runs, or returns nothing.
func (f workspaceFacts) podEnd() string {
	switch {
	case f.pod == nil || f.pod.DeletionTimestamp != nil:
		return "was deleted"
	case runnerpod.Failure(f.pod) != "":
		return "failed: " + runnerpod.Failure(f.pod)
	case f.wasIdle():
		return "was stopped for being idle"
	case f.view.KeyIsLost() && f.workspace.Spec.Storage != nil:
		return "trusts a lost key"
	default:
		return ""
	}
}

// wasIdle tells a retirement for idleness from one that the kubelet forced, which the pod may outlive.
func (f workspaceFacts) wasIdle() bool {
	return f.pod != nil && f.pod.DeletionTimestamp == nil && f.view.Status.GetRetired() && f.view.Status.GetDisruption() == ""
}

// decideAfterPod records the end of the pod that held the workspace. A later step releases it.
func (f workspaceFacts) decideAfterPod(step *workspaceStep) {
	wasIdle := f.wasIdle()
	if wasIdle {
		step.status.IdleSince = new(metav1.NewTime(f.view.IdleSince()))
		limit := objects.Seconds(f.workspace.Spec.DeleteAfterIdleSeconds)
		// Without storage, nothing is left to save for a run that has only just come.
		step.deleteWorkspace = limit > 0 && f.now.Sub(f.view.IdleSince()) >= limit && (!f.inDemand() || f.workspace.Spec.Storage == nil)
	}
	switch {
	case f.workspace.Spec.Storage == nil:
		step.reason = v1alpha1.ReasonPodLost
		step.message = "its pod " + f.podEnd() + ", and without spec.storage its files went with it: delete the workspace and create it anew"
		return
	case wasIdle && !f.inDemand():
		step.reason, step.message = v1alpha1.ReasonSuspended, suspendedMessage
	default:
		step.message = "its pod " + f.podEnd() + " and is being replaced"
	}
	step.status.PodName, step.status.PodUID = "", ""
}

// decideOnUselessPod replaces a pod that holds nothing. One that failed is shown for a while first, so
// that a pod that always fails is not remade in a loop.
func (f workspaceFacts) decideOnUselessPod(step *workspaceStep) {
	step.message = f.view.Waiting(f.pod).Error()
	step.releasePod = runnerpod.Failure(f.pod) == "" || f.now.Sub(f.pod.CreationTimestamp.Time) >= sessions.BriefSilence
}

func (f workspaceFacts) decideOnPod(step *workspaceStep) {
	switch {
	case f.view.Serves(f.workspace.UID):
		if f.awaitsCopy() && !f.decideOnCopy(step) {
			return
		}
		step.reason, step.status.PodName, step.status.PodUID, step.status.IdleSince = v1alpha1.ReasonReady, f.pod.Name, f.pod.UID, nil
		notices := cmp.Or(step.status.Clone, &v1alpha1.Clone{}).Notices
		if step.message = strings.TrimPrefix(strings.Join(append([]string{f.view.Status.GetNotice()}, notices...), "; "), "; "); f.refusal != "" {
			step.message = "it serves its files, but no runs: " + f.refusal
		}
		f.decideOnIdleness(step)
		return
	case f.view.Open():
		step.order = sessions.AssignOrder(&f.workspace.CommandWorkspace, false)
	case f.view.KeyIsLost():
		step.reason, step.message = v1alpha1.ReasonRefused, f.view.Problem.Error()+": restore it, or delete the workspace and create it anew"
		return
	}
	// A manager that has only just started, or a brief restart, is no reason to call it unready.
	if f.ready().Reason == v1alpha1.ReasonReady && f.view.Silence < sessions.BriefSilence && runnerpod.Trouble(f.pod) == "" && !f.view.Status.GetRetired() {
		step.reason = v1alpha1.ReasonReady
	} else {
		step.message = f.view.Waiting(f.pod).Error()
	}
}

// decideOnIdleness leaves the last word to the agent, which alone can stop between two runs, and which
// sees the file transfers that other replicas serve.
func (f workspaceFacts) decideOnIdleness(step *workspaceStep) {
	suspend, remove := objects.Seconds(f.workspace.Spec.SuspendAfterIdleSeconds), objects.Seconds(f.workspace.Spec.DeleteAfterIdleSeconds)
	limit := min(cmp.Or(suspend, remove), cmp.Or(remove, suspend))
	if limit == 0 {
		return
	}
	left := f.view.IdleSince().Add(limit).Sub(f.now)
	if left <= 0 && !f.inDemand() {
		step.order = sessions.RetireOrder(agentapi.Retire_IF_IDLE, limit)
	}
	step.recheck = max(left, 250*time.Millisecond)
}

// decideWhileUnready keeps the idle time in the status, since there is no agent to ask.
func (f workspaceFacts) decideWhileUnready(step *workspaceStep) {
	if step.reason == v1alpha1.ReasonPending {
		step.recheck = backoff.Poll.After(f.now.Sub(f.ready().LastTransitionTime.Time))
	}
	if f.inDemand() || step.isCopying {
		step.status.IdleSince = nil
		return
	}
	step.status.IdleSince = cmp.Or(step.status.IdleSince, new(metav1.NewTime(f.now)))
	if limit := objects.Seconds(f.workspace.Spec.DeleteAfterIdleSeconds); limit > 0 {
		// Starting is not idleness, unless it takes as long as a run would wait for it.
		if step.reason == v1alpha1.ReasonPending {
			limit = max(limit, 5*time.Minute)
		}
		left := objects.After(step.status.IdleSince.Time, limit).Sub(f.now)
		step.deleteWorkspace = step.deleteWorkspace || left <= 0
		step.recheck = min(cmp.Or(step.recheck, left), left)
	}
}
