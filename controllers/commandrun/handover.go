package commandrun

import (
	"context"

	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// handOver queues a bound run's command for its agent. It reports false if that has to wait.
func (r *Reconciler) handOver(ctx context.Context, run *objects.Run, state *runState, input *resolvedInput, view sessions.View) (queued bool, _ error) {
	start := startOrder(run, input, r.Spool)
	start.ArchiveBytes, start.Artifacts = r.ArchiveBytes, run.Spec.Artifacts
	if run.Spec.WorkspaceName != "" {
		masks, err := r.shareMasks(ctx, run, input.secrets, view)
		// The workspace is gone, and the pod will follow; or the budget is used up.
		if err != nil && obstacle.IsOrNil(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		start.Env = append(masks, start.Env...)
	}
	if queued = r.Sessions.Link(objects.Sibling(run, run.Status.PodName)).Start(view, start); queued {
		metrics.StartLatency.WithLabelValues(placementOf(run)).Observe(r.Clock.Since(state.firstSeen).Seconds())
	}
	return queued, nil
}

func runRef(run *objects.Run) *agentapi.RunRef {
	return &agentapi.RunRef{Uid: string(run.UID), Name: run.Name, CreatedUnix: run.CreationTimestamp.Unix()}
}

func startOrder(run *objects.Run, input *resolvedInput, spool bool) *agentapi.Start {
	spec, limit := &run.Spec, verdict.OutputLimit(run.Spec.Output)
	assign := sessions.Assignment(runnerpod.AsOwner(runnerpod.RoleRun, run), "", true)
	if spec.WorkspaceName != "" {
		assign = sessions.Assignment(runnerpod.Owner{Role: runnerpod.RoleWorkspace, Name: string(spec.WorkspaceName), UID: run.Status.WorkspaceUID}, input.workspaceDir, false)
	}
	// That of a run with a pod of its own is the pod's.
	var runAs v1alpha1.RunAs
	if _, shared := run.Host(); shared {
		runAs = spec.RunAs
	}
	// A size that is none leaves the agent's default.
	size, _ := streamapi.ParseTerminalSize(run.Annotations[v1alpha1.TerminalSizeAnnotation])
	return &agentapi.Start{
		Run: runRef(run), Assign: assign, RunAs: string(runAs),
		Command: input.Command, Script: input.Script, Env: input.env, WorkingDir: spec.WorkingDir, Stdin: input.Stdin,
		TimeoutMillis:     objects.Seconds(spec.TimeoutSeconds).Milliseconds(),
		IdleTimeoutMillis: objects.Seconds(spec.IdleTimeoutSeconds).Milliseconds(),
		GraceMillis:       objects.Seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, 0)).Milliseconds(),
		KeepBackground:    spec.WorkspaceName != "" && spec.BackgroundProcessPolicy != v1alpha1.BackgroundKill,
		HeadBytes:         int32(limit.Head), TailBytes: int32(limit.Tail),
		MergeStderr: spec.Output.Stderr == v1alpha1.StderrMerged,
		SampleWaits: spec.Diagnostics == v1alpha1.DiagnosticsSample,
		Spool:       spool,
		Input:       inputs[spec.Input], TerminalColumns: uint32(size.Columns), TerminalRows: uint32(size.Rows),
		Unmasked: spec.Output.IsUnmasked(), AwaitReader: spool && run.Annotations[v1alpha1.AwaitReaderAnnotation] == "true",
	}
}

var inputs = map[v1alpha1.Input]agentapi.Start_Input{v1alpha1.InputStream: agentapi.Start_STREAM, v1alpha1.InputTerminal: agentapi.Start_TERMINAL}
